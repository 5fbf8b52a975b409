#include "flamegraph/picture/name_attributes.h"

#include "core/base/arena.h"
#include "core/base/diag.h"
#include "core/base/names.h"
#include "core/io/lines.h"

#include <inttypes.h>
#include <strings.h>

struct name_attributes {
	struct names *names;
	ARRAY(struct frame_attributes) frames; /* by name_id */
	struct arena texts;
};

struct parser {
	struct name_attributes *table;
	struct frame_attributes *frame;
	struct lines lines;
};

static void leave_out(const struct parser *parser, struct span key, const char *reason)
{
	diag_warn("%s:%" PRIu64 ": left out '%.*s': %s", input_name(parser->lines.input),
		  parser->lines.number, SPAN_ARG(key), reason);
}

static bool is_plain_name(const char *name)
{
	for (const char *at = name; *at; at++)
		if (!char_is_letter(*at) && !char_is_digit(*at) && *at != '-' && *at != '_')
			return false;
	return char_is_letter(name[0]) && strncasecmp(name, "xml", 3) != 0;
}

/* Browsers skip blanks and control bytes within a scheme, so only listed ones can be trusted. */
static bool is_safe_link(const char *link)
{
	static const char *const schemes[] = {"http:", "https:", "file:", "mailto:", "vscode:"};
	if (link[strcspn(link, ":/?#")] != ':')
		return true;
	for (size_t i = 0; i < COUNT_OF(schemes); i++)
		if (strncasecmp(link, schemes[i], strlen(schemes[i])) == 0)
			return true;
	return false;
}

/* Many attributes are read as CSS, in which a backslash can spell any of these. */
static bool may_load_resource(const char *value)
{
	return strcasestr(value, "url(") || strcasestr(value, "image-set(") ||
	       strcasestr(value, "javascript:") || strchr(value, '\\');
}

/* NULL if the attribute is harmless. */
static const char *objection_to(struct attribute attribute)
{
	if (!is_plain_name(attribute.name))
		return "not a plain attribute name";
	if (strncasecmp(attribute.name, "on", 2) == 0)
		return "event handlers are not allowed";
	if (strcasecmp(attribute.name, "ping") == 0)
		return "it would contact a server";
	if (strcasecmp(attribute.name, "href") != 0)
		return may_load_resource(attribute.value) ? "its value could load a resource"
							  : NULL;
	if (!is_safe_link(attribute.value))
		return "a link is relative, or starts with http, https, file, mailto or vscode";
	return NULL;
}

static struct attribute *find_attribute(const struct frame_attributes *frame, const char *name)
{
	for (size_t i = 0; i < frame->list.count; i++)
		if (strcmp(frame->list.items[i].name, name) == 0)
			return &frame->list.items[i];
	return NULL;
}

static void set_attribute(struct parser *parser, struct span name, struct span value)
{
	struct arena *texts = &parser->table->texts;
	struct attribute attribute = {
		.name = span_is(name, "xlink:href") ? "href" : arena_copy(texts, name).ptr,
		.value = arena_copy(texts, value).ptr,
	};
	const char *objection = objection_to(attribute);
	if (objection) {
		leave_out(parser, name, objection);
		return;
	}
	struct attribute *earlier = find_attribute(parser->frame, attribute.name);
	if (earlier)
		*earlier = attribute;
	else
		ARRAY_PUSH(&parser->frame->list, attribute);
	parser->frame->is_link |= strcmp(attribute.name, "href") == 0;
}

/* The value of g_extra and a_extra: attributes as they stand in a tag. */
static void set_extra_attributes(struct parser *parser, struct span rest)
{
	while ((rest = span_trim(rest)).len) {
		struct span name = span_trim(span_cut(&rest, '='));
		rest = span_trim(rest);
		char end = ' ';
		if (span_starts(rest, "\"") || span_starts(rest, "'")) {
			end = rest.ptr[0];
			rest = span_drop(rest, 1);
		}
		set_attribute(parser, name, span_cut(&rest, end));
	}
}

static void read_pair(struct parser *parser, struct span value)
{
	struct span key = span_trim(span_cut(&value, '='));
	value = span_trim(value);
	if (value.len >= 2 && span_starts(value, "\"") && span_eat_end(&value, "\""))
		value = span_drop(value, 1);

	if (span_is(key, "title"))
		parser->frame->title = arena_copy(&parser->table->texts, value).ptr;
	else if (span_is(key, "g_extra") || span_is(key, "a_extra"))
		set_extra_attributes(parser, value);
	else if (span_is(key, "href") || span_is(key, "target") || span_is(key, "id") ||
		 span_is(key, "class"))
		set_attribute(parser, key, value);
	else if (key.len)
		leave_out(parser, key,
			  "the keys are title, href, target, id, class, g_extra, a_extra");
}

static void read_line(struct parser *parser, struct span line)
{
	struct name_attributes *table = parser->table;
	name_id name = names_intern(table->names, span_trim(span_cut(&line, '\t')));
	if (name == table->frames.count)
		ARRAY_PUSH(&table->frames, (struct frame_attributes){0});
	parser->frame = &table->frames.items[name];
	while (line.len)
		read_pair(parser, span_cut(&line, '\t'));
	/* Otherwise the page would open inside the <object> that holds the graph. */
	if (parser->frame->is_link && !find_attribute(parser->frame, "target"))
		set_attribute(parser, SPAN("target"), SPAN("_top"));
}

struct name_attributes *name_attributes_load(const char *path, struct error *err)
{
	struct input *input = input_open(path, err);
	if (!input)
		return NULL;
	struct name_attributes *table = mem_zalloc(1, sizeof *table);
	table->names = names_new();
	struct parser parser = {.table = table, .lines = {.input = input}};
	for (struct span line; lines_next(&parser.lines, &line);)
		read_line(&parser, line);
	bool ok = lines_finish(&parser.lines, err);
	input_close(input);
	if (ok)
		return table;
	name_attributes_free(table);
	return NULL;
}

void name_attributes_free(struct name_attributes *table)
{
	if (!table)
		return;
	for (size_t i = 0; i < table->frames.count; i++)
		free(table->frames.items[i].list.items);
	free(table->frames.items);
	names_free(table->names);
	arena_release(&table->texts);
	free(table);
}

const struct frame_attributes *name_attributes_find(const struct name_attributes *table,
						    struct span name)
{
	name_id id = table ? names_find(table->names, name) : NAME_NONE;
	return id == NAME_NONE ? NULL : &table->frames.items[id];
}
