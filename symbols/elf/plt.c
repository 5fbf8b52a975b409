/* Linkers disagree on the order and the layout of stubs, so each is decoded to find the slot of the
 * global offset table that it jumps through. That slot's relocation has the name. */
#include "symbols/elf/plt.h"

#include "core/base/buffer.h"
#include "core/base/intmap.h"
#include "core/base/portable.h"

#define STUB_SIZE 16
#define SHORT_STUB_SIZE 8

struct slots {
	struct intmap by_vaddr;
	ARRAY(const char *) names;
};

static bool holds_stubs(const struct elf_section *section)
{
	struct span name = span_of(section->name);
	return section->flags & SHF_EXECINSTR &&
	       (span_starts(name, ".plt") || span_is(name, ".iplt"));
}

const struct elf_section *plt_section_at(const struct elf_image *image, uint64_t vaddr)
{
	for (size_t i = 0; i < image->sections.count; i++) {
		const struct elf_section *section = &image->sections.items[i];
		if (vaddr - section->vaddr < section->size && holds_stubs(section))
			return section;
	}
	return NULL;
}

static const char *target_name(const struct symbol_table *table, const struct elf_symbols *symbols,
			       const Elf64_Rela *relocation)
{
	Elf64_Sym symbol;
	const struct range *resolver;
	switch (ELF64_R_TYPE(relocation->r_info)) {
	case R_X86_64_JUMP_SLOT:
	case R_X86_64_GLOB_DAT:
	case R_AARCH64_JUMP_SLOT:
	case R_AARCH64_GLOB_DAT:
		if (!elf_symbols_get(symbols, ELF64_R_SYM(relocation->r_info), &symbol))
			return NULL;
		return elf_string(symbols->strings, symbol.st_name);
	case R_X86_64_IRELATIVE:
	case R_AARCH64_IRELATIVE:
		resolver = range_index_find(&table->ranges, relocation->r_addend);
		return resolver ? symbol_table_name(table, resolver) : NULL;
	}
	return NULL;
}

static void read_slots(struct slots *slots, const struct symbol_table *table,
		       struct elf_image *image)
{
	struct elf_symbols symbols = elf_symbols_of(image, SHT_DYNSYM);
	for (size_t i = 0; i < image->sections.count; i++) {
		const struct elf_section *section = &image->sections.items[i];
		if (section->type != SHT_RELA || !(section->flags & SHF_ALLOC))
			continue;
		Elf64_Rela entry;
		for (size_t at = 0; section->stored.len - at >= sizeof entry; at += sizeof entry) {
			memcpy(&entry, section->stored.ptr + at, sizeof entry);
			const char *name = target_name(table, &symbols, &entry);
			if (!name || !*name)
				continue;
			intmap_put(&slots->by_vaddr, entry.r_offset, slots->names.count);
			ARRAY_PUSH(&slots->names, name);
		}
	}
}

/* `jmp *disp32(%rip)` */
static uint64_t x86_64_slot(struct span code, uint64_t vaddr)
{
	int32_t distance;
	if (code.len < 2 + sizeof distance || !span_starts(code, "\xff\x25"))
		return 0;
	memcpy(&distance, code.ptr + 2, sizeof distance);
	return vaddr + 2 + sizeof distance + distance;
}

/* `adrp x16, page; ldr x17, [x16, #offset]` */
static uint64_t aarch64_slot(struct span code, uint64_t vaddr)
{
	uint32_t pair[2];
	if (code.len < sizeof pair || vaddr % 4)
		return 0;
	memcpy(pair, code.ptr, sizeof pair);
	if ((pair[0] & 0x9f00001f) != 0x90000010 || (pair[1] & 0xffc003ff) != 0xf9400211)
		return 0;
	uint64_t pages = (pair[0] >> 5 & 0x7ffff) << 2 | (pair[0] >> 29 & 3);
	pages -= (pages & 0x100000) << 1;
	return ((vaddr >> 12) + pages) * 4096 + (pair[1] >> 10 & 0xfff) * 8;
}

static void add_stubs(struct symbol_table *table, const struct slots *slots,
		      const struct elf_section *section, unsigned machine)
{
	struct buffer name = {0};
	/* Without endbr64, stubs that need no lazy binding are a jump and a two-byte no-op. */
	bool is_short = span_starts(section->stored, "\xff\x25") &&
			span_starts(span_drop(section->stored, 6), "\x66\x90");
	size_t size = is_short ? SHORT_STUB_SIZE : STUB_SIZE;
	for (size_t at = 0; at < section->stored.len; at++) {
		struct span code = span_drop(section->stored, at);
		uint64_t vaddr = section->vaddr + at;
		uint64_t slot = (machine == EM_X86_64 ? x86_64_slot : aarch64_slot)(code, vaddr);
		uint32_t index = slot ? intmap_get(&slots->by_vaddr, slot) : INTMAP_NONE;
		if (index >= slots->names.count)
			continue;
		const char *target = slots->names.items[index];
		uint64_t start = machine == EM_X86_64 ? vaddr - at % size : vaddr;
		name.len = 0;
		buffer_add_bytes(&name, target, strcspn(target, "@"));
		buffer_add_string(&name, "@plt");
		symbol_table_add(
			table, start, start + size,
			(struct symbol){arena_copy(&table->arena, buffer_span(&name)).ptr});
	}
	buffer_release(&name);
}

void plt_add_symbols(struct symbol_table *table, struct elf_image *image)
{
	if (!image->is_64_bit || (image->machine != EM_X86_64 && image->machine != EM_AARCH64))
		return;
	struct slots slots = {0};
	read_slots(&slots, table, image);
	for (size_t i = 0; i < image->sections.count; i++)
		if (holds_stubs(&image->sections.items[i]))
			add_stubs(table, &slots, &image->sections.items[i], image->machine);
	intmap_release(&slots.by_vaddr);
	free(slots.names.items);
}
