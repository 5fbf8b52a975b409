/* Draws a profile as SVG, PNG or PDF:
 *
 *	struct render_options options = render_defaults();
 *	... options_parse(), with a group for render_option_table ...
 *	render_prepare(&options, output_path, err);
 *	... read or record, keeping the timeline if render_needs_timeline() ...
 *	render_profile(profile, &options, output, err);
 *	render_options_release(&options);
 */
#pragma once

#include "core/io/output.h"
#include "core/options/options.h"
#include "core/profile/profile.h"
#include "flamegraph/picture/color.h"

enum render_format {
	RENDER_FROM_PATH,
	RENDER_SVG,
	RENDER_PNG,
	RENDER_PDF,
};

struct min_width {
	double amount;
	bool percent; /* otherwise pixels */
	bool chosen;  /* by the user, who then wants no trace of what is left out */
};

enum render_widths {
	WIDTHS_AUTO,
	WIDTHS_BEFORE,
	WIDTHS_AFTER,
};

struct render_options {
	enum render_format format;
	double scale;

	/* Text; NULL for the default. */
	const char *title, *subtitle, *notes;
	const char *count_name, *name_type;
	const char *encoding;
	double factor;
	double total; /* the weight of the full width; 0 for the profile's own */

	/* Shape. */
	unsigned width;	       /* 0 to fill the window */
	unsigned frame_height; /* 0 for the default */
	struct min_width min_width;
	bool inverted, reverse, flame_chart;
	enum render_widths widths; /* of a differential graph */
	struct string_list base;

	/* Labels. */
	const char *font_type; /* NULL for the default */
	double font_size, font_width;
	bool truncate_right;

	/* Colours. */
	const struct palette *palette; /* NULL to choose by what the profile knows */
	struct gradient background;    /* COLOR_NONE for the theme's */
	color search_color, stroke_color, ui_color;
	bool hash, deterministic, random, consistent_palette, color_diffusion, negate;

	bool source;
	struct string_list source_folders;

	const char *name_attributes_path;
	bool pretty_xml, no_script, no_sort;

	/* Private: what render_prepare() loads. */
	struct name_attributes *name_attributes;
	struct palette_map *palette_map;
	const struct cairo_module *cairo;
};

/* Has the letters -i and -c. */
extern const struct option_spec render_option_table[];

struct render_options render_defaults(void);
void render_options_release(struct render_options *options);

/* Checks the options, settles `format` from the path (NULL or "-" is stdout), and loads the files
 * and the module that they need, so that mistakes show before any long work. */
bool render_prepare(struct render_options *options, const char *output_path, struct error *err);

static inline bool render_needs_timeline(const struct render_options *options)
{
	return options->flame_chart;
}

/* Writes the picture, but does not commit the output. Calls origin_infer(). */
bool render_profile(struct profile *profile, const struct render_options *options,
		    struct output *output, struct error *err);
