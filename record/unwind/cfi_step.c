/* Applies compiled rules, and evaluates the DWARF expressions that a few of them hold. */
#include "record/unwind/cfi.h"

#include "symbols/dwarf/debug_cursor.h"

#include <dwarf.h>

#define MAX_DEPTH 32
#define MAX_OPERATIONS 256 /* expressions can loop */
#define BIT(number) (UINT64_C(1) << (number))

struct machine {
	const struct cfi_memory *memory;
	const struct registers *registers;
	uint64_t stack[MAX_DEPTH];
	size_t depth;
	enum cfi_outcome outcome;
};

static void fail(struct machine *machine, enum cfi_outcome outcome)
{
	if (machine->outcome == CFI_OK)
		machine->outcome = outcome;
}

static void push(struct machine *machine, uint64_t value)
{
	if (machine->depth < MAX_DEPTH)
		machine->stack[machine->depth++] = value;
	else
		fail(machine, CFI_BAD_RULE);
}

static uint64_t peek(struct machine *machine, uint64_t below_top)
{
	if (below_top < machine->depth)
		return machine->stack[machine->depth - 1 - below_top];
	fail(machine, CFI_BAD_RULE);
	return 0;
}

static uint64_t pop(struct machine *machine)
{
	uint64_t value = peek(machine, 0);
	machine->depth -= machine->depth > 0;
	return value;
}

static void push_register(struct machine *machine, uint64_t number, uint64_t offset)
{
	if (number < ARCH_MAX_REGISTERS && registers_has(machine->registers, number))
		push(machine, machine->registers->value[number] + offset);
	else
		fail(machine, CFI_NO_REGISTER);
}

static void dereference(struct machine *machine, uint64_t size)
{
	uint64_t word = 0;
	if (!cfi_read(machine->memory, pop(machine), &word))
		fail(machine, CFI_NO_MEMORY);
	push(machine, size < sizeof word ? word & (BIT(size * 8) - 1) : word);
}

static uint64_t combine(struct machine *machine, unsigned atom, uint64_t a, uint64_t b)
{
	int64_t signed_a = (int64_t)a, signed_b = (int64_t)b;
	/* clang-format off */
	switch (atom) {
	case DW_OP_plus: return a + b;
	case DW_OP_minus: return a - b;
	case DW_OP_mul: return a * b;
	case DW_OP_and: return a & b;
	case DW_OP_or: return a | b;
	case DW_OP_xor: return a ^ b;
	case DW_OP_shl: return b < 64 ? a << b : 0;
	case DW_OP_shr: return b < 64 ? a >> b : 0;
	case DW_OP_shra: return signed_a >> (b < 64 ? b : 63);
	case DW_OP_eq: return a == b;
	case DW_OP_ne: return a != b;
	case DW_OP_lt: return signed_a < signed_b;
	case DW_OP_le: return signed_a <= signed_b;
	case DW_OP_gt: return signed_a > signed_b;
	case DW_OP_ge: return signed_a >= signed_b;
	}
	/* clang-format on */
	if (atom == DW_OP_mod && b)
		return a % b;
	if (atom == DW_OP_div && b)
		return signed_b == -1 ? -a : (uint64_t)(signed_a / signed_b);
	fail(machine, CFI_BAD_RULE);
	return 0;
}

/* They come in pairs, unsigned then signed: of 1, 2, 4 and 8 bytes, and then of any length. */
static uint64_t read_constant(struct cursor *code, unsigned atom)
{
	bool is_signed = (atom - DW_OP_const1u) % 2;
	if (atom >= DW_OP_constu)
		return cursor_leb128(code, is_signed);
	static const uint64_t signs[] = {0x80, 0x8000, 0x80000000, 0};
	unsigned pair = (atom - DW_OP_const1u) / 2;
	uint64_t value = cursor_number(code, (size_t)1 << pair), sign = is_signed ? signs[pair] : 0;
	return (value ^ sign) - sign;
}

static void execute(struct machine *machine, unsigned atom, struct cursor *code)
{
	uint64_t a, b, c;
	switch (atom) {
	case DW_OP_lit0 ... DW_OP_lit31:
		push(machine, atom - DW_OP_lit0);
		break;
	case DW_OP_const1u ... DW_OP_consts:
		push(machine, read_constant(code, atom));
		break;
	case DW_OP_breg0 ... DW_OP_breg31:
	case DW_OP_bregx:
		a = atom == DW_OP_bregx ? cursor_uleb(code) : atom - DW_OP_breg0;
		push_register(machine, a, cursor_leb128(code, true));
		break;
	case DW_OP_deref:
	case DW_OP_deref_size:
		dereference(machine, atom == DW_OP_deref ? sizeof a : cursor_byte(code));
		break;
	case DW_OP_dup:
	case DW_OP_over:
	case DW_OP_pick:
		push(machine,
		     peek(machine, atom == DW_OP_pick ? cursor_byte(code) : atom == DW_OP_over));
		break;
	case DW_OP_drop:
		pop(machine);
		break;
	case DW_OP_swap:
	case DW_OP_rot:
		a = pop(machine);
		b = pop(machine);
		c = atom == DW_OP_rot ? pop(machine) : 0;
		push(machine, a);
		if (atom == DW_OP_rot)
			push(machine, c);
		push(machine, b);
		break;
	case DW_OP_plus_uconst:
		push(machine, pop(machine) + cursor_uleb(code));
		break;
	case DW_OP_not:
		push(machine, ~pop(machine));
		break;
	case DW_OP_neg:
	case DW_OP_abs:
		a = pop(machine);
		push(machine, atom == DW_OP_neg || (int64_t)a < 0 ? -a : a);
		break;
	case DW_OP_nop:
		break;
	default:
		b = pop(machine);
		a = pop(machine);
		push(machine, combine(machine, atom, a, b));
	}
}

