#include "flamegraph/picture/palette.h"
#include "flamegraph/picture/render.h"

#include <math.h>

static const char *const format_names[] = {"auto", "svg", "png", "pdf", NULL};
static const char *const background_names[] = {"yellow", "blue", "green", "grey", NULL};
static const struct gradient backgrounds[] = {
	{0xfffefa, 0xfaf3cd},
	{0xfcfdff, 0xe2eafb},
	{0xfcfffc, 0xe0f3e1},
	{0xfdfdfd, 0xe9eaec},
};

static bool parse_min_width(struct min_width *width, const char *text, bool percent,
			    struct error *err)
{
	char *unit;
	double amount = strtod(text, &unit);
	if (unit == text || !isfinite(amount) || amount < 0 ||
	    (*unit && strcmp(unit, "px") != 0 && strcmp(unit, "%") != 0))
		return error_set(err, "'%s' is not a width such as 2px or 0.1%%", text);
	*width = (struct min_width){amount, *unit ? *unit == '%' : percent, .chosen = true};
	return true;
}

static bool parse_min_pixels(void *field, const char *text, struct error *err)
{
	return parse_min_width(field, text, false, err);
}

static bool parse_min_percent(void *field, const char *text, struct error *err)
{
	return parse_min_width(field, text, true, err);
}

static bool parse_palette(void *field, const char *text, struct error *err)
{
	const struct palette **palette = field;
	if ((*palette = palette_named(text)))
		return true;
	error_format(err, 0, "there is no palette '%s'; choose from:", text);
	for (const char *const *name = palette_names; *name; name++)
		error_format(err, 0, "%s %s", err->message, *name);
	return false;
}

static bool parse_color(void *field, const char *text, struct error *err)
{
	return color_parse(span_of(text), field) ||
	       error_set(err, "'%s' is not a colour such as '#e600e6'", text);
}

static bool parse_optional_color(void *field, const char *text, struct error *err)
{
	*(color *)field = COLOR_NONE;
	return strcmp(text, "none") == 0 || parse_color(field, text, err);
}

static bool parse_background(void *field, const char *text, struct error *err)
{
	struct gradient *background = field;
	const char *name = strcmp(text, "gray") == 0 ? "grey" : text;
	for (size_t i = 0; i < COUNT_OF(backgrounds); i++) {
		if (strcmp(name, background_names[i]) == 0) {
			*background = backgrounds[i];
			return true;
		}
	}
	if (!color_parse(span_of(text), &background->top))
		return error_set(err, "'%s' is not yellow, blue, green, grey or '#rrggbb'", text);
	background->bottom = background->top;
	return true;
}

#define AT(field) offsetof(struct render_options, field)

