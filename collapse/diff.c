#include "collapse/diff.h"

#include "collapse/analysis/counts.h"
#include "collapse/analysis/reshape.h"
#include "collapse/compare/drift.h"
#include "collapse/compare/findings.h"
#include "core/base/diag.h"

#include <math.h>

/* A scaled weight from here up is precise enough without a fraction. */
#define ROUNDED_FROM 1e5
/* Totals this far apart are taken to be in different units. */
#define TELLING_RATIO 1e3
/* Totals this far apart may come from different amounts of work. */
#define WIDE_RATIO 1.8

const struct option_spec diff_option_table[] = {
	{"normalize", 'n', OPTION_FLAG, offsetof(struct diff_options, normalize), NULL,
	 "scale the earlier profile to the total of the later one"},
	{"strip-hex", 's', OPTION_FLAG, offsetof(struct diff_options, strip_hex), NULL,
	 "replace addresses such as 0x7f12 with 0x..., so that they compare equal"},
	{0},
};

const struct option_spec diff_judging_option_table[] = {
	{"same-speed", 0, OPTION_FLAG, offsetof(struct diff_options, same_speed), NULL,
	 "do not put a change that all functions share down to the machine"},
	{0},
};

const char *diff_given_flag(const struct diff_options *options)
{
	if (options->same_speed)
		return "--same-speed";
	return options->normalize ? "--normalize" : options->strip_hex ? "--strip-hex" : NULL;
}

/* How many operands belong to the earlier side; 0 if that is not clear. */
static size_t count_earlier(char *const *operands, size_t count)
{
	size_t found = count == 2;
	for (size_t i = 1; i + 1 < count; i++) {
		if (strcmp(operands[i], DIFF_SEPARATOR) != 0)
			continue;
		if (found)
			return 0;
		found = i;
	}
	return found;
}

bool diff_check_operands(char *const *operands, size_t count, struct error *err)
{
	return count_earlier(operands, count) ||
	       error_set(err, "two profiles are needed, BEFORE and AFTER; give several runs of "
			      "each as BEFORE... " DIFF_SEPARATOR " AFTER...");
}

static void add_without_hex(struct buffer *out, struct span name)
{
	for (size_t at; (at = span_find(name, "0x")) != SPAN_NONE;) {
		size_t digits = at + 2, end = digits;
		while (end < name.len && char_is_hex(name.ptr[end]))
			end++;
		buffer_add(out, span_take(name, digits));
		if (end > digits)
			buffer_add_string(out, "...");
		name = span_drop(name, end);
	}
	buffer_add(out, name);
}

static struct profile *read_file(char *path, const struct collapse_options *reading,
				 const struct diff_options *options, struct error *err)
{
	struct collapse_options untimed = *reading;
	untimed.keep_timeline = false;
	untimed.keep_breakdown = true;
	struct profile *profile = collapse_files(&path, 1, &untimed, err);
	if (profile && profile->differential) {
		error_format(err, 0, "%s is a comparison already: each stack has two counts", path);
		profile_free(profile);
		return NULL;
	}
	return profile && options->strip_hex ? reshape_names(profile, add_without_hex) : profile;
}

/* A stack's weight in one run. */
struct entry {
	struct weight weight;
	node_id node;
	uint32_t run;
};

struct runs {
	struct profile *sum;
	ARRAY(struct entry) entries;
	uint32_t count;
	double quantum;
};

static void add_entries(struct runs *runs, struct profile *file, uint32_t run_count)
{
	node_id *nodes = profile_import_nodes(runs->sum, file);
	struct intmap known = {0};
	profile_complete_cells(file);
	for (size_t i = 0; i < file->buckets.cells.count; i++) {
		const struct cell *cell = &file->buckets.cells.items[i];
		uint32_t run = file->labels.items[cell->labels].run;
		run = runs->count + (run && run <= run_count ? run : 1);
		uint64_t key = (uint64_t)run << 32 | cell->node;
		uint32_t index = intmap_get(&known, key);
		if (index < runs->entries.count) {
			weight_add(&runs->entries.items[index].weight, cell->weight);
			continue;
		}
		intmap_put(&known, key, (uint32_t)runs->entries.count);
		ARRAY_PUSH(&runs->entries, (struct entry){cell->weight, nodes[cell->node], run});
	}
	intmap_release(&known);
	free(nodes);
}

