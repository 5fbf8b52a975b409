/* What a perf.data file says about itself: its counters, build ids and machine. In a file this is
 * in sections, and in pipe mode in records. Parts that are damaged are left unknown. */
#pragma once

#include "core/base/arena.h"
#include "core/base/intmap.h"
#include "core/base/memory.h"
#include "core/base/names.h"
#include "record/perfdata/format.h"
#include "symbols/elf/build_id.h"

struct perf_data_counter {
	struct perf_event_attr attr;
	const char *name; /* NULL if the file does not say */
};

/* All zeros is empty. Strings are NULL if unknown, and live until perf_data_info_release(). */
struct perf_data_info {
	ARRAY(struct perf_data_counter) counters;
	const char *hostname, *os_release, *arch, *command;
	bool is_stat, is_directory;
	uint64_t clock_ns, unix_ns; /* one instant, from `perf record -k`; or 0 */
	/* The strings after our mark; `ptr` is NULL in a file that is not ours. */
	struct span mark;

	/* Private. */
	struct intmap counter_of_id;
	struct names *paths;
	ARRAY(struct build_id) build_ids; /* by the path's id */
	struct arena arena;
};

void perf_data_info_release(struct perf_data_info *info);

/* `attr` may be shorter or longer than ours. `ids` are 64-bit words. */
void perf_data_info_add_counter(struct perf_data_info *info, struct span attr, struct span ids);
void perf_data_info_add_feature(struct perf_data_info *info, uint64_t feature, struct span bytes);
/* Takes any of perf's own records, and passes over those that say nothing of use. */
void perf_data_info_add_record(struct perf_data_info *info, struct span record);

/* The index of the counter that made one of the kernel's records, or INTMAP_NONE. */
uint32_t perf_data_info_counter_of(const struct perf_data_info *info, struct span record);
/* None if the file lists none for this path, or several. */
struct build_id perf_data_info_build_id(const struct perf_data_info *info, struct span path);
