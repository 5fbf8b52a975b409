/* A flame graph. Ours holds its whole profile. Those of Inferno and flamegraph.pl hold only what
 * was drawn, a box for each frame:
 *
 *	<g><title>main (1,234 samples, 56.70%)</title><rect x="10.0" y="37" width="669.1"/></g>
 */
#include "collapse/export/embedded.h"
#include "collapse/formats/format.h"
#include "collapse/formats/svg_boxes.h"
#include "collapse/text/xml.h"
#include "core/base/bounds.h"

struct svg {
	struct reader *reader;
	unsigned depth;
	bool ours;
	struct buffer embedded;

	ARRAY(struct svg_box) boxes;
	size_t root; /* SIZE_MAX until it is seen */
	bool differential;

	/* The group that is being read. */
	struct svg_box box;
	struct buffer title;
	bool has_rect;
};

/* What a title says: "NAME (TOTAL UNIT, SHARE)". */
struct title {
	struct span name, unit, share;
	struct weight total;
};

static bool parse_total(struct span text, struct weight *total)
{
	char digits[64];
	size_t len = 0;
	if (text.len > sizeof digits)
		return false;
	for (size_t i = 0; i < text.len; i++)
		if (text.ptr[i] != ',')
			digits[len++] = text.ptr[i];
	return weight_parse((struct span){digits, len}, total) == WEIGHT_VALID;
}

static bool parse_title(struct span text, struct title *title)
{
	text = span_trim_end(text);
	size_t comma = span_find_last_char(text, ',');
	if (!span_eat_end(&text, "%)") || comma == SPAN_NONE)
		return false;
	title->share = span_trim(span_drop(text, comma + 1));
	text = span_take(text, comma);
	for (size_t at = text.len; at--;) {
		struct span rest = span_drop(text, at);
		if (!span_eat(&rest, " ("))
			continue;
		struct span number = span_take(rest, span_find_char(span_take(rest, 64), ' '));
		if (parse_total(number, &title->total)) {
			title->name = span_take(text, at);
			title->unit = span_trim(span_drop(rest, number.len));
			return true;
		}
	}
	return false;
}

static void set_unit(struct profile *profile, struct span noun)
{
	if (span_is(noun, "bytes")) {
		profile->unit = UNIT_BYTES;
	} else if (span_is(noun, "ns") || span_is(noun, "nanoseconds")) {
		profile->unit = UNIT_NANOSECONDS;
	} else if (noun.len && !span_is(noun, "samples")) {
		profile->unit = UNIT_EVENTS;
		profile->event = profile_keep(profile, noun);
	}
}

static bool finish_group(struct xml *xml, struct svg *svg)
{
	struct title title;
	bool complete = svg->has_rect && svg->title.len;
	struct span text = buffer_span(&svg->title);
	svg->has_rect = false;
	svg->title.len = 0;
	if (!complete)
		return true;
	if (!parse_title(text, &title))
		return xml_fail(xml, "the frame \"%.*s\" does not give its count",
				SPAN_ARG(span_take(text, 80)));
	/* A function named "all" has "100.00%". */
	if (span_is(title.share, "100") && span_starts(title.name, "all")) {
		svg->root = svg->boxes.count;
		set_unit(svg->reader->profile, title.unit);
	}
	svg->differential |= span_contains(title.share, ";");
	svg->box.name = reader_label(svg->reader, title.name);
	svg->box.total = title.total;
	ARRAY_PUSH(&svg->boxes, svg->box);
	return true;
}

static bool parse_length(const char **attributes, const char *name, double *length)
{
	struct span text = span_of(xml_attribute(attributes, name));
	struct weight value;
	span_eat_end(&text, "%");
	if (weight_parse(text, &value) != WEIGHT_VALID)
		return false;
	*length = weight_to_double(value);
	return true;
}

/* Inferno's fg:x and fg:w are exact. */
static bool parse_rect(const char **attributes, struct svg_box *box)
{
	bool exact = xml_attribute(attributes, "fg:x");
	return parse_length(attributes, exact ? "fg:x" : "x", &box->x) &&
	       parse_length(attributes, exact ? "fg:w" : "width", &box->width) &&
	       parse_length(attributes, "y", &box->y);
}

static bool is_group(const char *element)
{
	return strcmp(element, "g") == 0 || strcmp(element, "a") == 0;
}

static bool on_start(struct xml *xml, const char *element, const char **attributes, void *context)
{
	struct svg *svg = context;
	(void)xml;
	if (!svg->depth++)
		svg->ours = xml_attribute(attributes, EMBEDDED_MARK);
	if (strcmp(element, "g") == 0 || (is_group(element) && !svg->title.len)) {
		svg->has_rect = false;
		svg->title.len = 0;
	} else if (!svg->ours && strcmp(element, "rect") == 0) {
		svg->has_rect = parse_rect(attributes, &svg->box);
	}
	return true;
}

static bool on_end(struct xml *xml, const char *element, struct span text, void *context)
{
	struct svg *svg = context;
	svg->depth--;
	if (strcmp(element, EMBEDDED_ELEMENT) == 0) {
		if (svg->embedded.len + text.len > MAX_DOCUMENT_BYTES)
			return xml_fail(xml, "the stored profile is over the limit of %u MiB",
					MAX_DOCUMENT_BYTES >> 20);
		buffer_add(&svg->embedded, text);
	} else if (!svg->ours && strcmp(element, "title") == 0) {
		svg->title.len = 0;
		buffer_add(&svg->title, text);
	} else if (is_group(element)) {
		return finish_group(xml, svg);
	}
	return true;
}

static bool fold(struct svg *svg, struct error *err)
{
	struct reader *reader = svg->reader;
	struct error cause;
	if (svg->embedded.len)
		return embedded_read(buffer_span(&svg->embedded), reader->profile, &cause) ||
		       reader_fail(reader, err, 0, "%s", cause.message);
	if (svg->ours)
		return reader_fail(reader, err, 0, "the profile was removed from this flame graph");
	if (!svg->boxes.count)
		return true;
	if (svg->root == SIZE_MAX)
		return reader_fail(reader, err, 0, "the flame graph has no frame named \"all\"");
	if (!svg_boxes_fold(reader->profile, svg->boxes.items, svg->boxes.count, svg->root))
		return reader_fail(reader, err, 0,
				   "a frame rests on no other; was the picture edited?");
	profile_note(reader->profile,
		     "this SVG holds only the frames that were wide enough to draw; "
		     "the weight of the others stays with their callers");
	if (svg->differential)
		profile_note(reader->profile,
			     "of a differential flame graph drawn by another tool, "
			     "only the profile that set the widths is read");
	return true;
}

static bool read_svg(struct reader *reader, struct error *err)
{
	static const struct xml_handlers handlers = {on_start, on_end};
	struct svg svg = {.reader = reader, .root = SIZE_MAX};
	bool ok = xml_read(reader, &handlers, &svg, err) && fold(&svg, err);
	buffer_release(&svg.embedded);
	buffer_release(&svg.title);
	free(svg.boxes.items);
	return ok;
}

static enum format_match detect(struct span head)
{
	return xml_has_root(head, "svg") ? MATCH_SURE : MATCH_NO;
}

const struct format format_svg = {
	.name = "svg",
	.summary = "a flame graph drawn by flamegraph, Inferno or flamegraph.pl",
	.example = "stackcollapse-svg flamegraph.svg",
	.detect = detect,
	.read = read_svg,
	.empty_hint = "The picture is not a flame graph.",
};
