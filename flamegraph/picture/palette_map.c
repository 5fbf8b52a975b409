#include "flamegraph/picture/palette_map.h"

#include "core/base/memory.h"
#include "core/base/names.h"
#include "core/io/lines.h"
#include "core/io/output.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

struct palette_map {
	struct names *names;
	ARRAY(color) colors; /* by name_id */
};

struct entry {
	struct span name;
	color color;
};

/* A name may hold "->" too, so the colour follows the last one. */
static bool add_line(struct palette_map *map, struct span line)
{
	size_t arrow = span_find_last_char(line, '>');
	color value;
	if (arrow == SPAN_NONE || !color_parse(span_trim(span_drop(line, arrow + 1)), &value))
		return false;
	struct span name = span_take(line, arrow);
	if (!span_eat_end(&name, "-"))
		return false;
	palette_map_settle(map, name, value);
	return true;
}

static bool read_file(struct palette_map *map, const char *path, struct error *err)
{
	struct lines lines = {.input = input_open(path, err)};
	if (!lines.input)
		return false;
	bool ok = true;
	for (struct span line; ok && lines_next(&lines, &line);)
		if (span_trim(line).len && !add_line(map, line))
			ok = error_set(err, "%s:%" PRIu64 ": expected NAME->rgb(R,G,B)", path,
				       lines.number);
	ok = lines_finish(&lines, err) && ok;
	input_close(lines.input);
	return ok;
}

struct palette_map *palette_map_load(const char *path, struct error *err)
{
	struct palette_map *map = mem_zalloc(1, sizeof *map);
	map->names = names_new();
	if ((access(path, F_OK) != 0 && errno == ENOENT) || read_file(map, path, err))
		return map;
	palette_map_free(map);
	return NULL;
}

void palette_map_free(struct palette_map *map)
{
	if (!map)
		return;
	names_free(map->names);
	free(map->colors.items);
	free(map);
}

color palette_map_settle(struct palette_map *map, struct span name, color proposed)
{
	name_id id = names_intern(map->names, name);
	if (id >= map->colors.count) {
		ARRAY_PUSH(&map->colors, proposed);
		return proposed;
	}
	return map->colors.items[id];
}

static int compare_entries(const void *a, const void *b)
{
	return span_compare(((const struct entry *)a)->name, ((const struct entry *)b)->name);
}

bool palette_map_save(const struct palette_map *map, const char *path, struct error *err)
{
	struct output *output = output_open(path, 0, err);
	if (!output)
		return false;
	size_t count = map->colors.count;
	struct entry *entries = mem_alloc(count, sizeof *entries);
	for (name_id id = 0; id < count; id++)
		entries[id] = (struct entry){names_text(map->names, id), map->colors.items[id]};
	mem_sort(entries, count, sizeof *entries, compare_entries);

	for (size_t i = 0; i < count; i++) {
		struct buffer *out = output_buffer(output);
		buffer_add(out, entries[i].name);
		buffer_add_string(out, "->");
		color_add_rgb(out, entries[i].color);
		buffer_add_char(out, '\n');
		output_drain(output);
	}
	free(entries);
	return output_commit(output, err);
}
