#include "flamegraph/picture/viewer.h"

#include "collapse/analysis/frame_parts.h"
#include "core/base/base64.h"
#include "core/base/text.h"
#include "flamegraph/picture/name_attributes.h"
#include "flamegraph/picture/palette.h"

struct span viewer_script(void)
{
	static const char script[] = {
#include "viewer_script.inc"
	};
	return (struct span){script, sizeof script - 1};
}

struct span viewer_style(void)
{
	static const char style[] = {
#include "viewer_style.inc"
	};
	return (struct span){style, sizeof style - 1};
}

/* Starts a member of an object, or with a NULL key an element of an array. */
static struct buffer *member(struct buffer *out, const char *key)
{
	char last = out->data[out->len - 1];
	if (last != '{' && last != '[')
		buffer_add_char(out, ',');
	if (key)
		buffer_printf(out, "\"%s\":", key);
	return out;
}

static void add_text(struct buffer *out, const char *key, const char *text)
{
	text_add_json(member(out, key), span_of(text));
}

static void add_number(struct buffer *out, const char *key, double value)
{
	buffer_printf(member(out, key), "%.17g", value);
}

static void add_flag(struct buffer *out, const char *key, bool value)
{
	buffer_add_string(member(out, key), value ? "true" : "false");
}

static void add_color(struct buffer *out, const char *key, color value)
{
	add_number(out, key, value == COLOR_NONE ? -1.0 : value);
}

static void add_heading(struct buffer *out, const struct picture *picture)
{
	const struct heading *heading = &picture->heading;
	add_text(out, "title", heading->title);
	add_text(out, "facts", heading->facts);
	struct buffer measure = {0};
	heading_add_measure(&measure, picture->profile, picture->options);
	add_text(out, "measure", buffer_string(&measure));
	buffer_release(&measure);
	add_flag(out, "tellsWaiting", heading->waits.measured);
	buffer_add_char(member(out, "idleThreads"), '[');
	for (size_t i = 0; i < heading->waits.idle_threads.count; i++)
		buffer_add_u64(member(out, NULL), heading->waits.idle_threads.items[i]);
	buffer_add_char(out, ']');
}

static void add_comparison(struct buffer *out, const struct picture *picture)
{
	const struct comparison *comparison = &picture->profile->comparison;
	buffer_add_char(member(out, "comparison"), '{');
	add_number(out, "drift", comparison->drift);
	add_flag(out, "normalized", comparison->normalized);
	add_flag(out, "earlierWidths", picture->layout.earlier_widths);
	buffer_add_char(member(out, "calm"), '[');
	add_text(out, NULL, picture->heading.calm);
	add_text(out, NULL, picture->heading.calm_detail);
	buffer_add_char(out, ']');
	buffer_add_char(member(out, "sides"), '[');
	for (enum side side = SIDE_BEFORE; side <= SIDE_AFTER; side++) {
		const struct comparison_side *facts = &comparison->sides[side];
		buffer_add_char(member(out, NULL), '{');
		add_number(out, "runs", facts->run_count);
		add_number(out, "quantum", facts->quantum);
		buffer_add_char(member(out, "paces"), '[');
		for (uint32_t run = 0; facts->paces && run < facts->run_count; run++)
			add_number(out, NULL, facts->paces[run]);
		buffer_add_string(out, "]}");
	}
	buffer_add_string(out, "]}");
}

static void add_legend(struct buffer *out, const struct coloring *coloring)
{
	buffer_add_char(member(out, "legend"), '[');
	for (size_t i = 0; i < coloring->legend_count; i++) {
		buffer_add_char(member(out, NULL), '{');
		add_text(out, "label", coloring->legend[i].label);
		add_color(out, "color", coloring->legend[i].color);
		buffer_add_char(out, '}');
	}
	buffer_add_char(out, ']');
	buffer_add_char(member(out, "origins"), '[');
	for (enum origin origin = 0; origin < ORIGIN_COUNT; origin++)
		add_text(out, NULL, coloring_origin_label(origin));
	buffer_add_char(out, ']');
}

