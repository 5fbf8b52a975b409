#include "causal/candidates.h"

#include "collapse/analysis/origin.h"

#define LEAST_SHARE 0.01	 /* of all processor time */
#define LEAST_CREDIT_NS 4000000u /* a few samples */
#define LEAST_OWN_SHARE 0.2	 /* of a function's total */
#define ONE_CALLER_SHARE 0.9	 /* above which a function is not a helper of several */

struct standing {
	struct candidate candidate;
	uint64_t called_ns, top_caller_ns; /* under any eligible caller, and under the main one */
	bool stands_alone;		   /* seen without a caller of its own family */
	node_id last_stack;		   /* so that a recursive function counts once in a stack */
};

struct census {
	const struct survey *survey;
	bool *eligible;		    /* by frame */
	struct standing *standings; /* by code */
	struct intmap calls;	    /* from a callee and a caller to an index into `call_ns` */
	ARRAY(uint64_t) call_ns;
	ARRAY(name_id) stack;
};

static bool ends_in_parts(struct span label, struct span word)
{
	if (label.len < word.len || !span_equal(span_drop(label, label.len - word.len), word))
		return false;
	return label.len == word.len || strchr(":/", label.ptr[label.len - word.len - 1]);
}

bool candidates_is_named(const struct survey *survey, name_id code, struct span word)
{
	name_id function = survey->codes.items[code].function;
	name_id family = survey->codes.items[function].family;
	return ends_in_parts(names_text(survey->labels, code), word) ||
	       ends_in_parts(names_text(survey->labels, function), word) ||
	       ends_in_parts(names_text(survey->labels, family), word);
}

static bool *find_eligible(struct survey *survey, const struct names *only)
{
	bool *eligible = mem_zalloc(survey->code_of_frame.count, sizeof *eligible);
	if (!only) {
		survey->profile->origins_inferred = false;
		origin_infer(survey->profile);
	}
	for (name_id frame = 0; frame < survey->code_of_frame.count; frame++) {
		name_id code = survey->code_of_frame.items[frame];
		if (code == NAME_NONE)
			continue;
		eligible[frame] =
			!only && profile_frame(survey->profile, frame).origin == ORIGIN_OWN;
		for (name_id word = 0; only && word < names_count(only); word++)
			eligible[frame] |=
				candidates_is_named(survey, code, names_text(only, word));
	}
	return eligible;
}

/* The eligible code on a node's stack, innermost first and once each. */
static void list_stack(struct census *census, node_id leaf)
{
	const struct profile_node *nodes = census->survey->profile->nodes.items;
	census->stack.count = 0;
	for (node_id node = leaf; node != PROFILE_ROOT; node = nodes[node].parent) {
		name_id code = census->survey->code_of_frame.items[nodes[node].name];
		if (!census->eligible[nodes[node].name] ||
		    census->standings[code].last_stack == leaf)
			continue;
		census->standings[code].last_stack = leaf;
		ARRAY_PUSH(&census->stack, code);
	}
}

static uint64_t add_call(struct census *census, name_id callee, name_id caller, uint64_t cpu_ns)
{
	uint64_t key = (uint64_t)callee << 32 | caller;
	uint32_t index = intmap_get(&census->calls, key);
	if (index == INTMAP_NONE) {
		index = (uint32_t)census->call_ns.count;
		ARRAY_PUSH(&census->call_ns, 0);
		intmap_put(&census->calls, key, index);
	}
	return census->call_ns.items[index] += cpu_ns;
}

static bool is_called_by_family(const struct census *census, size_t at)
{
	const struct code *codes = census->survey->codes.items;
	const name_id *stack = census->stack.items;
	for (size_t i = at + 1; i < census->stack.count; i++)
		if (codes[stack[i]].family == codes[stack[at]].family)
			return true;
	return false;
}

static void count_totals(struct census *census, uint64_t cpu_ns, uint64_t seen_ns)
{
	for (size_t i = 0; i < census->stack.count; i++) {
		name_id code = census->stack.items[i];
		struct standing *standing = &census->standings[code];
		standing->candidate.total_ns += cpu_ns;
		standing->candidate.seen_ns = ledger_larger(standing->candidate.seen_ns, seen_ns);
		standing->stands_alone = standing->stands_alone || !is_called_by_family(census, i);
		if (i + 1 == census->stack.count)
			break;
		uint64_t call_ns = add_call(census, code, census->stack.items[i + 1], cpu_ns);
		standing->top_caller_ns = ledger_larger(standing->top_caller_ns, call_ns);
		standing->called_ns += cpu_ns;
	}
}

