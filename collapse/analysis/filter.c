#include "collapse/analysis/filter.h"

#include "collapse/analysis/frame_parts.h"
#include "collapse/analysis/functions.h"
#include "collapse/analysis/hot_lines.h"
#include "collapse/analysis/origin.h"
#include "collapse/analysis/origin_rules.h"
#include "collapse/analysis/pattern.h"
#include "collapse/analysis/reshape.h"
#include "collapse/analysis/walk.h"
#include "core/base/diag.h"
#include "demangle/function_name.h"

static bool parse_pattern(void *field, const char *text, struct error *err)
{
	struct pattern *pattern = pattern_new(text, err);
	if (!pattern)
		return false;
	pattern_free(pattern);
	ARRAY_PUSH((struct string_list *)field, text);
	return true;
}

#define FIELD(name) offsetof(struct filter_options, name)

const struct option_spec filter_option_table[] = {
	{"keep", 0, OPTION_CUSTOM, FIELD(keep), "REGEX",
	 "keep only stacks with a frame that matches; a REGEX with `;` sees the whole stack",
	 .parse = parse_pattern},
	{"drop", 0, OPTION_CUSTOM, FIELD(drop), "REGEX", "drop stacks that match in the same way",
	 .parse = parse_pattern},
	{"reroot|focus", 0, OPTION_TEXT, FIELD(reroot), "FUNCTION",
	 "start every stack at FUNCTION, and drop those without it"},
	{"merge-threads", 0, OPTION_FLAG, FIELD(merge_threads), NULL,
	 "remove the root frames that name threads"},
	{"hide", 0, OPTION_CUSTOM, FIELD(hide), "REGEX",
	 "remove frames that match, giving their weight to the caller", .parse = parse_pattern},
	{"own-code", 0, OPTION_FLAG, FIELD(own_code), NULL,
	 "hide the standard library, runtimes such as tokio and rayon, and start-up code"},
	{"only-own-code", 0, OPTION_FLAG, FIELD(only_own_code), NULL,
	 "hide dependencies, system libraries and the kernel as well"},
	{"own", 0, OPTION_LIST, FIELD(own_names), "NAME",
	 "count this crate, namespace, package or library as your own"},
	{"rules", 0, OPTION_LIST, FIELD(rule_files), "FILE",
	 "read more rules on whose code a frame is"},
	{"strip-generics", 0, OPTION_FLAG, FIELD(strip_generics), NULL,
	 "remove generic and template arguments from names"},
	{"fold-recursion", 0, OPTION_CHOICE, FIELD(recursion), "KIND",
	 "fold a;a into a, and unless KIND is direct also a;b;a",
	 .choices = (const char *const[]){"none", "direct", "all", NULL}, .implied = "all"},
	{0},
};

void filter_options_release(struct filter_options *options)
{
	free(options->rule_files.items);
	free(options->own_names.items);
	free(options->keep.items);
	free(options->drop.items);
	free(options->hide.items);
}

/* Sets `marks` for the nodes whose own name matches. */
static bool mark_frames(const struct profile *profile, struct pattern *pattern, bool *marks,
			struct error *err)
{
	size_t count = names_count(profile->names);
	bool *matches = mem_alloc(count, sizeof *matches);
	bool ok = true;
	for (name_id name = 0; ok && name < count; name++)
		ok = pattern_search(pattern, names_text(profile->names, name), &matches[name], err);
	for (node_id node = 1; ok && node < profile->nodes.count; node++)
		marks[node] |= matches[profile->nodes.items[node].name];
	free(matches);
	return ok;
}

/* Sets `marks` for the nodes that end a stack whose folded text matches. */
static bool mark_stack_texts(const struct profile *profile, struct pattern *pattern, bool *marks,
			     struct error *err)
{
	struct buffer text = {0};
	struct walk walk;
	bool ok = true;
	for (walk_init(&walk, profile); ok && walk_next(&walk);) {
		struct span name = profile_node_name(profile, walk.node);
		if (walk.leaving) {
			text.len -= name.len + 1;
			continue;
		}
		buffer_add(&text, name);
		if (!marks[walk.node] && profile_has_stack(profile, walk.node))
			ok = pattern_search(pattern, buffer_span(&text), &marks[walk.node], err);
		buffer_add_char(&text, ';');
	}
	walk_release(&walk);
	buffer_release(&text);
	return ok;
}

