#include "collapse/diff.h"

#include "collapse/analysis/reshape.h"
#include "core/base/diag.h"

#include <math.h>

/* A scaled weight from here up is precise enough without a fraction. */
#define ROUNDED_FROM 1e5
/* Totals this far apart are taken to be in different units. */
#define TELLING_RATIO 1e3

const struct option_spec diff_option_table[] = {
	{"normalize", 'n', OPTION_FLAG, offsetof(struct diff_options, normalize), NULL,
	 "scale the earlier profile to the total of the later one"},
	{"strip-hex", 's', OPTION_FLAG, offsetof(struct diff_options, strip_hex), NULL,
	 "replace addresses such as 0x7f12 with 0x..., so that they compare equal"},
	{0},
};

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

static struct profile *read_side(char *path, const struct collapse_options *reading,
				 const struct diff_options *options, struct error *err)
{
	struct collapse_options untimed = *reading;
	untimed.keep_timeline = false;
	struct profile *profile = collapse_files(&path, 1, &untimed, err);
	if (profile && profile->differential) {
		error_format(err, 0, "%s is a comparison already: each stack has two counts", path);
		profile_free(profile);
		return NULL;
	}
	return profile && options->strip_hex ? reshape_names(profile, add_without_hex) : profile;
}

static struct weight scaled(struct weight weight, double factor)
{
	double value = weight_to_double(weight) * factor;
	return weight_from_double(value >= ROUNDED_FROM ? round(value) : value);
}

static void add_as_before(struct profile *into, const struct profile *from, bool normalize)
{
	bool scale = normalize && weight_compare(into->total, from->total) != 0;
	double factor = weight_to_double(into->total) / weight_to_double(from->total);
	node_id *nodes = profile_import_nodes(into, from);
	for (node_id id = 0; id < from->nodes.count; id++) {
		struct weight self = from->nodes.items[id].self;
		profile_add_before(into, nodes[id], scale ? scaled(self, factor) : self);
	}
	free(nodes);
}

/* Plain folded stacks do not say what they count, so only their total can tell. */
static bool units_clash(const struct profile *a, const struct profile *b)
{
	double ratio = weight_to_double(a->total) / weight_to_double(b->total);
	if (a->unit != b->unit)
		return (profile_states_unit(a) && profile_states_unit(b)) ||
		       fmax(ratio, 1 / ratio) >= TELLING_RATIO;
	return a->unit == UNIT_EVENTS && a->event && b->event && strcmp(a->event, b->event) != 0;
}

struct profile *diff_files(char *before_path, char *after_path,
			   const struct collapse_options *reading,
			   const struct diff_options *options, struct error *err)
{
	if (strcmp(before_path, "-") == 0 && strcmp(after_path, "-") == 0) {
		error_format(err, 0, "only one of the two profiles can come from stdin");
		return NULL;
	}
	struct profile *before = read_side(before_path, reading, options, err);
	struct profile *after = before ? read_side(after_path, reading, options, err) : NULL;
	if (after) {
		add_as_before(after, before, options->normalize);
		after->rooted_at_threads &= before->rooted_at_threads;
		for (size_t i = 0; i < before->notes.count; i++)
			profile_note(after, "Before: %s", before->notes.items[i]);
		if (!options->normalize && units_clash(before, after))
			profile_note(after, "The two profiles seem to count different things; "
					    "--normalize compares their shares instead.");
	}
	profile_free(before);
	if (after && after->overflowed) {
		error_format(err, 0, "the scaled weights add up to more than 2^64");
		profile_free(after);
		return NULL;
	}
	return after;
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
