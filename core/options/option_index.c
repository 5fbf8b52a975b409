#include "core/options/option_index.h"

#define LONGEST_COMPARED 40

static void add_group(struct option_index *index, const struct option_group *group)
{
	for (const struct option_spec *spec = group->options; spec && spec->name; spec++) {
		struct option_entry entry = {spec, group};
		for (struct span rest = span_of(spec->name);
		     rest.len && entry.name_count < OPTION_MAX_NAMES;) {
			struct span name = span_cut(&rest, '|');
			if (!option_index_find(index, name))
				entry.names[entry.name_count++] = name;
		}
		if (!option_index_find_letter(index, spec->letter))
			entry.letter = spec->letter;
		if (entry.name_count)
			ARRAY_PUSH(&index->entries, entry);
	}
}

void option_index_init(struct option_index *index, const struct program *program,
		       const struct option_group *standard)
{
	*index = (struct option_index){.program = program};
	for (const struct option_group *group = program->groups;
	     group && (group->title || group->options); group++)
		add_group(index, group);
	add_group(index, standard);
}

void option_index_release(struct option_index *index)
{
	free(index->entries.items);
}

const struct option_entry *option_index_find(const struct option_index *index, struct span name)
{
	for (size_t i = 0; i < index->entries.count; i++)
		for (size_t n = 0; n < index->entries.items[i].name_count; n++)
			if (span_equal(index->entries.items[i].names[n], name))
				return &index->entries.items[i];
	return NULL;
}

const struct option_entry *option_index_find_letter(const struct option_index *index, char letter)
{
	for (size_t i = 0; letter && i < index->entries.count; i++)
		if (index->entries.items[i].letter == letter)
			return &index->entries.items[i];
	return NULL;
}

static size_t smaller(size_t a, size_t b)
{
	return a < b ? a : b;
}

/* Insertions, deletions, changes and swaps of neighbours. */
static size_t edit_distance(struct span a, struct span b)
{
	size_t cost[LONGEST_COMPARED + 1][LONGEST_COMPARED + 1] = {{0}};
	a = span_take(a, LONGEST_COMPARED);
	b = span_take(b, LONGEST_COMPARED);
	for (size_t i = 0; i <= a.len; i++) {
		for (size_t j = 0; j <= b.len; j++) {
			if (!i || !j) {
				cost[i][j] = i + j;
				continue;
			}
			cost[i][j] = smaller(smaller(cost[i - 1][j], cost[i][j - 1]) + 1,
					     cost[i - 1][j - 1] + (a.ptr[i - 1] != b.ptr[j - 1]));
			if (i > 1 && j > 1 && a.ptr[i - 1] == b.ptr[j - 2] &&
			    a.ptr[i - 2] == b.ptr[j - 1])
				cost[i][j] = smaller(cost[i][j], cost[i - 2][j - 2] + 1);
		}
	}
	return cost[a.len][b.len];
}

struct span option_index_suggest(const struct option_index *index, struct span typed)
{
	struct span best = SPAN("");
	size_t best_distance = typed.len / 3 + 2;
	for (size_t i = 0; i < index->entries.count; i++) {
		for (size_t n = 0; n < index->entries.items[i].name_count; n++) {
			struct span name = index->entries.items[i].names[n];
			bool abbreviates =
				typed.len > 2 && span_equal(span_take(name, typed.len), typed);
			size_t distance =
				smaller(edit_distance(typed, name), abbreviates ? 2 : SIZE_MAX);
			if (distance < best_distance) {
				best = name;
				best_distance = distance;
			}
		}
	}
	return best;
}

void option_add_choices(struct buffer *out, const struct option_spec *spec)
{
	for (size_t i = 0; spec->choices[i]; i++)
		buffer_printf(out, "%s%s",
			      !i		     ? ""
			      : spec->choices[i + 1] ? ", "
						     : " or ",
			      spec->choices[i]);
}
