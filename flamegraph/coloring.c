#include "flamegraph/coloring.h"

#include "collapse/frame_parts.h"
#include "core/hash.h"
#include "core/self.h"
#include "flamegraph/palette.h"
#include "flamegraph/palette_map.h"

#include <math.h>
#include <zlib.h>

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

static void fill_legend(struct coloring *coloring, unsigned origins)
{
	if (coloring->scheme == SCHEME_CHANGE) {
		add_to_legend(coloring, "gone", change_color(coloring, 1, 0));
		add_to_legend(coloring, "halved", change_color(coloring, 2, 1));
		add_to_legend(coloring, "unchanged", change_color(coloring, 1, 1));
		add_to_legend(coloring, "doubled", change_color(coloring, 1, 2));
		add_to_legend(coloring, "new", change_color(coloring, 0, 1));
	} else if (coloring->scheme == SCHEME_ORIGIN) {
		for (enum origin origin = 0; origin < ORIGIN_COUNT; origin++)
			if (origins >> origin & 1)
				add_to_legend(coloring, coloring_origin_label(origin),
					      palette_origin_color(origin));
	}
}

void coloring_init(struct coloring *coloring, const struct profile *profile,
		   const struct render_options *options)
{
	unsigned origins = origins_in(profile), own = 1u << ORIGIN_OWN;
	bool swapped = options->negate && profile->differential;
	*coloring = (struct coloring){
		.tells_own_code = (origins & own) && origins != own,
		.more = swapped ? COLOR_BLUE : COLOR_RED,
		.less = swapped ? COLOR_RED : COLOR_BLUE,
		.options = options,
		.palette = options->palette,
		.seed = options->random && !options->deterministic ? hash_u64(self_now_ns()) : 0,
	};
	/* These flags ask for colours that tell functions apart. */
	bool by_name = options->hash || options->random || options->consistent_palette;
	if (!coloring->palette) {
		bool by_origin = coloring->tells_own_code || (profile->command && origins);
		coloring->palette = palette_named(by_origin && !by_name		? "origin"
						  : profile->unit == UNIT_BYTES ? "mem"
										: "hot");
	}
	if (profile->differential)
		coloring->scheme = SCHEME_CHANGE;
	else if (options->color_diffusion)
		coloring->scheme = SCHEME_WIDTH;
	else if (coloring->palette == palette_named("origin"))
		coloring->scheme = SCHEME_ORIGIN;
	fill_legend(coloring, origins);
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

/* CRC-32 is the same on every machine and in every release, and so are the colours. */
static struct shade shade_of(const struct coloring *coloring, struct span name)
{
	uLong checksum = crc32_z(0, (const Bytef *)name.ptr, name.len);
	uint64_t bits = (checksum ^ coloring->seed) * 0x9e3779b97f4a7c15 >> 32;
	struct shade shade = {(double)(bits >> 16) / 0xffff, (double)(bits & 0xffff) / 0xffff};
	if (coloring->options->hash)
		shade.hue = hue_by_prefix(name);
	return shade;
}

color coloring_of_name(const struct coloring *coloring, const struct profile *profile, name_id name)
{
	struct span text = names_text(profile->names, name);
	struct shade shade = shade_of(coloring, frame_without_annotation(text));
	color value =
		palette_color(coloring->palette, text, profile_frame(profile, name).origin, shade);
	struct palette_map *map = coloring->options->palette_map;
	return map ? palette_map_settle(map, text, value) : value;
}

color coloring_of_box(const struct coloring *coloring, const struct tree *tree,
		      const struct box *box, double share)
{
	const struct profile *profile = tree->profile;
	const struct profile_node *node = &profile->nodes.items[box->node];
	if (coloring->scheme == SCHEME_CHANGE) {
		double after = weight_to_double(tree->total[box->node]);
		/* Among the vanished stacks, frames that still exist only show the way. */
		if (box->vanished)
			return after > 0 ? COLOR_ROOT : coloring->less;
		return change_color(coloring, weight_to_double(tree->total_before[box->node]),
				    after);
	}
	if (box->kind == BOX_ROOT)
		return COLOR_ROOT;
	if (coloring->scheme == SCHEME_WIDTH)
		return color_mix(COLOR_NEUTRAL, coloring->more, sqrt(share));
	if (coloring->scheme == SCHEME_ORIGIN && profile->rooted_at_threads &&
	    node->parent == PROFILE_ROOT)
		return COLOR_ROOT;
	return coloring_of_name(coloring, profile, node->name);
}
