/* A recording as the records that the kernel and perf would have made of it. */
#pragma once

#include "record/model/recording.h"
#include "record/perfdata/format.h"

#define PERF_DATA_COUNTER_ID UINT64_C(1)
#define PERF_DATA_SAMPLE_FIELDS                                                     \
	(PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD | \
	 PERF_SAMPLE_CALLCHAIN)

/* Hands over the whole data section, never empty, a few records at a time. The recording must be
 * finished. The same recording gives the same bytes each time. */
void perf_data_encode(struct recording *recording, void (*take)(void *context, struct span records),
		      void *context);

/* The kernel and the highest of its addresses; NULL if no stack enters it. */
const struct module *perf_data_find_kernel(const struct recording *recording, uint64_t *highest);

/* Appends the module's entry for FEATURE_BUILD_ID, if it has a build id. */
void perf_data_encode_build_id(struct buffer *out, const struct module *module);
