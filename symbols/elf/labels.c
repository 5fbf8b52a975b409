#include "symbols/elf/labels.h"

#include "core/base/intmap.h"

#define X86_CALL 0xe8
#define X86_CALL_BYTES 5
#define AARCH64_CALL 0x25 /* in the upper six bits */

static void find_calls(const struct elf_image *image, uint64_t start, uint64_t end,
		       struct intmap *called)
{
	struct span code = span_take(elf_image_at(image, start), end - start);
	bool is_arm = image->machine == EM_AARCH64;
	size_t size = is_arm ? 4 : X86_CALL_BYTES;
	for (size_t at = 0; at + size <= code.len; at += is_arm ? size : 1) {
		uint32_t word;
		memcpy(&word, code.ptr + at + size - sizeof word, sizeof word);
		if (is_arm && word >> 26 == AARCH64_CALL)
			intmap_put(called, start + at + (int32_t)(word << 6) / 16, 1);
		else if (!is_arm && (uint8_t)code.ptr[at] == X86_CALL)
			intmap_put(called, start + at + size + (int32_t)word, 1);
	}
}

static const struct symbol *symbol_at(const struct symbol_table *table, size_t index)
{
	return &table->symbols.items[table->ranges.items[index].value];
}

/* A local label can be called only from its own file, so from the run of symbols without sizes
 * that it lies in. */
void labels_merge(struct symbol_table *table, const struct elf_image *image)
{
	struct range *ranges = table->ranges.items;
	size_t count = table->ranges.count, kept = 0;
	for (size_t first = 0, after; first < count; first = after) {
		after = first + 1;
		while (after < count && symbol_at(table, first)->open_ended &&
		       symbol_at(table, after)->open_ended &&
		       ranges[after].start == ranges[after - 1].end)
			after++;
		struct intmap called = {0};
		if (after > first + 1)
			find_calls(image, ranges[first].start, ranges[after - 1].end, &called);
		for (size_t i = first; i < after; i++) {
			if (i > first && symbol_at(table, i)->may_be_label &&
			    intmap_get(&called, ranges[i].start) == INTMAP_NONE)
				ranges[kept - 1].end = ranges[i].end;
			else
				ranges[kept++] = ranges[i];
		}
		intmap_release(&called);
	}
	table->ranges.count = kept;
	if (kept < count)
		range_index_sort(&table->ranges);
}
