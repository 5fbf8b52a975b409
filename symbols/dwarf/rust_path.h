/* With `debug = "line-tables-only"`, rustc gives an inlined function the last part of its name
 * alone, and every async function is `{async_fn#0}`. This puts the rest back: the crate and the
 * modules from the path of the source file, and the items around the line from its text, if the
 * file is at hand and no newer than the binary. One thread at a time. */
#pragma once

#include "core/base/names.h"
#include "symbols/search/search.h"

struct rust_function {
	const char *name;
	const char *unit_name; /* "src/main.rs/@/crate.hash"; may be NULL */
	const char *file;
	uint32_t line; /* any line of the function */
};

/* Set `search`; the rest starts as zeros. */
struct rust_paths {
	const struct search *search;
	struct names *files, *paths;
	ARRAY(struct rust_source) sources; /* by id in `files` */
};

/* The result lives until rust_paths_release(). */
const char *rust_paths_infer(struct rust_paths *paths, const struct rust_function *function);
void rust_paths_release(struct rust_paths *paths);
