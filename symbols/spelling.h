/* How threads and frames are spelled in a profile. Recordings and the text of `perf script` both
 * come through here, so that they agree. Safe from any thread. */
#pragma once

#include "symbols/naming_options.h"

/* In the text of a recording, it stands for the callers that --skip-after has left out. */
#define FRAME_SKIPPED "[skipped]"

/* An id that is not known is empty. */
void spelling_add_thread(struct buffer *out, const struct naming_options *options, struct span name,
			 struct span pid, struct span tid);
/* Whether a thread's symbols are the JVM's. As in other tools, only its name tells. */
bool spelling_is_java(struct span thread_name);

/* A symbol of generated code may list the functions that were inlined into it. Removes the
 * outermost that is left, and returns its symbol. */
struct span spelling_cut_function(struct span *symbol, bool is_java);
/* The function that a symbol names. --skip-after is compared with this. */
void spelling_add_function(struct buffer *out, const struct symbol_options *options,
			   struct span symbol);

/* Where a frame is. Anything may be unknown. */
struct frame_place {
	struct span module;
	struct span address; /* in hexadecimal */
	struct span file;
	uint32_t line;
	bool is_listed_inline; /* it is not the first that was cut from its symbol */
};

/* Adds the address to the placeholder that ends `out`, such as "[libfoo.so]", if --addrs asks. */
void spelling_add_address(struct buffer *out, const struct naming_options *options,
			  const struct frame_place *place);
/* Appends what follows a function's name: its line, and a mark such as "_[k]". */
void spelling_add_place(struct buffer *out, const struct naming_options *options,
			const struct frame_place *place);
