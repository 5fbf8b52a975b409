#include "flamegraph/report/source_file.h"

#include "core/io/lines.h"

#include <sys/stat.h>

#define TAB_COLUMNS 4
#define LARGEST_SOURCE_BYTES (256u << 20)

static void add_line(struct source_file *file, struct span line)
{
	size_t start = file->text.len;
	for (line = span_trim_end(line); line.len;) {
		size_t tab = span_find_char(line, '\t');
		buffer_add(&file->text, span_cut(&line, '\t'));
		if (tab != SPAN_NONE)
			buffer_printf(&file->text, "%*s",
				      (int)(TAB_COLUMNS - (file->text.len - start) % TAB_COLUMNS),
				      "");
	}
	ARRAY_PUSH(&file->ends, file->text.len);
}

/* Takes `path`. Debug info can name anything, so only a regular file is opened. */
static bool try_path(struct source_file *file, char *path)
{
	struct stat status;
	struct error ignored;
	struct lines lines = {0};
	if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || !status.st_size ||
	    !(lines.input = input_open(path, &ignored))) {
		free(path);
		return false;
	}
	for (struct span line;
	     file->text.len + file->ends.count < LARGEST_SOURCE_BYTES && lines_next(&lines, &line);)
		add_line(file, line);
	lines_finish(&lines, &ignored);
	input_close(lines.input);
	file->path = path;
	file->modified = status.st_mtime;
	file->line_count = file->ends.count;
	return true;
}

void source_file_init(struct source_file *file, const char *path, const struct string_list *folders)
{
	*file = (struct source_file){0};
	for (struct span tail = span_of(path); tail.len; span_cut(&tail, '/'))
		for (size_t i = 0; tail.ptr[0] != '/' && i < folders->count; i++)
			if (try_path(file, mem_format("%s/%s", folders->items[i], tail.ptr)))
				return;
	if (path && strcmp(path, "-") != 0)
		try_path(file, mem_strdup(path));
}

void source_file_release(struct source_file *file)
{
	free(file->path);
	free(file->ends.items);
	buffer_release(&file->text);
}

struct span source_file_line(const struct source_file *file, uint64_t number)
{
	if (!number || number > file->line_count)
		return SPAN("");
	return span_drop(span_take(buffer_span(&file->text), file->ends.items[number - 1]),
			 number > 1 ? file->ends.items[number - 2] : 0);
}

bool source_file_is_newer(const struct source_file *file, const char *binary)
{
	struct stat status;
	return binary && stat(binary, &status) == 0 && file->modified > status.st_mtime;
}
