#include "flamegraph/picture/svg.h"

#include "collapse/export/embedded.h"
#include "core/base/self.h"
#include "core/base/task.h"
#include "core/base/text.h"
#include "flamegraph/picture/name_attributes.h"
#include "flamegraph/picture/viewer.h"

#include <strings.h>

#define PLAIN_FONTS "system-ui, 'Segoe UI', Roboto, sans-serif"
#define CODE_FONTS "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace"

/* How much of the picture may wait in memory for the data that precedes it. */
#define MAX_WAITING_BYTES (4u << 20)

struct svg {
	struct painter painter; /* first, so that one can be cast to the other */
	const struct render_options *options;
	struct output *output;
	struct buffer *out;
	bool ascii;	       /* anything else is written as a character reference */
	const char *frame_tag; /* of the open frame, or NULL */
	unsigned depth;
	struct head *head; /* while that has the output, and `out` is a buffer that waits */
};

/* All that precedes the picture, which is written by another thread while the frames are painted.
 */
struct head {
	struct svg svg;
	const struct picture *picture;
	struct task task;
};

static bool is_utf8(const char *encoding)
{
	return !encoding || !strcasecmp(encoding, "UTF-8") || !strcasecmp(encoding, "UTF8");
}

bool svg_supports_encoding(const char *encoding)
{
	static const char *const whole[] = {"US-ASCII", "ASCII",  "latin1", "Big5",   "EUC-JP",
					    "EUC-KR",	"GB2312", "GBK",    "KOI8-R", "Shift_JIS"};
	static const char *const numbered[] = {"ISO-8859-", "windows-125"};
	for (size_t i = 0; i < COUNT_OF(whole); i++)
		if (!strcasecmp(encoding, whole[i]))
			return true;
	for (size_t i = 0; i < COUNT_OF(numbered); i++)
		if (!strncasecmp(encoding, numbered[i], strlen(numbered[i])))
			return span_is_digits(span_of(encoding + strlen(numbered[i])));
	return is_utf8(encoding);
}

static void add_text(struct svg *svg, struct span text)
{
	if (!svg->ascii) {
		text_add_xml(svg->out, text);
		return;
	}
	struct buffer escaped = {0};
	text_add_xml(&escaped, text);
	for (struct span rest = buffer_span(&escaped); rest.len;) {
		uint32_t c = text_next(&rest);
		if (c < 0x80)
			buffer_add_char(svg->out, (char)c);
		else
			buffer_printf(svg->out, "&#%u;", c);
	}
	buffer_release(&escaped);
}

static inline void add_attribute_name(struct svg *svg, const char *name)
{
	buffer_add_char(svg->out, ' ');
	buffer_add_string(svg->out, name);
	buffer_add_string(svg->out, "=\"");
}

static void add_attribute(struct svg *svg, const char *name, const char *value)
{
	add_attribute_name(svg, name);
	add_text(svg, span_of(value));
	buffer_add_char(svg->out, '"');
}

static inline void add_length(struct svg *svg, const char *name, double value)
{
	struct buffer *out = svg->out;
	add_attribute_name(svg, name);
	picture_add_decimal(out, value, 2);
	while (out->data[out->len - 1] == '0')
		out->len--;
	out->len -= out->data[out->len - 1] == '.';
	buffer_add_char(out, '"');
}

static inline void add_color(struct svg *svg, const char *name, color value)
{
	add_attribute_name(svg, name);
	color_add_hex(svg->out, value);
	buffer_add_char(svg->out, '"');
}

/* Starts a tag. A frame takes one line, unless the XML is to be pretty. */
static void start_tag(struct svg *svg, const char *name)
{
	if (svg->options->pretty_xml)
		buffer_printf(svg->out, "\n%*s", (int)(2 * svg->depth), "");
	else if (!svg->frame_tag)
		buffer_add_char(svg->out, '\n');
	buffer_add_char(svg->out, '<');
	buffer_add_string(svg->out, name);
}

static void enter(struct svg *svg)
{
	buffer_add_char(svg->out, '>');
	svg->depth++;
}

static void leave(struct svg *svg, const char *name)
{
	svg->depth--;
	start_tag(svg, "/");
	buffer_add_string(svg->out, name);
	buffer_add_char(svg->out, '>');
}