/* Per node, whether any of the expressions matches its name, or with `stacks` its stack. */
static bool *mark(const struct profile *profile, const struct string_list *sources, bool stacks,
		  struct error *err)
{
	bool *by_frame = mem_zalloc(profile->nodes.count, sizeof *by_frame);
	bool *marks = mem_zalloc(profile->nodes.count, sizeof *marks);
	bool ok = true;
	for (size_t i = 0; ok && i < sources->count; i++) {
		struct pattern *pattern = pattern_new(sources->items[i], err);
		if (stacks && strchr(sources->items[i], ';'))
			ok = pattern && mark_stack_texts(profile, pattern, marks, err);
		else
			ok = pattern && mark_frames(profile, pattern, by_frame, err);
		pattern_free(pattern);
	}
	for (node_id node = 1; node < profile->nodes.count; node++) {
		by_frame[node] |= stacks && by_frame[profile->nodes.items[node].parent];
		marks[node] |= by_frame[node];
	}
	free(by_frame);
	if (ok)
		return marks;
	free(marks);
	return NULL;
}

/* What is to become of each node. */
struct plan {
	struct profile *profile;
	bool *hidden, *dropped;
};

static bool marks_any(const struct profile *profile, const bool *marks)
{
	for (node_id node = 0; node < profile->nodes.count; node++)
		if (marks[node])
			return true;
	return false;
}

/* Sets `flags` where the mark is `wanted`. */
static bool plan_by_patterns(struct plan *plan, const struct string_list *sources, bool *flags,
			     bool wanted, struct error *err)
{
	if (!sources->count)
		return true;
	bool *marks = mark(plan->profile, sources, flags == plan->dropped, err);
	if (!marks)
		return false;
	if (wanted && !marks_any(plan->profile, marks))
		diag_warn("--%s: nothing matches '%s'%s", flags == plan->hidden ? "hide" : "drop",
			  sources->items[0], sources->count > 1 ? " or the others" : "");
	for (node_id node = 0; node < plan->profile->nodes.count; node++)
		flags[node] |= marks[node] == wanted;
	free(marks);
	return true;
}

static bool plan_reroot(struct plan *plan, const char *typed, struct error *err)
{
	const struct profile *profile = plan->profile;
	struct functions functions;
	functions_init(&functions, profile);
	name_id wanted = functions_find(&functions, profile, typed, err);
	bool *inside = mem_zalloc(profile->nodes.count, sizeof *inside);
	for (node_id node = 0; node < profile->nodes.count; node++) {
		const struct profile_node *entry = &profile->nodes.items[node];
		inside[node] = node != PROFILE_ROOT &&
			       (inside[entry->parent] || functions.of_frame[entry->name] == wanted);
		if (!inside[node])
			plan->hidden[node] = plan->dropped[node] = true;
	}
	free(inside);
	functions_release(&functions);
	return wanted != NAME_NONE;
}

static bool is_surely_function(const struct profile *profile, node_id node)
{
	enum origin origin = origin_of_node(profile, node);
	struct span name = profile_node_name(profile, node);
	struct frame_parts parts;
	frame_parts_init(&parts, name);
	return origin != ORIGIN_OWN || parts.scope_count || parts.module.len ||
	       span_is(name, "main") || span_is(name, "main.main");
}

static void plan_merge_threads(struct plan *plan)
{
	struct profile *profile = plan->profile;
	bool marked = false, guessed = false;
	for (node_id node = 1; node < profile->nodes.count; node++)
		if (origin_of_node(profile, node) == ORIGIN_THREAD)
			marked = plan->hidden[node] = true;
	for (node_id node = 1; !marked && node < profile->nodes.count; node++)
		if (profile->nodes.items[node].parent == PROFILE_ROOT &&
		    !is_surely_function(profile, node))
			guessed = plan->hidden[node] = true;
	if (guessed)
		profile_note(profile,
			     "The input does not mark its threads, so the first frame of a "
			     "stack was taken for one.");
}

static void plan_own_code(struct plan *plan, const bool *scaffolding, bool only_own)
{
	const struct profile *profile = plan->profile;
	for (node_id node = 1; node < profile->nodes.count; node++) {
		enum origin origin = origin_of_node(profile, node);
		/* A cut stack stays marked, or its first frame would pass for a root. */
		if (origin == ORIGIN_OWN || origin == ORIGIN_THREAD || origin == ORIGIN_BLOCKED ||
		    span_is(profile_node_name(profile, node), FRAME_TRUNCATED))
			continue;
		plan->hidden[node] |= only_own || scaffolding[profile->nodes.items[node].name];
	}
}

