/* The lines that `perf script` prints. With -F any field may be missing, so each is known by its
 * shape and, where that is not enough, by the width that perf pads it to. */
#pragma once

#include "core/base/span.h"

/* "	    11a0 glaze+0x1c (/opt/kiln)". What is absent is empty. */
struct perf_frame {
	struct span address, symbol, module;
};

/* False unless the line starts with an address. */
bool perf_parse_frame(struct span line, struct perf_frame *frame);

/* What -F +srcline prints: "file.c:31" or "file.c:31 (inlined)". False for "??:0" and
 * "module[12e0]", which stand for no debug info. */
bool perf_parse_location(struct span location, struct span *file, uint32_t *line);

enum perf_header_kind {
	PERF_HEADER_NONE,     /* at most a thread's name alone, if frames follow */
	PERF_HEADER_POSSIBLE, /* a header if frames follow */
	PERF_HEADER_SURE,
	PERF_HEADER_SIDE_BAND, /* a PERF_RECORD_ line, which is not a sample */
};

/* "COMM PID/TID [CPU] MISC DATE TIME: PERIOD EVENT: ...". What is absent is empty, or 0. */
struct perf_header {
	struct span comm, pid, tid, cpu, event;
	uint64_t time_ns, period;
	bool has_period;
	/* What follows these: tracepoint arguments, and the sampled function if there is no call
	 * chain. For a side-band record, its name and fields. */
	struct span rest;
};

enum perf_header_kind perf_parse_header(struct span line, struct perf_header *header);
/* Finds the sampled function at the end of a header. */
bool perf_parse_sampled_frame(const struct perf_header *header, struct perf_frame *frame);

/* Without -F tid or pid, the thread "worker 12" looks like "worker" with an id. Whether the
 * headers in `head`, the start of a text, show that it has no ids. */
bool perf_text_lacks_ids(struct span head);
/* For a header of such a text. */
void perf_header_take_id_as_name(struct perf_header *header);
