/* The layout is that of pcHeader and _func in the sources of Go's runtime. */
#include "symbols/elf/go_table.h"

#define MAGIC_1_16 0xfffffffa
#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define HEADER_BYTES 8
/* A function's record has its start, and then these at multiples of four bytes. */
#define FIELD_NAME 0
#define FIELD_FRAME_SIZES 3

/* 0 past the end. */
static uint64_t number_at(struct span bytes, uint64_t offset, unsigned size)
{
	uint64_t value = 0;
	if (offset < bytes.len && size <= bytes.len - offset)
		memcpy(&value, bytes.ptr + offset, size);
	return value;
}

struct go_table go_table_of(const struct elf_image *image)
{
	const struct elf_section *section = elf_image_section(image, ".gopclntab");
	if (!section)
		section = elf_image_section(image, ".data.rel.ro.gopclntab");
	struct span bytes = section ? section->stored : SPAN("");
	uint64_t magic = number_at(bytes, 0, 4);
	unsigned word = (unsigned)number_at(bytes, 7, 1);
	if ((magic != MAGIC_1_16 && magic != MAGIC_1_18 && magic != MAGIC_1_20) ||
	    (word != 4 && word != 8))
		return (struct go_table){0};

	uint64_t words[8];
	for (size_t i = 0; i < COUNT_OF(words); i++)
		words[i] = number_at(bytes, HEADER_BYTES + i * word, word);
	/* Since 1.18 the start of the code follows the counts, and addresses are relative to it. */
	bool is_relative = magic != MAGIC_1_16;
	const uint64_t *offsets = &words[2 + is_relative];
	struct go_table go = {
		.names = span_drop(bytes, offsets[0]),
		.values = span_drop(bytes, offsets[3]),
		.functions = span_drop(bytes, offsets[4]),
		.text_vaddr = is_relative ? words[2] : 0,
		.field_size = is_relative ? 4 : word,
		.instruction_size = (unsigned)number_at(bytes, 6, 1),
	};
	/* It is left out where the loader fills it in, and by the newest versions. */
	const struct elf_section *text = elf_image_section(image, ".text");
	if (is_relative && !go.text_vaddr && text)
		go.text_vaddr = text->vaddr;
	if (words[0] < go.functions.len / (2 * (size_t)go.field_size))
		go.function_count = words[0];
	return go;
}

/* The index has a pair for each function, its start and its record, and then the end of the code.
 */
static uint64_t start_of(const struct go_table *go, size_t index)
{
	return go->text_vaddr +
	       number_at(go->functions, 2 * index * go->field_size, go->field_size);
}

static uint64_t field_of(const struct go_table *go, size_t index, size_t field)
{
	uint64_t record =
		number_at(go->functions, (2 * index + 1) * go->field_size, go->field_size);
	return number_at(go->functions, record + go->field_size + 4 * field, 4);
}

bool go_table_add_symbols(const struct go_table *go, struct symbol_table *table)
{
	size_t count_before = table->symbols.count;
	for (size_t i = 0; i < go->function_count; i++) {
		const char *name = elf_string(go->names, field_of(go, i, FIELD_NAME));
		if (name && *name && start_of(go, i) < start_of(go, i + 1))
			symbol_table_add(table, start_of(go, i), start_of(go, i + 1),
					 (struct symbol){name});
	}
	return table->symbols.count > count_before;
}

static uint32_t next_number(struct span *rest)
{
	uint32_t value = 0;
	for (unsigned shift = 0; rest->len && shift < 32; shift += 7) {
		uint8_t byte = (uint8_t)rest->ptr[0];
		*rest = span_drop(*rest, 1);
		value |= (uint32_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			break;
	}
	return value;
}

/* The sizes are pairs: a change of the value, with its sign in the lowest bit, and the number of
 * instructions for which it holds. The value starts as -1. */
bool go_table_frame_size(const struct go_table *go, uint64_t elf_vaddr, uint32_t *size)
{
	size_t at = 0;
	for (size_t count = go->function_count; count > 1; count -= count / 2)
		at += start_of(go, at + count / 2) <= elf_vaddr ? count / 2 : 0;
	if (!go->function_count || elf_vaddr < start_of(go, at) ||
	    elf_vaddr >= start_of(go, at + 1))
		return false;
	uint64_t offset = field_of(go, at, FIELD_FRAME_SIZES), end = start_of(go, at);
	struct span rest = offset ? span_drop(go->values, offset) : SPAN("");
	*size = UINT32_MAX;
	for (uint32_t change; end <= elf_vaddr && (change = next_number(&rest));) {
		*size += change & 1 ? ~(change >> 1) : change >> 1;
		end += (uint64_t)next_number(&rest) * go->instruction_size;
	}
	return end > elf_vaddr && *size <= INT32_MAX / 2;
}
