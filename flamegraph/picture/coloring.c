#include "flamegraph/picture/coloring.h"

#include "collapse/analysis/frame_parts.h"
#include "core/base/hash.h"
#include "core/base/self.h"
#include "flamegraph/picture/palette.h"
#include "flamegraph/picture/palette_map.h"

#include <math.h>

#define COLOR_RED 0xf2594bu
#define COLOR_BLUE 0x4f93f0u

const char *coloring_origin_label(enum origin origin)
{
	static const char *const labels[ORIGIN_COUNT] = {
		[ORIGIN_OWN] = "your code",
		[ORIGIN_DEPENDENCY] = "dependencies",
		[ORIGIN_STANDARD_LIBRARY] = "standard library",
		[ORIGIN_SYSTEM] = "system libraries",
		[ORIGIN_KERNEL] = "kernel",
		[ORIGIN_BLOCKED] = "waiting",
	};
	return labels[origin];
}

/* A bit for each origin that has a label and a frame. */
static unsigned origins_in(const struct profile *profile)
{
	unsigned origins = 0;
	for (name_id name = 0; name < names_count(profile->names); name++) {
		enum origin origin = profile_frame(profile, name).origin;
		if (coloring_origin_label(origin))
			origins |= 1u << origin;
	}
	return origins;
}

static color change_color(const struct coloring *coloring, double before, double after)
{
	if (before == after)
		return COLOR_NEUTRAL;
	/* Colour times area is then roughly the change itself. */
	double change = fabs(after - before) / fmax(before, after);
	return color_mix(COLOR_NEUTRAL, after > before ? coloring->more : coloring->less,
			 pow(change, 0.75));
}

static void add_to_legend(struct coloring *coloring, const char *label, color value)
{
	coloring->legend[coloring->legend_count++] = (struct legend_entry){label, value};
}

static void fill_legend(struct coloring *coloring, unsigned origins, bool has_margins)
{
	if (coloring->scheme == SCHEME_CHANGE) {
		add_to_legend(coloring, "gone", change_color(coloring, 1, 0));
		add_to_legend(coloring, "halved", change_color(coloring, 2, 1));
		add_to_legend(coloring, has_margins ? "within noise" : "unchanged",
			      change_color(coloring, 1, 1));
		add_to_legend(coloring, "doubled", change_color(coloring, 1, 2));
		add_to_legend(coloring, "new", change_color(coloring, 0, 1));
	} else if (coloring->scheme == SCHEME_ORIGIN) {
		for (enum origin origin = 0; origin < ORIGIN_COUNT; origin++)
			if (origins >> origin & 1)
				add_to_legend(coloring, coloring_origin_label(origin),
					      palette_origin_color(origin));
	}
}

/* Each letter counts half as much as the one before. */
static double hue_by_prefix(struct span name)
{
	size_t module_end = span_find_char(name, '`');
	name = span_drop(name, module_end == SPAN_NONE ? 0 : module_end + 1);
	span_eat(&name, "<");
	double hue = 0, part = 0.5;
	for (size_t i = 0; i < name.len && i < 8; i++, part /= 2)
		hue += part * ((unsigned char)name.ptr[i] * 7 % 16) / 15;
	return hue;
}

static color *color_names(const struct profile *profile, const struct palette *palette,
			  const struct render_options *options)
{
	uint64_t seed = options->random && !options->deterministic ? self_now_ns() : 0;
	color *colors = mem_alloc(names_count(profile->names), sizeof *colors);
	for (name_id id = 0; id < names_count(profile->names); id++) {
		struct span name = names_text(profile->names, id);
		uint64_t bits = hash_u64(hash_bytes(frame_without_annotation(name)) ^ seed);
		struct shade shade = {(double)(bits >> 48) / 0xffff,
				      (double)(bits & 0xffff) / 0xffff};
		if (options->hash)
			shade.hue = hue_by_prefix(name);
		colors[id] = palette_color(palette, name, profile_frame(profile, id).origin, shade);
		if (options->palette_map)
			colors[id] = palette_map_settle(options->palette_map, name, colors[id]);
	}
	return colors;
}

static const struct palette *choose_palette(const struct profile *profile,
					    const struct render_options *options,
					    bool knows_origins)
{
	if (options->palette)
		return options->palette;
	/* These flags ask for colours that tell functions apart. */
	bool by_name = options->hash || options->random || options->consistent_palette;
	if (knows_origins && !by_name)
		return palette_named("origin");
	return palette_named(profile->unit == UNIT_BYTES ? "mem" : "hot");
}

void coloring_init(struct coloring *coloring, const struct profile *profile,
		   const struct render_options *options)
{
	unsigned origins = origins_in(profile), own = 1u << ORIGIN_OWN;
	bool tells_own_code = (origins & own) && origins != own;
	bool swapped = options->negate && profile->differential;
	const struct palette *palette =
		choose_palette(profile, options, tells_own_code || (profile->command && origins));
	*coloring = (struct coloring){
		.tells_own_code = tells_own_code,
		.more = swapped ? COLOR_BLUE : COLOR_RED,
		.less = swapped ? COLOR_RED : COLOR_BLUE,
		.of_name = color_names(profile, palette, options),
	};
	if (profile->differential)
		coloring->scheme = SCHEME_CHANGE;
	else if (options->color_diffusion)
		coloring->scheme = SCHEME_WIDTH;
	else if (palette == palette_named("origin"))
		coloring->scheme = SCHEME_ORIGIN;
	fill_legend(coloring, origins, noise_is_known(&profile->comparison));
}

void coloring_release(struct coloring *coloring)
{
	free(coloring->of_name);
}

color coloring_of_box(const struct coloring *coloring, const struct tree *tree,
		      const struct layout *layout, const struct box *box)
{
	const struct profile *profile = tree->profile;
	const struct profile_node *node = &profile->nodes.items[box->node];
	if (coloring->scheme == SCHEME_CHANGE) {
		struct change change = layout->changes[box->node];
		/* Among the vanished or new stacks, frames that both sides have only show the way.
		 */
		if (box->vanished && change.before > 0 && change.after > 0)
			return COLOR_ROOT;
		if (box->vanished)
			return change.after > 0 ? coloring->more : coloring->less;
		if (!change.stands_out)
			return COLOR_NEUTRAL;
		return change_color(coloring, change.before * profile->comparison.drift,
				    change.after);
	}
	if (box->kind == BOX_PAUSE)
		return COLOR_NEUTRAL;
	if (box->kind == BOX_ROOT)
		return COLOR_ROOT;
	if (coloring->scheme == SCHEME_WIDTH)
		return color_mix(COLOR_NEUTRAL, coloring->more, sqrt(box->width / layout->width));
	if (coloring->scheme == SCHEME_ORIGIN && profile->rooted_at_threads &&
	    node->parent == PROFILE_ROOT)
		return COLOR_ROOT;
	return coloring->of_name[node->name];
}
