#include "record/perfdata/off_cpu.h"

#include "record/perfdata/fields.h"

#define FIRST_FALSE_TIME_NS (~UINT64_C(0) << 32)
#define SW_BPF_OUTPUT 10

bool off_cpu_is_counter(const struct perf_data_counter *counter)
{
	return counter->attr.type == PERF_TYPE_SOFTWARE && counter->attr.config == SW_BPF_OUTPUT &&
	       span_starts(span_of(counter->name), "offcpu-time");
}

bool off_cpu_is_timeless(const struct event *event)
{
	return event->time_ns >= FIRST_FALSE_TIME_NS;
}

bool off_cpu_unpack(const struct perf_event_attr *attr, struct span record, struct event *event,
		    struct off_cpu_chain *chain)
{
	const uint64_t words_before = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
				      PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_ID |
				      PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD;
	if (!(attr->sample_type & PERF_SAMPLE_RAW) ||
	    attr->sample_type & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_READ))
		return true;
	struct fields outer = {span_drop(record, sizeof(struct perf_event_header))};
	fields_items(&outer, (uint64_t)__builtin_popcountll(attr->sample_type & words_before),
		     sizeof(uint64_t));
	struct fields raw = {fields_items(&outer, fields_u32(&outer), 1)};
	event->pid = fields_u32(&raw);
	event->tid = fields_u32(&raw);
	struct event_sample *sample = &event->sample;
	sample->weight = fields_u64(&raw);
	struct fields addresses = {fields_items(&raw, fields_u64(&raw), sizeof(uint64_t))};
	for (chain->count = 0; addresses.rest.len;)
		ARRAY_PUSH(chain, fields_u64(&addresses));
	sample->chain = chain->items;
	sample->chain_length = chain->count;
	sample->in_kernel = false;
	sample->ip = 0;
	return !outer.overrun && !raw.overrun;
}