const struct option_spec render_option_table[] = {
	{"format", 0, OPTION_CHOICE, AT(format), "FORMAT",
	 "draw svg, png or pdf (default auto: by the output's extension, else svg)", format_names},
	{"scale", 0, OPTION_NUMBER, AT(scale), "FACTOR", "enlarge a PNG or PDF (default 1)"},
	{"title", 0, OPTION_TEXT, AT(title), "TEXT", "the heading"},
	{"subtitle", 0, OPTION_TEXT, AT(subtitle), "TEXT", "a line below the heading"},
	{"notes", 0, OPTION_TEXT, AT(notes), "TEXT", "keep this text in the SVG, and in its help"},
	{"inverted|icicle", 'i', OPTION_FLAG, AT(inverted), NULL, "draw the root at the top"},
	{"reverse", 0, OPTION_FLAG, AT(reverse), NULL, "merge stacks from the leaf: bottom-up"},
	{"flamechart", 0, OPTION_FLAG, AT(flame_chart), NULL,
	 "draw each thread from left to right in time order"},
	{"base", 0, OPTION_LIST, AT(base), "FUNCTION",
	 "draw only the stacks through this function, starting at it; may be repeated"},
	{"width|image-width", 0, OPTION_UNSIGNED, AT(width), "PIXELS",
	 "the width of the picture (default: the window's, or 1200 without script)"},
	{"height", 0, OPTION_UNSIGNED, AT(frame_height), "PIXELS",
	 "the height of each frame (default 17)"},
	{"minwidth", 0, OPTION_CUSTOM, AT(min_width), "PIXELS",
	 "leave out thinner frames until zoomed in on; takes px or % (default 1px)",
	 .parse = parse_min_pixels},
	{"min-width", 0, OPTION_CUSTOM, AT(min_width), "PERCENT",
	 "the same, but a bare number is a percentage", .parse = parse_min_percent},
	{"total", 0, OPTION_NUMBER, AT(total), "COUNT",
	 "the weight of the full width, to draw several graphs to one scale"},
	{"factor", 0, OPTION_NUMBER, AT(factor), "FACTOR", "multiply the weights that are shown"},
	{"countname", 0, OPTION_TEXT, AT(count_name), "TEXT", "what weights count, as in 'bytes'"},
	{"nametype", 0, OPTION_TEXT, AT(name_type), "TEXT",
	 "what frames are (default 'Function:')"},
	{"colors|palette|color", 'c', OPTION_CUSTOM, AT(palette), "PALETTE",
	 "the colours of frames; by default origin, which shows whose code they are, else hot",
	 palette_names, .parse = parse_palette},
	{"hash", 0, OPTION_FLAG, AT(hash), NULL, "give names that start alike similar colours"},
	{"deterministic", 0, OPTION_FLAG, AT(deterministic), NULL,
	 "let a colour depend on the name alone (the default)"},
	{"random", 0, OPTION_FLAG, AT(random), NULL, "pick other colours on each run"},
	{"cp", 0, OPTION_FLAG, AT(consistent_palette), NULL,
	 "keep each function's colour in ./palette.map"},
	{"colordiffusion", 0, OPTION_FLAG, AT(color_diffusion), NULL, "make wider frames redder"},
	{"negate", 0, OPTION_FLAG, AT(negate), NULL, "swap red and blue in a differential graph"},
	{"widths", 0, OPTION_CHOICE, AT(widths), "SIDE",
	 "which side of a differential graph gives the widths; auto takes the earlier one after "
	 "--diff has found a gain",
	 (const char *const[]){"auto", "before", "after", NULL}},
	{"bgcolors", 0, OPTION_CUSTOM, AT(background), "COLOR",
	 "the background: a gradient's name, or '#rrggbb'", background_names,
	 .parse = parse_background},
	{"search-color", 0, OPTION_CUSTOM, AT(search_color), "COLOR",
	 "the colour of frames that match a search", .parse = parse_color},
	{"stroke-color", 0, OPTION_CUSTOM, AT(stroke_color), "COLOR",
	 "outline every frame in this colour", .parse = parse_optional_color},
	{"uicolor", 0, OPTION_CUSTOM, AT(ui_color), "COLOR",
	 "the colour of the text around the graph", .parse = parse_color},
	{"fonttype", 0, OPTION_TEXT, AT(font_type), "FAMILY",
	 "the font of labels (default monospace)"},
	{"fontsize", 0, OPTION_NUMBER, AT(font_size), "PIXELS",
	 "the font size of labels (default 11)"},
	{"fontwidth", 0, OPTION_NUMBER, AT(font_width), "RATIO",
	 "a letter's width over the font's size (default 0.61)"},
	{"truncate-text-right", 0, OPTION_FLAG, AT(truncate_right), NULL,
	 "shorten labels by cutting off their ends, and in no other way"},
	{"nameattr", 0, OPTION_PATH, AT(name_attributes_path), "FILE",
	 "titles, links and other attributes for the frames of named functions"},
	{"source", 0, OPTION_FLAG, AT(source), NULL,
	 "put the sampled source lines, and those near them, in the SVG for the viewer to show"},
	{"source-dir", 0, OPTION_LIST, AT(source_folders), "DIR",
	 "with --source, look for source files here first; may be repeated"},
	{"encoding", 0, OPTION_TEXT, AT(encoding), "NAME",
	 "the encoding of the SVG (default UTF-8)"},
	{"pretty-xml", 0, OPTION_FLAG, AT(pretty_xml), NULL, "indent the SVG"},
	{"no-javascript", 0, OPTION_FLAG, AT(no_script), NULL, "leave the viewer out of the SVG"},
	{"no-sort", 0, OPTION_FLAG, AT(no_sort), NULL,
	 "has no effect, since input may come in any order"},
	{0},
};

struct render_options render_defaults(void)
{
	return (struct render_options){
		.scale = 1,
		.factor = 1,
		.min_width = {.amount = 1},
		.font_size = 11,
		.font_width = 0.61,
		.background = {COLOR_NONE, COLOR_NONE},
		.search_color = 0xd61f9c,
		.stroke_color = COLOR_NONE,
		.ui_color = COLOR_NONE,
	};
}
