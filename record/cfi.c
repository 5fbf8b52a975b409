#include "record/cfi.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdlib.h>

#define SECTION_NAMES "\0.debug_frame"

struct cfi_table {
	const struct arch *arch;
	Elf *elf;
	Dwarf_CFI *cfi;
	/* For .debug_frame. */
	struct wrapper *wrapper;
	Dwarf *dwarf;
};

/* Given a real debug file, libdw unpacks all of its sections and fails on zstd. So it is given an
 * ELF file of our making that has only the one. */
struct wrapper {
	Elf64_Ehdr header;
	Elf64_Shdr sections[3];
	char names[(sizeof SECTION_NAMES + 7) / 8 * 8];
	char content[];
};

static struct wrapper *wrap(const struct arch *arch, struct span section)
{
	struct wrapper *wrapper = calloc(1, sizeof *wrapper + section.len);
	if (!wrapper)
		return NULL;
	wrapper->header = (Elf64_Ehdr){
		.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			    EV_CURRENT},
		.e_type = ET_DYN,
		.e_machine = arch->elf_machine,
		.e_version = EV_CURRENT,
		.e_shoff = offsetof(struct wrapper, sections),
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = 3,
		.e_shstrndx = 1,
	};
	wrapper->sections[1] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
					    .sh_offset = offsetof(struct wrapper, names),
					    .sh_size = sizeof SECTION_NAMES};
	wrapper->sections[2] = (Elf64_Shdr){.sh_name = 1,
					    .sh_type = SHT_PROGBITS,
					    .sh_offset = offsetof(struct wrapper, content),
					    .sh_size = section.len};
	memcpy(wrapper->names, SECTION_NAMES, sizeof SECTION_NAMES);
	memcpy(wrapper->content, section.ptr, section.len);
	return wrapper;
}

static struct cfi_table *usable(struct cfi_table *table)
{
	if (table->cfi)
		return table;
	cfi_table_free(table);
	return NULL;
}

static struct cfi_table *table_new(const struct arch *arch, struct span bytes)
{
	struct cfi_table *table = bytes.len ? calloc(1, sizeof *table) : NULL;
	if (table)
		table->arch = arch;
	return table;
}

struct cfi_table *cfi_table_of_file(const struct arch *arch, struct span file)
{
	struct cfi_table *table = table_new(arch, file);
	if (!table)
		return NULL;
	table->elf = elf_memory((char *)file.ptr, file.len);
	table->cfi = table->elf ? dwarf_getcfi_elf(table->elf) : NULL;
	return usable(table);
}

struct cfi_table *cfi_table_of_debug_frame(const struct arch *arch, struct span section)
{
	struct cfi_table *table = table_new(arch, section);
	if (!table)
		return NULL;
	if ((table->wrapper = wrap(arch, section)))
		table->elf =
			elf_memory((char *)table->wrapper, sizeof *table->wrapper + section.len);
	table->dwarf = table->elf ? dwarf_begin_elf(table->elf, DWARF_C_READ, NULL) : NULL;
	table->cfi = table->dwarf ? dwarf_getcfi(table->dwarf) : NULL;
	return usable(table);
}

void cfi_table_free(struct cfi_table *table)
{
	if (!table)
		return;
	if (table->dwarf)
		dwarf_end(table->dwarf);
	else if (table->cfi)
		dwarf_cfi_end(table->cfi);
	elf_end(table->elf);
	free(table->wrapper);
	free(table);
}

static bool to_offset(Dwarf_Word number, int32_t *offset)
{
	*offset = (int32_t)number;
	return *offset == (int64_t)number;
}

static bool compile_cfa(const struct arch *arch, Dwarf_Frame *frame, struct cfi_rule *rule)
{
	Dwarf_Op *operations;
	size_t count;
	if (dwarf_frame_cfa(frame, &operations, &count) != 0 || !count)
		return false;
	/* This one lives in the frame; real expressions live in the table. */
	if (count == 1 && operations->atom == DW_OP_bregx) {
		rule->cfa_register = operations->number;
		return operations->number <= arch->pc &&
		       to_offset(operations->number2, &rule->cfa_offset);
	}
	rule->cfa_expression = (struct cfi_expression){operations, count};
	return true;
}

/* libdw spells the simple rules as operations too, in `simple`. */
static bool compile_saved(const Dwarf_Op *operations, size_t count, const Dwarf_Op *simple,
			  struct cfi_saved *saved)
{
	bool is_value = operations[count - 1].atom == DW_OP_stack_value;
	if (operations != simple) {
		saved->location = is_value ? CFI_IS_EXPRESSION : CFI_AT_EXPRESSION;
		saved->expression = (struct cfi_expression){operations, count - is_value};
		return true;
	}
	if (operations->atom == DW_OP_regx) {
		saved->location = CFI_IN_REGISTER;
		saved->offset = (int32_t)operations->number;
		return operations->number < ARCH_MAX_REGISTERS;
	}
	saved->location = is_value ? CFI_IS_OFFSET : CFI_AT_OFFSET;
	return count - is_value < 2 || to_offset(operations[1].number, &saved->offset);
}

static bool compile_frame(const struct arch *arch, Dwarf_Frame *frame, struct cfi_rule *rule)
{
	memset(rule, 0, offsetof(struct cfi_rule, saved));
	Dwarf_Addr start;
	int return_register = dwarf_frame_info(frame, &start, NULL, &rule->is_signal_frame);
	if (return_register < 0 || return_register > arch->pc || !compile_cfa(arch, frame, rule))
		return false;
	rule->start_vaddr = start;
	rule->return_register = return_register;

	for (int number = 0; number <= arch->pc; number++) {
		Dwarf_Op simple[3], *operations;
		size_t count;
		if (dwarf_frame_register(frame, number, simple, &operations, &count) != 0)
			return false;
		/* "Undefined" cannot be told from "not mentioned", and libdw's defaults leave out
		 * rbx. So it counts only for the return address, and cfi_step() goes by the ABI. */
		if (!count) {
			rule->is_root |= number == return_register && operations;
			continue;
		}
		struct cfi_saved saved = {.number = number};
		if (!compile_saved(operations, count, simple, &saved))
			return false;
		if (number != arch->sp || saved.location != CFI_IS_OFFSET || saved.offset)
			rule->saved[rule->saved_count++] = saved;
	}
	return true;
}

bool cfi_compile(struct cfi_table *table, uint64_t elf_vaddr, struct cfi_rule *rule)
{
	Dwarf_Frame *frame;
	if (!table || dwarf_cfi_addrframe(table->cfi, elf_vaddr, &frame) != 0)
		return false;
	bool compiled = compile_frame(table->arch, frame, rule);
	free(frame);
	return compiled;
}
