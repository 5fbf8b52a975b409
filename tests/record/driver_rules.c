/* Compares our unwind rules with libdw's, at addresses all over each named file. Prints how many
 * rules were compared and how many of them had expressions, or else the first address that differs.
 */
#include "record/unwind/cfi.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_ADDRESSES 200000

static bool same_register(const struct arch *arch, Dwarf_Frame *frame, const struct cfi_rule *rule,
			  unsigned number)
{
	Dwarf_Op simple[3], *theirs;
	size_t count;
	const struct cfi_saved *ours = NULL;
	for (size_t i = 0; i < rule->saved_count; i++)
		ours = rule->saved[i].number == number ? &rule->saved[i] : ours;
	if (dwarf_frame_register(frame, number, simple, &theirs, &count) != 0)
		return false;
	/* libdw takes most registers that no instruction names for undefined. */
	if (!count)
		return !ours && (number != rule->return_register || number != arch->link ||
				 rule->is_root == (theirs != NULL));
	bool is_value = theirs[count - 1].atom == DW_OP_stack_value;
	if (!ours)
		return number == arch->sp && is_value;
	if (theirs != simple)
		return ours->location == (is_value ? CFI_IS_EXPRESSION : CFI_AT_EXPRESSION);
	if (theirs->atom == DW_OP_regx)
		return ours->location == CFI_IN_REGISTER && ours->offset == (int64_t)theirs->number;
	return ours->location == (is_value ? CFI_IS_OFFSET : CFI_AT_OFFSET) &&
	       ours->offset == (count - is_value > 1 ? (int64_t)theirs[1].number : 0);
}

static bool same_rule(const struct arch *arch, Dwarf_Frame *frame, const struct cfi_rule *rule)
{
	Dwarf_Op *cfa;
	size_t count;
	bool is_signal_frame;
	if (dwarf_frame_info(frame, NULL, NULL, &is_signal_frame) != rule->return_register ||
	    is_signal_frame != rule->is_signal_frame)
		return false;
	if (dwarf_frame_cfa(frame, &cfa, &count) != 0 || !count)
		return false;
	if (rule->cfa_expression.count ? cfa->atom != rule->cfa_expression.bytes[0]
				       : cfa->number != rule->cfa_register ||
						 (int64_t)cfa->number2 != rule->cfa_offset)
		return false;
	for (unsigned number = 0; number <= arch->pc; number++)
		if (!same_register(arch, frame, rule, number))
			return false;
	return true;
}

static bool compare(Elf *elf)
{
	const struct arch *arch =
		elf64_getehdr(elf)->e_machine == EM_AARCH64 ? &arch_aarch64 : &arch_x86_64;
	struct span file;
	file.ptr = elf_rawfile(elf, &file.len);
	struct cfi_table *table = cfi_table_of_file(arch, file);
	Dwarf_CFI *reference = dwarf_getcfi_elf(elf);
	size_t rule_count = 0, expression_count = 0;
	bool same = true;
	uint64_t first = elf64_getehdr(elf)->e_type == ET_EXEC ? 0x400000 : 0;
	for (uint64_t vaddr = first; same && vaddr < first + file.len;
	     vaddr += file.len / MAX_ADDRESSES + 1) {
		struct cfi_rule rule;
		Dwarf_Frame *frame = NULL;
		bool we_have = cfi_compile(table, vaddr, &rule);
		bool they_have = dwarf_cfi_addrframe(reference, vaddr, &frame) == 0;
		same = we_have == they_have && (!we_have || same_rule(arch, frame, &rule));
		if (!same)
			printf("%" PRIx64 " differs\n", vaddr);
		rule_count += we_have;
		expression_count += we_have && rule.cfa_expression.count;
		free(frame);
	}
	printf("%zu %zu\n", rule_count, expression_count);
	dwarf_cfi_end(reference);
	cfi_table_free(table);
	return same;
}

int main(int argc, char **argv)
{
	bool same = true;
	elf_version(EV_CURRENT);
	for (int i = 1; i < argc; i++) {
		int fd = open(argv[i], O_RDONLY | O_CLOEXEC);
		Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
		same &= elf64_getehdr(elf) && compare(elf);
		elf_end(elf);
		close(fd);
	}
	return !same;
}
