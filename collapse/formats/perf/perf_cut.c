#include "collapse/formats/perf/perf_cut.h"

#include "collapse/formats/perf/perf_syntax.h"

/* With fewer samples, a stack that starts where no other does is nothing unusual. */
#define TELLING_SAMPLE_COUNT 20

/* False for a frame that was composed of several lines. */
static bool frame_of(const struct cached_line *line, struct perf_frame *frame)
{
	struct span text = {line->text, line->len};
	return span_find_char(text, '\n') == text.len - 1 && perf_parse_frame(text, frame);
}

bool perf_cut_in_last_frame(const struct line_stack *stack)
{
	struct perf_frame last, callee;
	if (!stack->count || !frame_of(stack->items[stack->count - 1], &last) || last.module.len)
		return false;
	return span_contains(last.symbol, " (/") || span_contains(last.symbol, " ([") ||
	       (stack->count > 1 && frame_of(stack->items[stack->count - 2], &callee) &&
		callee.module.len);
}

bool perf_cut_lacks_module(const struct line_stack *stack)
{
	struct perf_frame last;
	return frame_of(stack->items[stack->count - 1], &last) && !last.module.len;
}

void perf_ending_release(struct perf_ending *ending)
{
	buffer_release(&ending->function);
}

void perf_ending_merge(struct perf_ending *into, const struct perf_ending *from)
{
	if (from->place <= into->place)
		return;
	into->place = from->place;
	into->kind = from->kind;
	into->weight = from->weight;
	into->function.len = 0;
	buffer_add(&into->function, buffer_span(&from->function));
}

static bool starts_like_no_other(const struct perf_ending *ending, const struct profile *profile)
{
	name_id function = names_find(profile->names, buffer_span(&ending->function));
	bool *below = mem_zalloc(profile->nodes.count, sizeof *below), has_callers = false;
	struct weight starting_there = {0};
	for (node_id id = 1; id < profile->nodes.count; id++) {
		const struct profile_node *node = &profile->nodes.items[id];
		if (node->parent == PROFILE_ROOT)
			continue;
		bool outermost = profile->nodes.items[node->parent].parent == PROFILE_ROOT;
		below[id] = outermost ? node->name == function : below[node->parent];
		has_callers |= !below[id] && node->name == function;
		if (below[id])
			weight_add(&starting_there, node->self);
	}
	free(below);
	return weight_compare(starting_there, ending->weight) <= 0 &&
	       (has_callers || profile->sample_count > TELLING_SAMPLE_COUNT);
}

static bool has_modules(const struct profile *profile)
{
	for (name_id id = 0; id < names_count(profile->names); id++)
		if (profile_frame(profile, id).module)
			return true;
	return false;
}

bool perf_ending_looks_cut(const struct perf_ending *ending, const struct profile *profile)
{
	if (ending->kind >= PERF_ENDS_IN_CHAIN && starts_like_no_other(ending, profile))
		return true;
	return (ending->kind == PERF_ENDS_IN_HEADER || ending->kind == PERF_ENDS_IN_FRAME) &&
	       has_modules(profile);
}
