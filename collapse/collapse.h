/* Reads profiles of any format. */
#pragma once

#include "collapse/text/options.h"
#include "core/io/input.h"
#include "core/profile/profile.h"
#include "symbols/catalogue.h"

/* --input-format, -n and --no-demangle. Each format's row has its own flags. */
extern const struct option_spec collapse_option_table[];
void collapse_options_release(struct collapse_options *options);

/* Reads and merges the files, or stdin if there are none. NULL, with the reason, if one cannot be
 * read or holds no stacks. Skipped lines and the like become the profile's notes. */
struct profile *collapse_files(char *const *paths, size_t count,
			       const struct collapse_options *options, struct error *err);
/* The same for one open input. */
struct profile *collapse_input(struct input *input, const struct collapse_options *options,
			       struct error *err);

/* For programs: prints the profile's notes as warnings. */
void collapse_print_notes(const struct profile *profile);
