/* Every appearance of the function counts, so that recursion shows. But a stack counts once in any
 * one row, however often it holds that chain of calls. */
#include "flamegraph/report/report_calls.h"

#include "collapse/analysis/functions.h"
#include "collapse/analysis/hot_lines.h"
#include "collapse/analysis/reshape.h"
#include "collapse/analysis/walk.h"
#include "core/base/intmap.h"

#define INDENT 2

/* A chain of calls that starts or ends at the function. The first is the function alone. */
struct chain {
	uint32_t shorter; /* the same chain without its far end */
	name_id name;	  /* at the far end */
	struct weight total;
	uint32_t on_stack;
	uint32_t index;
};

struct calls {
	struct report *report;
	const struct profile *profile;
	name_id function;
	enum call_direction direction;
	unsigned depth;
	struct weight self;
	ARRAY(struct chain) chains;
	struct intmap by_end;
	uint32_t *first_longer; /* by chain index, once they are sorted; 0 if there is none */
};

struct profile *report_calls_prepare(struct profile *profile, const char *typed)
{
	profile = reshape_names(profile, functions_names_instance(span_of(typed))
						 ? functions_add_instance
						 : functions_add_name);
	profile = reshape_recursion(profile, false);
	hot_lines_mark(profile);
	return profile;
}

static uint32_t extend(struct calls *calls, uint32_t chain, name_id name)
{
	uint64_t key = (uint64_t)chain << 32 | name;
	uint32_t index = intmap_get(&calls->by_end, key);
	if (index == INTMAP_NONE) {
		index = calls->chains.count;
		intmap_put(&calls->by_end, key, index);
		ARRAY_PUSH(&calls->chains, (struct chain){chain, name, .index = index});
	}
	return index;
}

static void count(struct calls *calls, uint32_t index, bool leaving, struct weight subtree)
{
	struct chain *chain = &calls->chains.items[index];
	if (leaving)
		chain->on_stack--;
	else if (chain->on_stack++ == 0)
		weight_add(&chain->total, subtree);
}

/* Counts the chains whose innermost call is the last of `path`. */
static void visit(struct calls *calls, const name_id *path, size_t length, bool leaving,
		  struct weight subtree)
{
	size_t last = length - 1;
	if (path[last] == calls->function)
		count(calls, 0, leaving, subtree);
	uint32_t callers = 0;
	for (size_t back = 1; back <= calls->depth && back <= last; back++) {
		if (calls->direction == TO_CALLERS && path[last] == calls->function) {
			callers = extend(calls, callers, path[last - back]);
			count(calls, callers, leaving, subtree);
		} else if (calls->direction == TO_CALLEES && path[last - back] == calls->function) {
			uint32_t callees = 0;
			for (size_t at = last - back + 1; at <= last; at++)
				callees = extend(calls, callees, path[at]);
			count(calls, callees, leaving, subtree);
		}
	}
}

static void gather(struct calls *calls)
{
	const struct profile *profile = calls->profile;
	const struct profile_node *nodes = profile->nodes.items;
	struct weight *subtrees = mem_zalloc(profile->nodes.count, sizeof *subtrees);
	for (node_id node = profile->nodes.count; --node > PROFILE_ROOT;) {
		weight_add(&subtrees[node], nodes[node].self);
		weight_add(&subtrees[nodes[node].parent], subtrees[node]);
		if (nodes[node].name == calls->function)
			weight_add(&calls->self, nodes[node].self);
	}
	ARRAY_PUSH(&calls->chains, (struct chain){.name = calls->function});
	ARRAY(name_id) path = {0};
	ARRAY_RESERVE(&path, 1);
	struct walk walk;
	for (walk_init(&walk, profile); walk_next(&walk);) {
		if (weight_is_zero(subtrees[walk.node]))
			continue;
		if (!walk.leaving)
			ARRAY_PUSH(&path, nodes[walk.node].name);
		visit(calls, path.items, path.count, walk.leaving, subtrees[walk.node]);
		path.count -= walk.leaving;
	}
	walk_release(&walk);
	free(path.items);
	free(subtrees);
}

static int compare_chains(const void *left, const void *right, void *names)
{
	const struct chain *a = left, *b = right;
	if (a->shorter != b->shorter)
		return a->shorter < b->shorter ? -1 : 1;
	int order = weight_compare(b->total, a->total);
	return order ? order : span_compare(names_text(names, a->name), names_text(names, b->name));
}

static void sort(struct calls *calls)
{
	struct chain *chains = calls->chains.items;
	qsort_r(chains + 1, calls->chains.count - 1, sizeof *chains, compare_chains,
		calls->profile->names);
	calls->first_longer = mem_zalloc(calls->chains.count, sizeof *calls->first_longer);
	for (uint32_t at = calls->chains.count; --at > 0;)
		calls->first_longer[chains[at].shorter] = at;
}