static bool read_runs(struct runs *runs, char *const *paths, size_t count,
		      const struct collapse_options *reading, const struct diff_options *options,
		      struct error *err)
{
	runs->sum = profile_new();
	for (size_t i = 0; i < count; i++) {
		struct profile *file = read_file(paths[i], reading, options, err);
		if (!file)
			return false;
		uint32_t run_count = file->run_count ? file->run_count : 1;
		runs->quantum = fmax(runs->quantum, counts_quantum(file));
		profile_merge(runs->sum, file);
		add_entries(runs, file, run_count);
		runs->count += run_count;
		profile_free(file);
		if (runs->sum->overflowed)
			return error_set(err, "%s: overflow: the counts add up to 2^64 or more",
					 paths[i]);
		if (runs->count > MAX_RUNS)
			return error_set(err, "%s: a side can have at most %u runs", paths[i],
					 MAX_RUNS);
	}
	return true;
}

static struct weight scaled(struct weight weight, double factor)
{
	double value = weight_to_double(weight) * factor;
	return factor == 1 ? weight
			   : weight_from_double(value >= ROUNDED_FROM ? round(value) : value);
}

/* Adds the mean of the runs, times `scale`, with a cell for each run's part of it. */
static void add_side(struct profile *into, enum side side, const struct runs *runs,
		     const node_id *nodes, double scale)
{
	label_id *labels = mem_alloc(runs->count + 1, sizeof *labels);
	for (uint32_t run = 1; run <= runs->count; run++)
		labels[run] = profile_labels(
			into, (struct labels){.run = run, .earlier = side == SIDE_BEFORE});
	for (size_t i = 0; i < runs->entries.count; i++) {
		const struct entry *entry = &runs->entries.items[i];
		struct cell cell = {.weight = scaled(entry->weight, scale / runs->count),
				    .node = nodes[entry->node],
				    .labels = labels[entry->run]};
		(side == SIDE_BEFORE ? profile_add_before : profile_add_untimed)(into, cell.node,
										 cell.weight);
		if (!weight_is_zero(cell.weight))
			buckets_add(&into->buckets, 0, cell);
	}
	into->comparison.sides[side] = (struct comparison_side){
		.run_count = runs->count,
		.quantum = runs->quantum * scale,
		.unit = runs->sum->unit,
		.event = profile_keep_string(into, runs->sum->event),
	};
	free(labels);
}

static double mean_total(const struct runs *runs)
{
	return weight_to_double(runs->sum->total) / runs->count;
}

/* Plain folded stacks do not say what they count, so only their total can tell. */
static bool measures_differ(const struct profile *a, const struct profile *b, double ratio)
{
	if (a->unit != b->unit)
		return (profile_states_unit(a) && profile_states_unit(b)) || ratio >= TELLING_RATIO;
	/* pprof says "cpu" for the same time. */
	const char *one =
		findings_event_in_words(span_is(span_of(a->event), "cpu") ? "cpu-clock" : a->event);
	const char *other =
		findings_event_in_words(span_is(span_of(b->event), "cpu") ? "cpu-clock" : b->event);
	return one && other && strcmp(one, other) != 0;
}

