/* Keeps a program from writing over a file that its own command line names. */
#pragma once

#include "core/base/span.h"
#include "core/options/options.h"

/* The value of an option that takes a FILE. */
struct option_file {
	const struct option_spec *spec;
	struct span name; /* as it was typed */
	const char *path;
};

/* False if one regular file is named twice, other than by two operands, or if the output is stdin
 * or a word of the command. An option need not say whether it reads or writes, since no file is of
 * use in two roles. */
bool option_files_check(const struct option_file *files, size_t count,
			const struct arguments *arguments, struct error *err);

/* Whether both lead to one regular file, or to one place for a new file. NULL and "-" do not. */
bool option_files_same(const char *first, const char *second);
