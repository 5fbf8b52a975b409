/* The file of --nameattr: a function's name, then tab-separated KEY=VALUE pairs that give its
 * frames a title, a link or other attributes. */
#pragma once

#include "core/base/error.h"
#include "core/base/memory.h"
#include "core/base/span.h"

struct attribute {
	const char *name; /* a plain XML name; a link's is "href" */
	const char *value;
};

struct frame_attributes {
	const char *title; /* NULL for the usual one */
	bool is_link;
	ARRAY(struct attribute) list;
};

struct name_attributes;

/* Whatever could run a script or load a resource is left out, with a warning. NULL on failure. */
struct name_attributes *name_attributes_load(const char *path, struct error *err);
void name_attributes_free(struct name_attributes *table);

/* NULL if there are none, or `table` is NULL. */
const struct frame_attributes *name_attributes_find(const struct name_attributes *table,
						    struct span name);
