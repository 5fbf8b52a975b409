#include "collapse/formats/perf/perf_breakdown.h"

/* 0 if it is absent, or -1. */
static uint32_t id_of(struct span digits, uint32_t added)
{
	uint64_t value;
	return span_to_u64(digits, &value) ? (uint32_t)value + added : 0;
}

static const char *terminated(struct perf_breakdown *breakdown, struct span text)
{
	breakdown->text.len = 0;
	buffer_add(&breakdown->text, text);
	return buffer_string(&breakdown->text);
}

label_id perf_breakdown_labels(struct perf_breakdown *breakdown, struct profile *profile,
			       const struct perf_header *header, node_id thread)
{
	struct labels labels = {
		.pid = id_of(header->pid, 0),
		.tid = id_of(header->tid, 0),
		.cpu = id_of(header->cpu, 1),
	};
	struct recent_labels *recent =
		&breakdown->recent[(labels.tid + 7 * labels.cpu) % COUNT_OF(breakdown->recent)];
	if (recent->thread != thread || recent->pid != labels.pid || recent->tid != labels.tid ||
	    recent->cpu != labels.cpu) {
		labels.thread = terminated(breakdown, header->comm);
		*recent = (struct recent_labels){thread, labels.pid, labels.tid, labels.cpu,
						 profile_labels(profile, labels)};
	}
	return recent->id;
}

site_id perf_breakdown_site(struct perf_breakdown *breakdown, struct profile *profile,
			    const struct line_stack *stack, node_id node)
{
	site_id site = SITE_NONE;
	for (size_t i = stack->count; i > 0; i--) {
		const struct cached_line *frame = stack->items[i - 1];
		node = line_stack_node(&(struct line_stack){&stack->items[i - 1], 1}, profile,
				       node);
		if (frame->ends_stack)
			site = SITE_NONE;
		struct span key = {frame->text, frame->len}, file;
		struct span location = span_cut_last_line(&key);
		uint32_t line;
		if (key.len && perf_parse_location(location, &file, &line))
			site = profile_site(profile, site, node, terminated(breakdown, file), line);
	}
	return site;
}