/* Origins are settled first, while all the evidence is there. NULL on failure. */
static bool *infer_origins(struct profile *profile, const struct filter_options *options,
			   struct error *err)
{
	struct origin_rules *rules = origin_rules_new();
	bool ok = true;
	for (size_t i = 0; i < options->own_names.count; i++)
		origin_rules_add_own(rules, options->own_names.items[i]);
	for (size_t i = 0; ok && i < options->rule_files.count; i++)
		ok = origin_rules_load(rules, options->rule_files.items[i], err);
	bool *scaffolding = ok ? origin_infer_by(profile, rules) : NULL;
	origin_rules_free(rules);
	return scaffolding;
}

static struct profile *carry_out(const struct plan *plan, struct error *err)
{
	size_t count = plan->profile->nodes.count;
	uint8_t *fates = mem_alloc(count, sizeof *fates);
	for (node_id node = 0; node < count; node++)
		fates[node] = plan->dropped[node]  ? plan->hidden[node] ? FATE_CUT : FATE_DROP_SELF
			      : plan->hidden[node] ? FATE_HIDE
						   : FATE_KEEP;
	struct weight total = plan->profile->total;
	struct profile *profile = reshape_nodes(plan->profile, fates);
	free(fates);
	if (weight_compare(total, profile->total) != 0)
		profile->sample_count = 0;
	if (!weight_is_zero(profile->total) || !weight_is_zero(profile->total_before))
		return profile;
	profile_free(profile);
	error_format(err, 0, "no stack is left after --keep, --drop and --reroot");
	return NULL;
}

static bool changes_nodes(const struct filter_options *options)
{
	return options->keep.count || options->drop.count || options->reroot ||
	       options->merge_threads || options->hide.count || options->own_code ||
	       options->only_own_code;
}

bool filter_reshapes(const struct filter_options *options)
{
	return changes_nodes(options) || options->strip_generics || options->recursion;
}

void filter_warn_of_idle_rules(const struct filter_options *options)
{
	if ((options->own_names.count || options->rule_files.count) && !options->own_code &&
	    !options->only_own_code && !options->merge_threads)
		diag_warn("--%s has no effect without --own-code or --only-own-code",
			  options->own_names.count ? "own" : "rules");
}

static struct profile *select_and_hide(struct profile *profile,
				       const struct filter_options *options,
				       const bool *scaffolding, struct error *err)
{
	struct plan plan = {
		.profile = profile,
		.hidden = mem_zalloc(profile->nodes.count, sizeof *plan.hidden),
		.dropped = mem_zalloc(profile->nodes.count, sizeof *plan.dropped),
	};
	if (options->merge_threads)
		plan_merge_threads(&plan);
	if (options->own_code || options->only_own_code)
		plan_own_code(&plan, scaffolding, options->only_own_code);
	if (plan_by_patterns(&plan, &options->keep, plan.dropped, false, err) &&
	    plan_by_patterns(&plan, &options->drop, plan.dropped, true, err) &&
	    plan_by_patterns(&plan, &options->hide, plan.hidden, true, err) &&
	    (!options->reroot || plan_reroot(&plan, options->reroot, err))) {
		profile = carry_out(&plan, err);
	} else {
		profile_free(profile);
		profile = NULL;
	}
	free(plan.hidden);
	free(plan.dropped);
	return profile;
}

struct profile *filter_apply(struct profile *profile, const struct filter_options *options,
			     struct error *err)
{
	if (changes_nodes(options) || options->rule_files.count || options->own_names.count) {
		bool *scaffolding = infer_origins(profile, options, err);
		if (!scaffolding) {
			profile_free(profile);
			return NULL;
		}
		if (changes_nodes(options))
			profile = select_and_hide(profile, options, scaffolding, err);
		free(scaffolding);
	}
	if (profile && options->strip_generics)
		profile = reshape_names(profile, function_name_add_without_generics);
	if (profile && options->recursion != RECURSION_KEEP)
		profile = reshape_recursion(profile, options->recursion == RECURSION_FOLD_ALL);
	if (profile)
		hot_lines_mark(profile);
	return profile;
}
