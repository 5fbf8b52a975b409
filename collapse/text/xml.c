#include "collapse/text/xml.h"

#include "core/base/bounds.h"
#include "core/base/text.h"

#include <expat.h>

enum {
	PIECE_BYTES = 64 << 10,
	MAX_UTF8_BYTES = 4,
	PREAMBLE_BYTES = 16 << 10, /* how far we look for the first tag */
};

struct xml {
	XML_Parser parser;
	struct reader *reader;
	const struct xml_handlers *handlers;
	void *context;
	struct error *err;
	bool failed, root_closed;
	uint64_t parsed_bytes; /* before the current piece */
	unsigned depth;
	uint64_t preamble_lines;
	size_t unparsed_bytes; /* passed to expat since it last reported anything */
	struct buffer text;
	bool parsing; /* expat may be stopped only from within a handler */
	bool in_trailer;
};

bool xml_fail(struct xml *xml, const char *format, ...)
{
	struct buffer cause = {0};
	va_list arguments;
	va_start(arguments, format);
	buffer_vprintf(&cause, format, arguments);
	va_end(arguments);
	if (!xml->failed)
		reader_set_error(xml->reader, xml->err,
				 xml->preamble_lines + XML_GetCurrentLineNumber(xml->parser), "%s",
				 buffer_string(&cause));
	buffer_release(&cause);
	xml->failed = true;
	if (xml->parsing)
		XML_StopParser(xml->parser, XML_FALSE);
	return false;
}

const char *xml_attribute(const char **attributes, const char *name)
{
	for (; *attributes; attributes += 2)
		if (strcmp(attributes[0], name) == 0)
			return attributes[1];
	return NULL;
}

/* expat may call the handlers again after it was told to stop. */
static void on_start(void *data, const char *name, const char **attributes)
{
	struct xml *xml = data;
	xml->text.len = xml->unparsed_bytes = 0;
	if (++xml->depth > MAX_XML_DEPTH)
		xml_fail(xml, "elements nest deeper than the limit of %u", MAX_XML_DEPTH);
	if (!xml->failed)
		xml->handlers->on_start(xml, name, attributes, xml->context);
}

static void on_end(void *data, const char *name)
{
	struct xml *xml = data;
	if (!xml->failed)
		xml->handlers->on_end(xml, name, buffer_span(&xml->text), xml->context);
	xml->root_closed = --xml->depth == 0;
	xml->text.len = xml->unparsed_bytes = 0;
}

static void on_text(void *data, const char *text, int len)
{
	struct xml *xml = data;
	xml->unparsed_bytes = 0;
	if (xml->text.len > MAX_LINE_BYTES)
		xml_fail(xml, "an element's text is over the limit of %u MiB",
			 MAX_LINE_BYTES >> 20);
	else
		buffer_add_bytes(&xml->text, text, (size_t)len);
}

static void on_entity(void *data, const char *name, int is_parameter, const char *value, int len,
		      const char *base, const char *system_id, const char *public_id,
		      const char *notation)
{
	(void)is_parameter, (void)value, (void)len, (void)base;
	(void)system_id, (void)public_id, (void)notation;
	xml_fail(data, "the file declares the XML entity \"%.80s\"; entities are never expanded",
		 name);
}

/* Where the first line that starts with a tag is, or SPAN_NONE. */
static size_t find_first_tag(struct span head)
{
	for (struct span rest = span_take(head, PREAMBLE_BYTES); rest.len;) {
		struct span line = span_trim_start(span_cut(&rest, '\n'));
		if (span_starts(line, "<"))
			return (size_t)(line.ptr - head.ptr);
	}
	return SPAN_NONE;
}

bool xml_has_root(struct span head, const char *name)
{
	struct span rest = span_drop(head, find_first_tag(head));
	while (span_starts(rest, "<?") || span_starts(rest, "<!")) {
		if (span_starts(rest, "<!--"))
			rest = span_drop(rest, span_find(rest, "-->"));
		rest = span_drop(rest, 1);
		rest = span_drop(rest, span_find_char(rest, '<'));
	}
	return span_eat(&rest, "<") && span_eat(&rest, name) && rest.len &&
	       (char_is_space(rest.ptr[0]) || rest.ptr[0] == '>' || rest.ptr[0] == '/');
}

static void skip_preamble(struct xml *xml, struct span *text)
{
	size_t start = find_first_tag(*text);
	if (start == SPAN_NONE)
		return;
	for (struct span rest = span_take(*text, start); span_contains(rest, "\n");) {
		struct span line = span_trim(span_cut(&rest, '\n'));
		xml->preamble_lines++;
		if (line.len)
			reader_skip(xml->reader, xml->preamble_lines, line);
	}
	*text = span_drop(*text, start);
}

