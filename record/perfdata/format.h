/* The layout of perf.data, from tools/perf/Documentation/perf.data-file-format.txt in the Linux
 * sources, and what our files add to it. No installed header has these. */
#pragma once

#include "core/base/span.h"

#include <linux/perf_event.h>

#define PERF_DATA_MAGIC "PERFILE2"
#define PERF_DATA_MAX_RECORD_BYTES UINT16_MAX
#define PERF_DATA_KERNEL_NAME "[kernel.kallsyms]"

struct perf_data_section {
	uint64_t offset, size;
};

/* In pipe mode the header ends after `size`, and records take the place of the sections. */
struct perf_data_header {
	char magic[8];
	uint64_t size;
	uint64_t attr_size; /* of a perf_event_attr and the section that lists its ids */
	struct perf_data_section attrs, data, event_types;
	/* The data is followed by a section for each bit that is set, lowest first. */
	uint64_t features[4];
};

#define PERF_DATA_PIPE_HEADER_BYTES 16

enum perf_feature {
	FEATURE_BUILD_ID = 2,
	FEATURE_HOSTNAME = 3,
	FEATURE_OS_RELEASE = 4,
	FEATURE_VERSION = 5,
	FEATURE_ARCH = 6,
	FEATURE_COMMAND_LINE = 11,
	FEATURE_EVENT_NAMES = 12,
	FEATURE_STAT = 19,
	FEATURE_DIRECTORY = 24,
	FEATURE_COMPRESSED = 27,
	FEATURE_CLOCK_DATA = 29,
};

/* Records that perf adds to the kernel's. */
enum perf_data_record {
	RECORD_FIRST_OF_PERF = 64,
	RECORD_ATTR = 64,
	RECORD_TRACING_DATA = 66, /* followed by a payload that its size leaves out */
	RECORD_BUILD_ID = 67,
	RECORD_FINISHED_ROUND = 68,
	RECORD_AUXTRACE = 71, /* likewise */
	RECORD_EVENT_UPDATE = 78,
	RECORD_FEATURE = 80,
	RECORD_COMPRESSED = 81,
	RECORD_COMPRESSED_PADDED = 83, /* since perf 6.16 */
	RECORD_TYPE_LIMIT = 256,       /* far above any type in use */
};

#define PERF_DATA_UPDATE_NAME 2
#define PERF_DATA_ZSTD 1

/* Followed by the path. */
struct perf_data_build_id {
	struct perf_event_header header;
	uint32_t pid;
	uint8_t bytes[20];
	uint8_t size; /* if `misc` has PERF_DATA_BUILD_ID_HAS_SIZE */
	uint8_t reserved[3];
};

#define PERF_DATA_BUILD_ID_HAS_SIZE (1u << 15)

/* Our files have this straight after the header, where perf does not look and where it survives
 * a cut. `size` bytes of "key=value" strings follow, each ended by a NUL. Readers pass over keys
 * that they do not know, so `version` rises only when an older reader would go wrong. */
struct perf_data_mark {
	char magic[8];
	uint32_t version;
	uint32_t size;
};

#define PERF_DATA_MARK_MAGIC "FLAMEKIT"
#define PERF_DATA_MARK_VERSION 1

/* In a file with our mark, bits of a sample's `misc` that the kernel leaves unused. */
#define PERF_DATA_SAMPLE_END_SHIFT 8 /* three bits: an enum unwind_end */
#define PERF_DATA_SAMPLE_END_MASK 7u
#define PERF_DATA_SAMPLE_BLOCKED (1u << 11)
#define PERF_DATA_SAMPLE_READY (1u << 7)
#define PERF_DATA_SAMPLE_WAKES_NEXT (1u << 6) /* it has no weight, and is the next one's waker */

/* Our record of the cgroup that a process is in from now on; its path follows. perf fails on types
 * that it does not know, but has ignored this one since 2013. */
struct perf_data_cgroup {
	struct perf_event_header header;
	char magic[8];
	uint64_t time_ns;
	uint32_t pid, unused;
};

#define PERF_DATA_CGROUP_TYPE 65
#define PERF_DATA_CGROUP_MAGIC "FKCGROUP"

/* The text in a field that is padded with NULs. */
static inline struct span perf_data_text(struct span field)
{
	return span_take(field, span_find_char(field, '\0'));
}