static void add_colors(struct buffer *out, const struct coloring *coloring,
		       const struct embedded_names *names)
{
	static const char *const schemes[] = {"name", "origin", "change", "width"};
	add_text(out, "scheme", schemes[coloring->scheme]);
	add_flag(out, "tellsOwnCode", coloring->tells_own_code);
	add_color(out, "rootColor", COLOR_ROOT);
	add_color(out, "neutralColor", COLOR_NEUTRAL);
	add_color(out, "waitingColor", palette_origin_color(ORIGIN_BLOCKED));
	add_color(out, "moreColor", coloring->more);
	add_color(out, "lessColor", coloring->less);

	buffer_add_char(member(out, "nameColors"), '"');
	for (size_t i = 0; i < names->count; i++) {
		color value = coloring->of_name[names->items[i]];
		char bytes[] = {(char)color_red(value), (char)color_green(value),
				(char)color_blue(value)};
		base64_encode(out, (struct span){bytes, sizeof bytes});
	}
	buffer_add_char(out, '"');
}

/* For each name: the place of an earlier name of the same function, or else the function's name,
 * which is left empty if it is the frame's. */
static void add_functions(struct buffer *out, const struct functions *functions,
			  const struct profile *profile, const struct embedded_names *names)
{
	uint32_t *places = mem_zalloc(names_count(functions->names), sizeof *places); /* from 1 */
	buffer_add_char(member(out, "functions"), '[');
	for (size_t i = 0; i < names->count; i++) {
		name_id function = functions->of_frame[names->items[i]];
		if (places[function]) {
			buffer_add_u64(member(out, NULL), places[function] - 1);
			continue;
		}
		places[function] = (uint32_t)i + 1;
		struct span name = names_text(functions->names, function);
		bool same = span_equal(name, names_text(profile->names, names->items[i]));
		text_add_json(member(out, NULL), same ? SPAN("") : name);
	}
	buffer_add_char(out, ']');
	free(places);
}

static void add_attributes(struct buffer *out, const struct name_attributes *table,
			   const struct profile *profile, const struct embedded_names *names)
{
	buffer_add_char(member(out, "attributes"), '[');
	for (size_t i = 0; table && i < names->count; i++) {
		struct span name = names_text(profile->names, names->items[i]);
		const struct frame_attributes *frame =
			name_attributes_find(table, frame_without_annotation(name));
		if (!frame)
			continue;
		buffer_add_char(member(out, NULL), '{');
		add_number(out, "name", (double)i);
		add_text(out, "title", frame->title);
		for (size_t j = 0; j < frame->list.count; j++) {
			const struct attribute *attribute = &frame->list.items[j];
			if (!strcmp(attribute->name, "href") || !strcmp(attribute->name, "target"))
				add_text(out, attribute->name, attribute->value);
		}
		buffer_add_char(out, '}');
	}
	buffer_add_char(out, ']');
}

static void add_options(struct buffer *out, const struct render_options *options)
{
	add_text(out, "subtitle", options->subtitle);
	add_text(out, "notes", options->notes);
	add_text(out, "countName", options->count_name);
	add_text(out, "nameType", options->name_type ? options->name_type : "Function:");
	add_number(out, "factor", options->factor);
	add_number(out, "total", options->total);
	add_number(out, "width", options->width);
	add_flag(out, "fixedRowHeight", options->frame_height);
	add_number(out, "minWidth", options->min_width.amount);
	add_flag(out, "minWidthIsPercent", options->min_width.percent);
	add_flag(out, "crowds", !options->min_width.chosen);
	add_flag(out, "icicle", options->inverted);
	add_flag(out, "bottomUp", options->reverse);
	add_flag(out, "timeline", options->flame_chart);
	add_flag(out, "hasSource", options->source);
	add_number(out, "fontSize", options->font_size);
	add_number(out, "fontWidth", options->font_width);
	add_flag(out, "truncateRight", options->truncate_right);
	add_color(out, "backgroundTop", options->background.top);
	add_color(out, "backgroundBottom", options->background.bottom);
	add_color(out, "searchColor", options->search_color);
	add_color(out, "strokeColor", options->stroke_color);
	add_color(out, "uiColor", options->ui_color);
}

void viewer_add_settings(struct buffer *out, const struct picture *picture,
			 const struct embedded_names *names, const char *label_fonts)
{
	const struct profile *profile = picture->profile;
	buffer_add_char(out, '{');
	add_heading(out, picture);
	if (profile->differential)
		add_comparison(out, picture);
	add_text(out, "fonts", label_fonts);
	add_number(out, "rowHeight", picture->row_height);
	add_options(out, picture->options);
	add_flag(out, "marksPauses", picture->layout.pauses);
	add_legend(out, &picture->coloring);
	add_colors(out, &picture->coloring, names);
	add_functions(out, &picture->heading.ranking.functions, profile, names);
	add_attributes(out, picture->options->name_attributes, profile, names);
	buffer_add_char(out, '}');
}
