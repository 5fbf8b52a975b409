/* The input is a .debug_frame section, whose rules are compiled and applied. */
#include "record/unwind/cfi.h"
#include "tests/fuzz/target.h"

#include <stdlib.h>

#define CODE_END 0x200
#define STACK_ADDR 0x7ff000000000

static void apply_rules(const struct arch *arch, struct span section)
{
	struct cfi_table *table = cfi_table_of_debug_frame(arch, section);
	struct cfi_memory memory = {STACK_ADDR, section};
	for (uint64_t vaddr = 0; vaddr < CODE_END; vaddr += 7) {
		struct cfi_rule rule;
		if (!cfi_compile(table, vaddr, &rule) || rule.is_root)
			continue;
		struct registers registers = {0};
		for (unsigned number = 0; number <= arch->pc; number++)
			registers_set(&registers, number, STACK_ADDR + number % 7 * 8);
		if (cfi_step(arch, &rule, &memory, &registers) == CFI_OK &&
		    !registers_has(&registers, arch->pc))
			abort();
	}
	cfi_table_free(table);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	apply_rules(&arch_x86_64, (struct span){(const char *)data, size});
	apply_rules(&arch_aarch64, (struct span){(const char *)data, size});
	return 0;
}
