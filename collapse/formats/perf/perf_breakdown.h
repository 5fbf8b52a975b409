/* The labels and source lines of a sample in `perf script` text. */
#pragma once

#include "collapse/formats/perf/perf_syntax.h"
#include "collapse/text/line_cache.h"

/* All zeros is ready. It serves one profile. */
struct perf_breakdown {
	struct recent_labels {
		node_id thread;
		uint32_t pid, tid, cpu;
		label_id id;
	} recent[64];
	struct buffer text;
};

/* `thread` is the node that the header's name gave. */
label_id perf_breakdown_labels(struct perf_breakdown *breakdown, struct profile *profile,
			       const struct perf_header *header, node_id thread);
/* For the stack below `node`. A frame has a line if its key is an address,
 * a symbol, a module and a location, a line each. */
site_id perf_breakdown_site(struct perf_breakdown *breakdown, struct profile *profile,
			    const struct line_stack *stack, node_id node);
