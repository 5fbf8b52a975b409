/* The whole profile as it is stored inside our SVGs. docs/stored-profile.md has the format.
 *
 * The root <svg> of such a file has the attribute EMBEDDED_MARK within its first kilobyte. The
 * data is the text of its EMBEDDED_ELEMENT elements, joined in document order. They have no
 * children and no prefix, and each is far below libxml2's limit on the size of a text node. */
#pragma once

#include "core/io/output.h"
#include "core/profile/tree.h"

#define EMBEDDED_MARK "data-flamekit"
#define EMBEDDED_ELEMENT "flamekit-profile"
#define EMBEDDED_VERSION 2u

enum embedded_flags {
	EMBEDDED_DIFFERENTIAL = 1,
	EMBEDDED_ROOTED_AT_THREADS = 2,
	EMBEDDED_FRACTIONS = 4, /* each weight is two numbers */
};

/* The names that are stored, in their stored order. Release with free(names.items). */
struct embedded_names {
	name_id *items;
	size_t count;
	size_t capacity;
};

/* Writes the elements, and fills `names`, which starts as all zeros. The bytes depend only on the
 * profile's content. */
void embedded_write(const struct tree *tree, struct output *output, struct embedded_names *names);

/* Decodes the joined text into an empty profile; the timeline and the breakdown only if it keeps
 * them. Reads every version up to ours. White space in the text is ignored. The message says what
 * is wrong, but does not name the file. */
bool embedded_read(struct span text, struct profile *profile, struct error *err);
