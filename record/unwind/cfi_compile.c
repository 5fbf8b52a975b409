/* Runs a function's call frame instructions up to an address.
 *
 * dwarf_cfi_addrframe() does the same, and a test compares the two. But it allocates for as many
 * registers as an instruction names, which in a damaged file is gigabytes for each look-up. */
#include "record/unwind/cfi_entry.h"

#include <dwarf.h>

#define MAX_REMEMBERED 8
#define OPERAND_BITS 0x3f
enum column_state {
	UNCHANGED,
	UNDEFINED,
	SAVED
};

struct column {
	enum column_state state;
	struct cfi_saved saved;
};

struct row {
	struct cfi_expression cfa_expression;
	uint64_t cfa_register, cfa_offset;
	/* The last takes the rules of all the registers that we do not follow. */
	struct column columns[ARCH_MAX_REGISTERS + 1];
};

struct program {
	const struct cfi_entry *entry;
	struct cursor code;
	uint64_t row_vaddr, wanted_vaddr;
	struct row row, initial, remembered[MAX_REMEMBERED];
	size_t remembered_count;
};

static size_t column_index(uint64_t number)
{
	return number < ARCH_MAX_REGISTERS ? number : ARCH_MAX_REGISTERS;
}

static struct column *next_column(struct program *program)
{
	return &program->row.columns[column_index(cursor_uleb(&program->code))];
}

static uint64_t next_offset(struct program *program, bool is_signed)
{
	return cursor_leb128(&program->code, is_signed) * program->entry->data_factor;
}

static struct cfi_expression next_expression(struct program *program)
{
	uint64_t size = cursor_uleb(&program->code);
	struct cfi_expression expression = {program->code.at, size};
	if (!size)
		cursor_fail(&program->code);
	cursor_skip(&program->code, size);
	return expression;
}

static bool fits(uint64_t offset)
{
	return (int32_t)offset == (int64_t)offset;
}

static void save(struct program *program, struct column *column, enum cfi_location location,
		 uint64_t offset)
{
	*column = (struct column){SAVED, {.location = location, .offset = (int32_t)offset}};
	if (!fits(offset))
		cursor_fail(&program->code);
}

static void restore(struct program *program, uint64_t number)
{
	program->row.columns[column_index(number)] = program->initial.columns[column_index(number)];
}

/* Ends the program if the next row starts beyond the address. */
static void advance(struct program *program, uint64_t steps)
{
	uint64_t distance = steps * program->entry->code_factor;
	if (distance > program->wanted_vaddr - program->row_vaddr)
		program->code.at = program->code.end;
	else
		program->row_vaddr += distance;
}

static bool run_cfa_instruction(struct program *program, unsigned opcode)
{
	struct row *row = &program->row;
	switch (opcode) {
	case DW_CFA_def_cfa:
	case DW_CFA_def_cfa_sf:
	case DW_CFA_def_cfa_register:
		row->cfa_register = cursor_uleb(&program->code);
		row->cfa_expression = (struct cfi_expression){0};
		break;
	case DW_CFA_def_cfa_expression:
		row->cfa_expression = next_expression(program);
		break;
	case DW_CFA_def_cfa_offset:
	case DW_CFA_def_cfa_offset_sf:
		break;
	default:
		return false;
	}
	if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_offset)
		row->cfa_offset = cursor_uleb(&program->code);
	if (opcode == DW_CFA_def_cfa_sf || opcode == DW_CFA_def_cfa_offset_sf)
		row->cfa_offset = next_offset(program, true);
	return true;
}