/* Where the chains that extend this one lie, and how many there are. */
static const struct chain *longer_chains(const struct calls *calls, const struct chain *chain,
					 size_t *count)
{
	uint32_t first = calls->first_longer[chain->index], end = first;
	while (first && end < calls->chains.count &&
	       calls->chains.items[end].shorter == chain->index)
		end++;
	*count = end - first;
	return &calls->chains.items[first];
}

static void put_weights(struct calls *calls, struct weight weight, unsigned level)
{
	struct page *page = &calls->report->page;
	report_put_share(page, INK_PLAIN, weight, calls->profile->total);
	report_put_amount(calls->report, weight);
	report_put_share(page, INK_FAINT, weight, calls->chains.items[0].total);
	page_printf(page, INK_PLAIN, "  %*s", (int)(level * INDENT), "");
}

/* Recursion is at most REPORT_MAX_DEPTH deep. */
static void put_chain(struct calls *calls, const struct chain *chain, unsigned level)
{
	struct report *report = calls->report;
	put_weights(calls, chain->total, level);
	report_put_function(report, names_text(calls->profile->names, chain->name),
			    profile_frame(calls->profile, chain->name));
	if (!level && calls->direction == TO_CALLEES && !weight_is_zero(calls->self)) {
		put_weights(calls, calls->self, 1);
		page_put(&report->page, INK_FAINT, SPAN("(self)"));
		page_end_line(&report->page);
	}
	size_t count, shown = 0;
	const struct chain *longer = longer_chains(calls, chain, &count);
	for (; shown < count && shown < report->limit; shown++)
		put_chain(calls, &longer[shown], level + 1);
	if (shown < count) {
		page_put_cell(&report->page, INK_PLAIN, SPAN(""), 2 * REPORT_SHARE_COLUMNS + 2);
		report_put_amount_heading(report, "");
		page_printf(&report->page, INK_FAINT, "  %*sand %zu more",
			    (int)(level + 1) * INDENT, "", count - shown);
		page_end_line(&report->page);
	}
}

static void put_tree(struct calls *calls)
{
	struct page *page = &calls->report->page;
	page_end_line(page);
	page_put(page, INK_TITLE,
		 calls->direction == TO_CALLERS ? SPAN("Callers of ") : SPAN("Callees of "));
	page_put_name(page, INK_TITLE, names_text(calls->profile->names, calls->function));
	page_end_line(page);
	page_put_cell(page, INK_FAINT, SPAN("of all"), REPORT_SHARE_COLUMNS);
	report_put_amount_heading(calls->report, "");
	page_put_cell(page, INK_FAINT, SPAN("of it"), REPORT_SHARE_COLUMNS);
	page_put(page, INK_FAINT, SPAN("  function"));
	page_end_line(page);
	put_chain(calls, calls->chains.items, 0);
}

static void write_chain(struct calls *calls, const struct chain *chain, const char *key)
{
	struct report *report = calls->report;
	report_json_function(report, names_text(calls->profile->names, chain->name),
			     profile_frame(calls->profile, chain->name));
	report_json_weight(report, "total", chain->total);
	report_json_share(report, "total_percent", chain->total, calls->profile->total);
	report_json_open(report, key, '[');
	size_t count;
	const struct chain *longer = longer_chains(calls, chain, &count);
	for (size_t i = 0; i < count && i < report->limit; i++) {
		report_json_open(report, NULL, '{');
		write_chain(calls, &longer[i], key);
		report_json_close(report, '}');
	}
	report_json_close(report, ']');
}

static void write_tree(struct calls *calls)
{
	bool callers = calls->direction == TO_CALLERS;
	report_json_open(calls->report, callers ? "callers_of" : "callees_of", '{');
	write_chain(calls, calls->chains.items, callers ? "callers" : "callees");
	report_json_weight(calls->report, "self", calls->self);
	report_json_close(calls->report, '}');
}

static name_id find_frame(const struct profile *profile, const char *typed, struct error *err)
{
	struct functions functions;
	functions_init(&functions, profile);
	name_id function = functions_find(&functions, profile, typed, err), frame = NAME_NONE;
	for (name_id name = 0; frame == NAME_NONE && name < names_count(profile->names); name++)
		if (functions.of_frame[name] == function)
			frame = name;
	functions_release(&functions);
	return frame;
}

bool report_calls(struct report *report, const char *typed, enum call_direction direction,
		  unsigned depth, struct error *err)
{
	name_id function = find_frame(report->profile, typed, err);
	if (function == NAME_NONE)
		return false;
	struct calls calls = {report, report->profile, function, direction, depth};
	gather(&calls);
	sort(&calls);
	if (report->json)
		write_tree(&calls);
	else
		put_tree(&calls);
	free(calls.first_longer);
	free(calls.chains.items);
	intmap_release(&calls.by_end);
	return true;
}