/* As a closure is, when it does most of the work of the function that it is written in. */
static bool is_part_of(const struct census *census, name_id inner, name_id outer)
{
	const struct code *codes = census->survey->codes.items;
	return codes[inner].family != inner && codes[inner].family == codes[outer].family &&
	       2 * census->standings[inner].candidate.total_ns >=
		       census->standings[outer].candidate.total_ns;
}

static void give_credit(struct census *census, uint64_t cpu_ns, uint64_t seen_ns)
{
	(void)seen_ns;
	const name_id *stack = census->stack.items;
	bool deserves = true;
	for (size_t i = 0; i < census->stack.count; i++) {
		struct standing *standing = &census->standings[stack[i]];
		if (i + 1 < census->stack.count && is_part_of(census, stack[i], stack[i + 1]))
			continue;
		standing->candidate.credit_ns += deserves ? cpu_ns : 0;
		deserves = (double)standing->top_caller_ns <
			   ONE_CALLER_SHARE * (double)standing->called_ns;
	}
}

static void visit_stacks(struct census *census,
			 void (*visit)(struct census *census, uint64_t cpu_ns, uint64_t seen_ns))
{
	const struct survey *survey = census->survey;
	for (size_t code = 0; code < survey->codes.count; code++)
		census->standings[code].last_stack = NODE_NONE;
	for (node_id node = 0; node < survey->seen_ns.count; node++) {
		if (!survey->seen_ns.items[node])
			continue;
		list_stack(census, node);
		visit(census, survey->profile->nodes.items[node].self.whole,
		      survey->seen_ns.items[node]);
	}
}

static int compare_candidates(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	if (a->credit_ns != b->credit_ns)
		return a->credit_ns < b->credit_ns ? 1 : -1;
	return (a->code > b->code) - (a->code < b->code);
}

static bool is_hot(const struct survey *survey, const struct candidate *candidate)
{
	return candidate->credit_ns >= LEAST_CREDIT_NS &&
	       (double)candidate->credit_ns >= LEAST_SHARE * (double)survey->cpu_ns &&
	       (double)candidate->credit_ns >= LEAST_OWN_SHARE * (double)candidate->total_ns;
}

/* Testing a named function covers the closures that run only below it, unless they are named too.
 */
static bool is_covered(const struct census *census, name_id code, const struct names *only)
{
	bool covered = only && !census->standings[code].stands_alone;
	for (name_id word = 0; covered && word < names_count(only); word++)
		covered = !ends_in_parts(names_text(census->survey->labels, code),
					 names_text(only, word));
	return covered;
}

static struct candidates list_all(struct survey *survey, const struct names *only)
{
	struct census census = {
		.survey = survey,
		.eligible = find_eligible(survey, only),
		.standings = mem_zalloc(survey->codes.count, sizeof *census.standings),
	};
	visit_stacks(&census, count_totals);
	visit_stacks(&census, give_credit);
	struct candidates list = {0};
	for (name_id code = 0; code < survey->codes.count; code++) {
		census.standings[code].candidate.code = code;
		if (census.standings[code].candidate.total_ns && !is_covered(&census, code, only))
			ARRAY_PUSH(&list, census.standings[code].candidate);
	}
	free(census.eligible);
	free(census.standings);
	intmap_release(&census.calls);
	free(census.call_ns.items);
	free(census.stack.items);
	mem_sort(list.items, list.count, sizeof *list.items, compare_candidates);
	return list;
}

struct candidates candidates_choose(struct survey *survey, const struct causal_settings *settings,
				    uint64_t since_ns, bool with_tested)
{
	struct candidates list = list_all(survey, settings->only);
	size_t kept = 0;
	for (size_t i = 0; i < list.count; i++) {
		const struct candidate *candidate = &list.items[i];
		bool wanted = kept < settings->candidates && candidate->seen_ns >= since_ns &&
			      (settings->only || is_hot(survey, candidate));
		if (wanted || (with_tested && survey->codes.items[candidate->code].tested))
			list.items[kept++] = *candidate;
	}
	list.count = kept;
	return list;
}