static bool run_register_instruction(struct program *program, unsigned opcode)
{
	struct column *column;
	switch (opcode) {
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		column = next_column(program);
		save(program, column, CFI_AT_OFFSET,
		     next_offset(program, opcode == DW_CFA_offset_extended_sf));
		break;
	case DW_CFA_GNU_negative_offset_extended:
		column = next_column(program);
		save(program, column, CFI_AT_OFFSET, -next_offset(program, false));
		break;
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		column = next_column(program);
		save(program, column, CFI_IS_OFFSET,
		     next_offset(program, opcode == DW_CFA_val_offset_sf));
		break;
	case DW_CFA_register:
		column = next_column(program);
		save(program, column, CFI_IN_REGISTER, column_index(cursor_uleb(&program->code)));
		break;
	case DW_CFA_expression:
	case DW_CFA_val_expression:
		column = next_column(program);
		save(program, column,
		     opcode == DW_CFA_expression ? CFI_AT_EXPRESSION : CFI_IS_EXPRESSION, 0);
		column->saved.expression = next_expression(program);
		break;
	case DW_CFA_undefined:
	case DW_CFA_same_value:
		next_column(program)->state = opcode == DW_CFA_undefined ? UNDEFINED : UNCHANGED;
		break;
	case DW_CFA_restore_extended:
		restore(program, cursor_uleb(&program->code));
		break;
	default:
		return false;
	}
	return true;
}

static bool run_other_instruction(struct program *program, unsigned opcode)
{
	switch (opcode) {
	case DW_CFA_advance_loc1:
	case DW_CFA_advance_loc2:
	case DW_CFA_advance_loc4:
		advance(program,
			cursor_number(&program->code, (size_t)1 << (opcode - DW_CFA_advance_loc1)));
		return true;
	case DW_CFA_remember_state:
		if (program->remembered_count == MAX_REMEMBERED)
			return false;
		program->remembered[program->remembered_count++] = program->row;
		return true;
	case DW_CFA_restore_state:
		if (!program->remembered_count)
			return false;
		program->row = program->remembered[--program->remembered_count];
		return true;
	case DW_CFA_GNU_args_size:
		cursor_uleb(&program->code);
		return true;
	}
	/* On aarch64 the second says that the return address is signed; we always clear that. */
	return opcode == DW_CFA_nop || opcode == DW_CFA_GNU_window_save;
}

static bool run(struct program *program, struct cursor code)
{
	for (program->code = code; cursor_left(&program->code);) {
		unsigned opcode = cursor_byte(&program->code), operand = opcode & OPERAND_BITS;
		if (opcode - operand == DW_CFA_advance_loc)
			advance(program, operand);
		else if (opcode - operand == DW_CFA_offset)
			save(program, &program->row.columns[column_index(operand)], CFI_AT_OFFSET,
			     next_offset(program, false));
		else if (opcode - operand == DW_CFA_restore)
			restore(program, operand);
		else if (!run_cfa_instruction(program, opcode) &&
			 !run_register_instruction(program, opcode) &&
			 !run_other_instruction(program, opcode))
			return false;
	}
	return !program->code.failed;
}

static bool flatten(const struct program *program, struct cfi_rule *rule)
{
	const struct cfi_entry *entry = program->entry;
	const struct row *row = &program->row;
	unsigned last = entry->arch->pc;
	if (entry->return_register > last || !fits(row->cfa_offset) ||
	    (!row->cfa_expression.count && row->cfa_register > last))
		return false;
	rule->start_vaddr = program->row_vaddr;
	rule->cfa_expression = row->cfa_expression;
	rule->cfa_offset = row->cfa_expression.count ? 0 : (int32_t)row->cfa_offset;
	rule->cfa_register = row->cfa_register;
	rule->return_register = entry->return_register;
	rule->is_root = row->columns[entry->return_register].state == UNDEFINED;
	rule->is_signal_frame = entry->is_signal_frame;
	rule->saved_count = 0;
	for (unsigned number = 0; number <= last; number++) {
		if (row->columns[number].state != SAVED)
			continue;
		rule->saved[rule->saved_count] = row->columns[number].saved;
		rule->saved[rule->saved_count++].number = number;
	}
	return true;
}

bool cfi_compile(const struct cfi_table *table, uint64_t elf_vaddr, struct cfi_rule *rule)
{
	struct cfi_entry entry;
	if (!table || !cfi_table_find(table, elf_vaddr, &entry))
		return false;
	struct program program;
	program.entry = &entry;
	program.row_vaddr = entry.start_vaddr;
	program.wanted_vaddr = elf_vaddr;
	program.row = program.initial = (struct row){.cfa_register = UINT64_MAX};
	program.remembered_count = 0;
	if (!run(&program, entry.common))
		return false;
	program.initial = program.row;
	return run(&program, entry.own) && flatten(&program, rule);
}