static void end_with_text(struct svg *svg, const char *name, struct span text)
{
	buffer_add_char(svg->out, '>');
	add_text(svg, text);
	buffer_add_string(svg->out, "</");
	buffer_add_string(svg->out, name);
	buffer_add_char(svg->out, '>');
}

static void add_text_element(struct svg *svg, const char *name, struct span text)
{
	start_tag(svg, name);
	end_with_text(svg, name, text);
}

static void paint_rect(struct painter *painter, const struct paint_rect *rect)
{
	struct svg *svg = (struct svg *)painter;
	start_tag(svg, "rect");
	add_length(svg, "x", rect->x);
	add_length(svg, "y", rect->y);
	add_length(svg, "width", rect->width);
	add_length(svg, "height", rect->height);
	if (rect->radius > 0)
		add_length(svg, "rx", rect->radius);
	add_color(svg, "fill", rect->fill);
	if (rect->stroke != COLOR_NONE)
		add_color(svg, "stroke", rect->stroke);
	buffer_add_string(svg->out, "/>");
}

static void paint_text(struct painter *painter, const struct paint_text *style, const char *text)
{
	struct svg *svg = (struct svg *)painter;
	start_tag(svg, "text");
	add_length(svg, "x", style->x);
	add_length(svg, "y", style->baseline);
	if (style->face != FACE_LABEL)
		add_length(svg, "font-size", style->size);
	if (style->face == FACE_CODE)
		add_attribute(svg, "font-family", CODE_FONTS);
	if (style->face == FACE_BOLD)
		add_attribute(svg, "font-weight", "600");
	if (style->fill != PAINT_LABEL_INK)
		add_color(svg, "fill", style->fill);
	if (style->ends_at_x)
		add_attribute(svg, "text-anchor", "end");
	end_with_text(svg, "text", span_of(text));
}

static void begin_frame(struct painter *painter, struct span name, struct span description)
{
	struct svg *svg = (struct svg *)painter;
	const struct frame_attributes *extra =
		name_attributes_find(svg->options->name_attributes, name);
	const char *tag = extra && extra->is_link ? "a" : "g";
	start_tag(svg, tag);
	svg->frame_tag = tag;
	for (size_t i = 0; extra && i < extra->list.count; i++)
		add_attribute(svg, extra->list.items[i].name, extra->list.items[i].value);
	enter(svg);
	add_text_element(svg, "title", extra && extra->title ? span_of(extra->title) : description);
}

static void take_over_output(struct svg *svg)
{
	task_finish(&svg->head->task);
	svg->head = NULL;
	output_write(svg->output, buffer_span(svg->out));
	svg->out = output_buffer(svg->output);
}

static void end_frame(struct painter *painter)
{
	struct svg *svg = (struct svg *)painter;
	leave(svg, svg->frame_tag);
	svg->frame_tag = NULL;
	if (!svg->head)
		output_drain(svg->output);
	else if (svg->out->len > MAX_WAITING_BYTES)
		take_over_output(svg);
}

static void write_background(struct svg *svg, struct gradient background)
{
	bool flat = background.top == background.bottom;
	if (!flat) {
		start_tag(svg, "linearGradient id=\"background\" x2=\"0\" y2=\"1\"");
		enter(svg);
		start_tag(svg, "stop offset=\"0\"");
		add_color(svg, "stop-color", background.top);
		buffer_add_string(svg->out, "/>");
		start_tag(svg, "stop offset=\"1\"");
		add_color(svg, "stop-color", background.bottom);
		buffer_add_string(svg->out, "/>");
		leave(svg, "linearGradient");
	}
	start_tag(svg, "rect width=\"100%\" height=\"100%\"");
	if (flat)
		add_color(svg, "fill", background.top);
	else
		add_attribute(svg, "fill", "url(#background)");
	buffer_add_string(svg->out, "/>");
}

static const char *label_fonts(const struct render_options *options)
{
	return options->font_type ? options->font_type : CODE_FONTS;
}