static void advise(struct profile *profile, const struct diff_options *options, double ratio)
{
	const struct comparison *comparison = &profile->comparison;
	const char *before = findings_event_in_words(comparison->sides[SIDE_BEFORE].event);
	const char *after = findings_event_in_words(comparison->sides[SIDE_AFTER].event);
	bool for_people = options->alignment != ALIGN_EXACTLY;
	if (comparison->measures_differ && before && after && (for_people || !options->normalize))
		profile_note(profile,
			     "The two profiles count different things: first %s, and then %s.%s",
			     before, after,
			     options->normalize ? ""
						: " --normalize compares their shares instead.");
	else if (comparison->measures_differ && !options->normalize)
		profile_note(profile, "The two profiles seem to count different things; "
				      "--normalize compares their shares instead.");
	else if (for_people && !options->normalize && ratio >= WIDE_RATIO &&
		 changes_of_total(profile).stands_out)
		profile_note(profile, "The totals differ widely. If the two sides did different "
				      "amounts of work, --normalize compares their shares.");
}

/* Bytes and most counted events do not depend on the machine's speed. */
static bool depends_on_speed(const struct profile *profile)
{
	if (profile->unit == UNIT_EVENTS)
		return span_contains(span_of(profile->event), "cycles");
	return profile->unit != UNIT_BYTES && !span_starts(span_of(profile->event), "heap");
}

static struct profile *compare(const struct runs *before, const struct runs *after,
			       const struct diff_options *options)
{
	struct profile *profile = profile_new_like(after->sum);
	profile->keep_breakdown = true;
	profile->run_count = 0;
	if (after->count > 1) {
		profile->sample_count /= after->count;
		profile->duration_ns /= after->count;
	}
	node_id *nodes = profile_import_nodes(profile, after->sum);
	add_side(profile, SIDE_AFTER, after, nodes, 1);
	free(nodes);

	double ratio = mean_total(after) / mean_total(before);
	struct comparison *comparison = &profile->comparison;
	comparison->drift = 1;
	comparison->normalized = options->normalize;
	comparison->scale = options->normalize ? ratio : 1;
	nodes = align_nodes(profile, before->sum, comparison->scale / before->count,
			    options->alignment);
	add_side(profile, SIDE_BEFORE, before, nodes, comparison->scale);
	free(nodes);
	profile->rooted_at_threads &= before->sum->rooted_at_threads;
	for (size_t i = 0; i < before->sum->notes.count; i++)
		profile_note(profile, "Before: %s", before->sum->notes.items[i]);

	ratio = fmax(ratio, 1 / ratio);
	comparison->measures_differ = measures_differ(before->sum, after->sum, ratio);
	if (options->normalize)
		drift_follow_totals(profile);
	else if (options->alignment != ALIGN_EXACTLY && !options->same_speed &&
		 !comparison->measures_differ && depends_on_speed(profile))
		drift_estimate(profile);
	advise(profile, options, ratio);
	return profile;
}

struct profile *diff_files(char *const *operands, size_t count,
			   const struct collapse_options *reading,
			   const struct diff_options *options, struct error *err)
{
	size_t from_stdin = 0;
	for (size_t i = 0; i < count; i++)
		from_stdin += strcmp(operands[i], "-") == 0;
	if (from_stdin > 1) {
		error_format(err, 0, "only one of the profiles can come from stdin");
		return NULL;
	}
	size_t earlier = count_earlier(operands, count), later = earlier + (count > 2);
	struct runs before = {0}, after = {0};
	struct profile *profile = NULL;
	if (read_runs(&before, operands, earlier, reading, options, err) &&
	    read_runs(&after, operands + later, count - later, reading, options, err))
		profile = compare(&before, &after, options);
	profile_free(before.sum);
	profile_free(after.sum);
	free(before.entries.items);
	free(after.entries.items);
	if (profile && profile->overflowed) {
		error_format(err, 0, "the scaled weights add up to more than 2^64");
		profile_free(profile);
		return NULL;
	}
	return profile;
}

void diff_warn_if_disjoint(const struct profile *profile)
{
	for (node_id node = 0; node < profile->nodes.count; node++)
		if (!weight_is_zero(profile->nodes.items[node].self) &&
		    !weight_is_zero(profile_before(profile, node)))
			return;
	diag_warn("The profiles have no stack in common. If only the names of their threads or "
		  "addresses differ, try --merge-threads or --strip-hex.");
}
