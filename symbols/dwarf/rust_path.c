#include "symbols/dwarf/rust_path.h"

#include "symbols/elf/file_map.h"
#include "symbols/search/trusted_open.h"

#include <unistd.h>

#define MAX_ITEMS 8
#define MAX_SOURCE_BYTES (16u << 20)

struct rust_source {
	struct file_map *map;
	ARRAY(struct span) lines;
};

/* The modules, types and functions around a line, innermost first. */
struct items {
	struct span names[MAX_ITEMS];
	size_t count;
};

static struct rust_source read_source(const struct search *search, const char *path)
{
	struct rust_source source = {0};
	struct stat status;
	int fd = span_ends(span_of(path), ".rs") ? trusted_open("", path, search->owner, &status)
						 : -1;
	if (fd < 0)
		return source;
	if (status.st_mtime <= search->binary_status.st_mtime && status.st_size <= MAX_SOURCE_BYTES)
		source.map = file_map_new(fd, status.st_size);
	close(fd);
	for (struct span rest = source.map ? file_map_bytes(source.map) : SPAN(""); rest.len;)
		ARRAY_PUSH(&source.lines, span_cut(&rest, '\n'));
	return source;
}

static struct span leading_identifier(struct span text)
{
	size_t len = 0;
	while (len < text.len && (char_is_letter(text.ptr[len]) || char_is_digit(text.ptr[len]) ||
				  text.ptr[len] == '_' || text.ptr[len] & 0x80))
		len++;
	return span_take(text, len);
}

/* From what follows `impl`: "<T> Trait for a::Type<T> {" gives "Type". */
static struct span type_of_impl(struct span text)
{
	size_t at = span_find(text, " for ");
	if (at != SPAN_NONE)
		text = span_drop(text, at + strlen(" for "));
	for (int depth = 0; text.len && (depth > 0 || text.ptr[0] == '<');
	     text = span_drop(text, 1))
		depth += span_eat(&text, "->") ? 0 : (text.ptr[0] == '<') - (text.ptr[0] == '>');
	text = span_trim_start(text);
	while (span_starts(span_drop(text, leading_identifier(text).len), "::"))
		text = span_drop(text, leading_identifier(text).len + strlen("::"));
	return leading_identifier(text);
}

/* The name of the item that a line opens; empty if it opens none. */
static struct span item_of_line(struct span line)
{
	while (line.len) {
		line = span_trim_start(line);
		if (span_is(leading_identifier(line), "impl"))
			return type_of_impl(span_drop(line, strlen("impl")));
		struct span word = span_cut_word(&line);
		if (span_is(word, "fn") || span_is(word, "mod") || span_is(word, "trait"))
			return leading_identifier(span_trim_start(line));
		if (!span_is(word, "pub") && !span_starts(word, "pub(") &&
		    !span_is(word, "async") && !span_is(word, "const") &&
		    !span_is(word, "unsafe") && !span_is(word, "extern") &&
		    !span_starts(word, "\"") && !span_starts(word, "#["))
			break;
	}
	return SPAN("");
}

/* Goes by indentation, as rustfmt and nearly everyone lays code out. */
static struct items items_around(const struct rust_source *source, uint32_t line_number)
{
	struct items items = {0};
	size_t limit = SIZE_MAX, at = line_number <= source->lines.count ? line_number : 0;
	while (at-- && limit && items.count < MAX_ITEMS) {
		struct span line = span_trim_start(source->lines.items[at]);
		size_t indent = source->lines.items[at].len - line.len;
		if (!line.len || indent >= limit || span_starts(line, "//"))
			continue;
		/* These go on from an earlier line of the same depth. */
		bool continues = strchr("){}>", line.ptr[0]) || span_starts(line, "where");
		limit = indent + continues;
		items.names[items.count] = item_of_line(line);
		items.count += items.names[items.count].len > 0;
	}
	return items;
}

static void add_part(struct buffer *path, struct span name)
{
	for (size_t i = 0; i < name.len; i++)
		buffer_add_char(path, name.ptr[i] == '-' ? '_' : name.ptr[i]);
	buffer_add_string(path, name.len ? "::" : "");
}

/* "serde-json-1.0.87" gives "serde-json". */
static struct span without_version(struct span folder)
{
	size_t dot = span_find_char(folder, '.');
	return dot == SPAN_NONE
		       ? folder
		       : span_take(folder, span_find_last_char(span_take(folder, dot), '-'));
}

static void add_modules(struct buffer *path, struct span unit_name, struct span file)
{
	size_t mark = span_find(unit_name, "/@/"), start = 0;
	if (mark != SPAN_NONE && mark <= file.len &&
	    span_equal(span_drop(file, file.len - mark), span_take(unit_name, mark))) {
		struct span crate = span_drop(unit_name, mark + strlen("/@/"));
		add_part(path, span_cut(&crate, '.'));
		return;
	}
	for (size_t at; (at = span_find(span_drop(file, start), "/src/")) != SPAN_NONE;)
		start += at + strlen("/src");
	struct span modules = span_base_name(file);
	if (start) {
		add_part(path,
			 without_version(span_base_name(span_take(file, start - strlen("/src")))));
		modules = span_drop(file, start + 1);
	}
	span_eat_end(&modules, ".rs");
	while (modules.len) {
		struct span name = span_cut(&modules, '/');
		if (modules.len ||
		    !(span_is(name, "mod") || span_is(name, "lib") || span_is(name, "main")))
			add_part(path, name);
	}
}

const char *rust_paths_infer(struct rust_paths *paths, const struct rust_function *function)
{
	if (!paths->files) {
		paths->files = names_new();
		paths->paths = names_new();
	}
	name_id id = names_intern(paths->files, span_of(function->file));
	if (id == paths->sources.count)
		ARRAY_PUSH(&paths->sources, read_source(paths->search, function->file));
	struct items items = items_around(&paths->sources.items[id], function->line);

	/* A named function must be the innermost item, or else the line lies in a macro. */
	struct span own = leading_identifier(span_of(function->name));
	size_t skipped = own.len ? 1 : 0;
	if (own.len && items.count && !span_equal(items.names[0], own))
		items.count = 0;

	struct buffer path = {0};
	add_modules(&path, span_of(function->unit_name), span_of(function->file));
	for (size_t i = items.count; i > skipped; i--)
		add_part(&path, items.names[i - 1]);
	buffer_add_string(&path, function->name);
	id = names_intern(paths->paths, buffer_span(&path));
	buffer_release(&path);
	return names_text(paths->paths, id).ptr;
}

void rust_paths_release(struct rust_paths *paths)
{
	for (size_t i = 0; i < paths->sources.count; i++) {
		file_map_free(paths->sources.items[i].map);
		free(paths->sources.items[i].lines.items);
	}
	free(paths->sources.items);
	names_free(paths->files);
	names_free(paths->paths);
}