static struct span bytes_of(struct cfi_expression expression)
{
	return (struct span){(const char *)expression.bytes, expression.count};
}

/* The expression for a register starts with the CFA on the stack; that for the CFA has no `cfa`. */
static enum cfi_outcome evaluate(struct cfi_expression expression, const struct cfi_memory *memory,
				 const struct registers *registers, const uint64_t *cfa,
				 uint64_t *value)
{
	struct machine machine = {memory, registers};
	struct cursor code = cursor_at(bytes_of(expression), 0);
	if (cfa)
		push(&machine, *cfa);
	for (size_t done = 0; cursor_left(&code) && done < MAX_OPERATIONS; done++) {
		unsigned atom = cursor_byte(&code);
		if (atom != DW_OP_skip && atom != DW_OP_bra) {
			execute(&machine, atom, &code);
			continue;
		}
		int64_t distance = (int16_t)cursor_number(&code, 2);
		if (!code.failed && (atom == DW_OP_skip || pop(&machine)))
			code = cursor_at(bytes_of(expression),
					 code.at - expression.bytes + distance);
	}
	if (code.failed || cursor_left(&code))
		fail(&machine, CFI_BAD_RULE);
	*value = pop(&machine);
	return machine.outcome;
}

bool cfi_cfa_is_stored(const struct cfi_rule *rule, unsigned number, int32_t *offset)
{
	if (!rule->cfa_expression.count)
		return false;
	struct cursor code = cursor_at(bytes_of(rule->cfa_expression), 0);
	bool from_register = cursor_byte(&code) == DW_OP_breg0 + number;
	*offset = (int32_t)cursor_leb128(&code, true);
	return from_register && cursor_byte(&code) == DW_OP_deref && !cursor_left(&code);
}

static enum cfi_outcome copy_register(const struct registers *registers, unsigned number,
				      uint64_t *value)
{
	if (!registers_has(registers, number))
		return CFI_NO_REGISTER;
	*value = registers->value[number];
	return CFI_OK;
}

static inline enum cfi_outcome recover(const struct arch *arch, const struct cfi_saved *saved,
				       const struct cfi_memory *memory,
				       const struct registers *registers, uint64_t cfa,
				       uint64_t *value)
{
	uint64_t slot = cfa + saved->offset;
	if (saved->location == CFI_IN_REGISTER)
		return copy_register(registers, saved->offset, value);
	if (saved->location == CFI_IS_OFFSET) {
		*value = slot;
		return CFI_OK;
	}
	if (saved->location != CFI_AT_OFFSET) {
		enum cfi_outcome outcome =
			evaluate(saved->expression, memory, registers, &cfa, &slot);
		*value = slot;
		if (outcome != CFI_OK || saved->location == CFI_IS_EXPRESSION)
			return outcome;
	}
	/* In an epilogue the tables still name the slots of registers that have been popped. */
	if (slot < registers->value[arch->sp] && saved->number != arch->pc)
		return copy_register(registers, saved->number, value);
	return cfi_read(memory, slot, value) ? CFI_OK : CFI_NO_MEMORY;
}

enum cfi_outcome cfi_step(const struct arch *arch, const struct cfi_rule *rule,
			  const struct cfi_memory *memory, struct registers *registers)
{
	uint64_t cfa = 0, values[ARCH_MAX_REGISTERS];
	enum cfi_outcome outcome =
		rule->cfa_expression.count
			? evaluate(rule->cfa_expression, memory, registers, NULL, &cfa)
			: copy_register(registers, rule->cfa_register, &cfa);
	if (outcome != CFI_OK)
		return outcome;
	cfa += rule->cfa_offset;

	/* Without a rule of its own, the return address is still in its register. */
	uint64_t kept = arch->callee_saved | (BIT(rule->return_register) & ~BIT(arch->pc));
	uint64_t known = registers->known & kept;
	size_t count = rule->saved_count;
	for (size_t i = 0; i < count; i++) {
		const struct cfi_saved *saved = &rule->saved[i];
		values[i] = 0;
		outcome = recover(arch, saved, memory, registers, cfa, &values[i]);
		if (outcome == CFI_OK)
			known |= BIT(saved->number);
		else if (saved->number == rule->return_register || saved->number == arch->sp)
			return outcome;
		else
			known &= ~BIT(saved->number);
	}
	if (!(known & BIT(rule->return_register)))
		return CFI_NO_REGISTER;

	registers->value[arch->sp] = cfa;
	for (size_t i = 0; i < count; i++)
		registers->value[rule->saved[i].number] = values[i];
	registers->value[arch->pc] = registers->value[rule->return_register] & arch->address_mask;
	if (!rule->is_signal_frame)
		known &= ~BIT(rule->return_register);
	registers->known = known | BIT(arch->pc) | BIT(arch->sp);
	return CFI_OK;
}
