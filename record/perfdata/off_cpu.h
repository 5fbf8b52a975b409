/* The samples of `perf record --off-cpu`, each of which is time that a thread waited. */
#pragma once

#include "record/perfdata/info.h"
#include "record/process/event.h"

/* All zeros is empty. Release with free(chain.items). */
struct off_cpu_chain {
	uint64_t *items;
	size_t count, capacity;
};

bool off_cpu_is_counter(const struct perf_data_counter *counter);
/* The sums that perf writes at the end have a time far in the future. */
bool off_cpu_is_timeless(const struct event *event);
/* From perf 6.16 on, the thread, the time waited and the stack lie in the raw data, and the usual
 * fields describe whoever ran next. Corrects a decoded sample, which may then point into `chain`.
 * False if the record is damaged. */
bool off_cpu_unpack(const struct perf_event_attr *attr, struct span record, struct event *event,
		    struct off_cpu_chain *chain);
