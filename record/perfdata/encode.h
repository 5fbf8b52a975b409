/* A recording as the records that the kernel and perf would have made of it. */
#pragma once

#include "record/model/recording.h"
#include "record/perfdata/format.h"

#define PERF_DATA_KERNEL_ANCHOR "_text"
#define PERF_DATA_COUNTER_ID UINT64_C(1)
#define PERF_DATA_SAMPLE_FIELDS                                                     \
	(PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD | \
	 PERF_SAMPLE_CALLCHAIN)

/* Remembers what the file has said of threads and mappings, and says each thing when a sample first
 * needs it. So a file stands alone wherever in a recording it begins. */
struct perf_data_encoder;

struct perf_data_encoder *perf_data_encoder_new(void);
void perf_data_encoder_free(struct perf_data_encoder *encoder);
/* Hands over the records of a finished recording, or of the next of its periods, a few at a time.
 * There is always one. */
void perf_data_encode(struct perf_data_encoder *encoder, const struct recording *recording,
		      void (*take)(void *context, struct span records), void *context);

/* Where PERF_DATA_KERNEL_ANCHOR lies; 0 if the kernel does not tell us. */
uint64_t perf_data_running_kernel_anchor(void);

/* The kernel and the highest of its addresses; NULL if no stack enters it. */
const struct module *perf_data_find_kernel(const struct recording *recording, uint64_t *highest);

/* Appends the module's entry for FEATURE_BUILD_ID, if it has a build id. */
void perf_data_encode_build_id(struct buffer *out, const struct module *module);