static void write_picture(struct svg *svg, const struct picture *picture)
{
	/* Not a <g>, whose content Chromium styles even while it is hidden. */
	start_tag(svg, "svg id=\"picture\"");
	add_attribute(svg, "font-family", PLAIN_FONTS);
	add_color(svg, "fill", PAINT_LABEL_INK);
	enter(svg);
	write_background(svg, picture->theme.background);
	picture_paint_heading(picture, &svg->painter);
	start_tag(svg, "g id=\"frames\" stroke-width=\"0.5\"");
	add_attribute(svg, "font-family", label_fonts(svg->options));
	add_length(svg, "font-size", svg->options->font_size);
	enter(svg);
	picture_paint_frames(picture, &svg->painter);
	leave(svg, "g");
	leave(svg, "svg");
}

/* In pieces, since XML parsers limit the size of a text node. */
static void write_json(struct svg *svg, const char *name, struct span json)
{
	while (json.len) {
		size_t len = span_take(json, 1u << 20).len;
		while (len < json.len && (json.ptr[len] & 0xc0) == 0x80)
			len--;
		add_text_element(svg, name, span_take(json, len));
		json = span_drop(json, len);
	}
}

static void write_verbatim(struct svg *svg, const char *name, struct span source)
{
	start_tag(svg, name);
	buffer_add_string(svg->out, "><![CDATA[\n");
	buffer_add(svg->out, source);
	buffer_printf(svg->out, "]]></%s>", name);
}

/* The profile is stored as it came: the viewer reverses for itself, and can then undo it. */
static void write_profile(struct svg *svg, const struct picture *picture,
			  struct embedded_names *names)
{
	struct tree upright = {0};
	if (picture->reversed)
		tree_init(&upright, picture->profile);
	buffer_add_char(svg->out, '\n');
	embedded_write(picture->reversed ? &upright : &picture->tree, svg->output, names);
	tree_release(&upright);
}

static void write_data(struct svg *svg, const struct picture *picture)
{
	start_tag(svg, "metadata");
	enter(svg);
	struct embedded_names names = {0};
	write_profile(svg, picture, &names);
	if (!svg->options->no_script) {
		struct buffer settings = {0};
		viewer_add_settings(&settings, picture, &names, label_fonts(svg->options));
		write_json(svg, "flamekit-settings", buffer_span(&settings));
		buffer_release(&settings);
		write_json(svg, "flamekit-source", picture->source_json);
		write_verbatim(svg, "flamekit-style", viewer_style());
	}
	free(names.items);
	leave(svg, "metadata");
}

static void write_head(void *context)
{
	struct head *head = context;
	struct svg *svg = &head->svg;
	const struct picture *picture = head->picture;
	const struct render_options *options = picture->options;
	buffer_printf(svg->out, "<?xml version=\"1.0\" encoding=\"%s\"?>",
		      svg->ascii ? options->encoding : "UTF-8");
	start_tag(svg, "svg xmlns=\"http://www.w3.org/2000/svg\"");
	add_attribute(svg, EMBEDDED_MARK, self_version());
	buffer_printf(svg->out, " width=\"%.0f\" height=\"%.0f\" viewBox=\"0 0 %.0f %.0f\"",
		      picture->width, picture->height, picture->width, picture->height);
	enter(svg);
	add_text_element(svg, "title", span_of(picture->heading.title));
	if (options->notes)
		add_text_element(svg, "desc", span_of(options->notes));
	write_data(svg, picture);
	/* The script precedes the picture, so that it can hide that before it is laid out. */
	if (!options->no_script)
		write_verbatim(svg, "script", viewer_script());
}

void svg_write(const struct picture *picture, struct output *output)
{
	struct svg svg = {
		.painter = {paint_rect, paint_text, begin_frame, end_frame},
		.options = picture->options,
		.output = output,
		.out = output_buffer(output),
		.ascii = !is_utf8(picture->options->encoding),
	};
	struct head head = {svg, picture};
	task_start(&head.task, write_head, &head);

	struct buffer waiting = {0};
	svg.head = &head;
	svg.out = &waiting;
	svg.depth = 1;
	write_picture(&svg, picture);
	leave(&svg, "svg");
	buffer_add_char(svg.out, '\n');
	if (svg.head)
		take_over_output(&svg);
	buffer_release(&waiting);
}
