/* The names that the threads and frames of `perf script` text get in a profile. */
#pragma once

#include "collapse/formats/perf/perf_syntax.h"
#include "collapse/text/reader.h"

/* Holds the result of the last call. All zeros but `reader` is ready. */
struct frame_names {
	struct reader *reader;
	ARRAY(name_id) frames; /* outermost first; several where a JIT reports inlining */
	bool ends_stack;       /* --skip-after names the first of them, or there are none */
	bool saw_skipped;      /* in any call: the recorder was given --skip-after */

	/* Private. */
	struct buffer text, module, file;
};

name_id frame_names_thread(struct frame_names *names, const struct perf_header *header);
/* `location` is the line that -F +srcline prints after a frame, or empty. */
void frame_names_frame(struct frame_names *names, const struct perf_frame *frame,
		       struct span location, bool in_java);
void frame_names_release(struct frame_names *names);