/* Moves `text` to `out`, except for a character that the next piece may complete. */
static void repair(struct buffer *out, struct span *text, bool last)
{
	while (text->len) {
		size_t plain = 0;
		while (plain < text->len &&
		       ((signed char)text->ptr[plain] >= ' ' || text->ptr[plain] == '\n'))
			plain++;
		buffer_add(out, span_take(*text, plain));
		*text = span_drop(*text, plain);
		if (!text->len || (!last && text->len < MAX_UTF8_BYTES))
			return;
		uint32_t c = text_next(text);
		bool forbidden = (c < ' ' && c != '\t' && c != '\r') || c == 0xfffe || c == 0xffff;
		text_add_code_point(out, forbidden ? TEXT_REPLACEMENT : c);
	}
}

static bool fill(struct xml *xml, struct buffer *raw, size_t size, bool *last)
{
	for (size_t got; raw->len < size && !*last; raw->len += got) {
		size_t room = size - raw->len;
		if (!input_read(xml->reader->input, buffer_reserve(raw, room), room, &got,
				xml->err))
			return false;
		*last = !got;
	}
	return true;
}

/* What follows the root element is the producer's messages, unless it holds more XML. */
static bool skip_messages(struct xml *xml, struct span text)
{
	return !span_contains(text, "<") ||
	       xml_fail(xml, "a second document follows; give each as a file of its own");
}

static bool skip_trailer(struct xml *xml, struct span piece)
{
	uint64_t at = (uint64_t)XML_GetCurrentByteIndex(xml->parser);
	struct span rest = span_drop(piece, at > xml->parsed_bytes ? at - xml->parsed_bytes : 0);
	xml->in_trailer = true;
	reader_skip(xml->reader, xml->preamble_lines + XML_GetCurrentLineNumber(xml->parser),
		    span_take(rest, span_find_char(rest, '\n')));
	return skip_messages(xml, rest);
}

static bool parse_piece(struct xml *xml, struct span piece, bool last)
{
	if (xml->in_trailer)
		return skip_messages(xml, piece);
	xml->unparsed_bytes += piece.len;
	if (xml->unparsed_bytes > MAX_LINE_BYTES)
		return xml_fail(xml, "a tag is over the limit of %u MiB", MAX_LINE_BYTES >> 20);
	xml->parsing = true;
	enum XML_Status status = XML_Parse(xml->parser, piece.ptr, (int)piece.len, last);
	xml->parsing = false;
	if (status == XML_STATUS_OK) {
		xml->parsed_bytes += piece.len;
		return !xml->failed;
	}
	if (xml->root_closed)
		return !xml->failed && skip_trailer(xml, piece);
	enum XML_Error code = XML_GetErrorCode(xml->parser);
	if (code == XML_ERROR_NO_ELEMENTS || code == XML_ERROR_UNCLOSED_TOKEN ||
	    code == XML_ERROR_UNCLOSED_CDATA_SECTION)
		return xml_fail(xml, "the XML ends too soon; was the file cut short?");
	return xml_fail(xml, "invalid XML: %s", XML_ErrorString(code));
}

bool xml_read(struct reader *reader, const struct xml_handlers *handlers, void *context,
	      struct error *err)
{
	/* The input is UTF-8 by now, whatever its declaration says. */
	struct xml xml = {XML_ParserCreate("UTF-8"), reader, handlers, context, err};
	if (!xml.parser)
		mem_exhausted();
	XML_SetUserData(xml.parser, &xml);
	XML_SetElementHandler(xml.parser, on_start, on_end);
	XML_SetCharacterDataHandler(xml.parser, on_text);
	XML_SetEntityDeclHandler(xml.parser, on_entity);

	struct buffer raw = {0}, piece = {0};
	bool ok = true;
	for (bool first = true, last = false; ok && !last; first = false) {
		/* expat scans an unfinished tag again with each piece, so pieces grow with it. */
		if (!(ok = fill(&xml, &raw, PIECE_BYTES + xml.unparsed_bytes / 2, &last)))
			break;
		struct span text = buffer_span(&raw);
		if (first)
			skip_preamble(&xml, &text);
		piece.len = 0;
		repair(&piece, &text, last);
		if (raw.data)
			memmove(raw.data, text.ptr, text.len);
		raw.len = text.len;
		ok = parse_piece(&xml, buffer_span(&piece), last);
	}
	XML_ParserFree(xml.parser);
	buffer_release(&xml.text);
	buffer_release(&raw);
	buffer_release(&piece);
	return ok;
}
