#include "record/unwind/x86_way_out.h"

#include "core/base/memory.h"
#include "record/unwind/x86_decode.h"

#define WORD 8
#define MAX_INSTRUCTIONS 8192
#define MAX_PATHS 256
#define MAX_FRAME_BYTES (8 << 20)

/* As instructions number them. */
enum {
	RSP = 4,
	RBP = 5,
	REGISTER_COUNT = 16
};

static const uint8_t dwarf_numbers[REGISTER_COUNT] = {0, 2, 1,	3,  7,	6,  4,	5,
						      8, 9, 10, 11, 12, 13, 14, 15};

/* A value, as a distance from what rsp or rbp was at the start. */
struct position {
	enum {
		LOST,
		FROM_SP,
		FROM_FP
	} base;
	int64_t offset;
};

struct path {
	uint64_t elf_vaddr;
	struct position sp, fp;
	uint16_t pushed, popped;       /* a bit for each register */
	int32_t slots[REGISTER_COUNT]; /* of those popped, from the base of `sp` */
};

struct search {
	struct module *module;
	struct path paths[MAX_PATHS]; /* those to follow, and so also the places that were seen */
	size_t count;
};

static void branch(struct search *search, struct path path, int64_t distance)
{
	path.elf_vaddr += (uint64_t)distance;
	for (size_t i = 0; i < search->count; i++)
		if (search->paths[i].elf_vaddr == path.elf_vaddr)
			return;
	if (search->count < MAX_PATHS)
		search->paths[search->count++] = path;
}

static void set_sp(struct path *path, struct position from, int64_t distance)
{
	if (from.base != path->sp.base)
		path->popped = 0;
	path->sp = (struct position){from.base, from.offset + distance};
	if (llabs(path->sp.offset) > MAX_FRAME_BYTES)
		path->sp = (struct position){LOST};
}

/* What is pushed on the way is still in its register. */
static void pop(struct path *path, unsigned number)
{
	uint16_t bit = (uint16_t)(1 << number);
	path->popped = path->pushed & bit ? path->popped & ~bit : path->popped | bit;
	path->slots[number] = (int32_t)path->sp.offset;
	set_sp(path, path->sp, WORD);
	if (number == RBP)
		path->fp.base = LOST;
}

/* Of the instructions that have ModRM, compilers use only these on rsp and rbp. */
static void follow_arithmetic(struct path *path, const struct x86_instruction *it)
{
	static const struct position lost = {LOST};
	bool has_immediate = it->opcode == 0x81 || it->opcode == 0x83;
	bool writes_rm = has_immediate
				 ? it->reg % 8 != 7
				 : it->opcode == 0x89 || it->opcode == 0x01 || it->opcode == 0x29;
	unsigned to = writes_rm ? it->rm : it->reg, from = writes_rm ? it->reg : it->rm;
	if (writes_rm ? it->is_memory : it->opcode != 0x8b && it->opcode != 0x8d)
		return;
	struct position value = lost;
	int64_t distance = it->displacement;
	if (has_immediate && (it->reg % 8 == 0 || it->reg % 8 == 5)) {
		from = to;
		distance = it->reg % 8 ? -it->immediate : it->immediate;
	} else if (it->opcode != 0x89 && it->opcode != 0x8d &&
		   (it->opcode != 0x8b || it->is_memory)) {
		from = X86_NO_BASE;
	}
	if (it->is_wide && (from == RSP || from == RBP))
		value = from == RSP ? path->sp : path->fp;
	if (to == RSP)
		set_sp(path, value, distance);
	else if (to == RBP)
		path->fp = (struct position){value.base, value.offset + distance};
}

static void follow_stack(struct path *path, const struct x86_instruction *it)
{
	unsigned opcode = it->opcode;
	if (opcode >> 3 == 0x50 >> 3) {
		path->pushed |= (uint16_t)(1 << it->in_opcode & ~path->popped);
		set_sp(path, path->sp, -WORD);
	} else if (opcode >> 3 == 0x58 >> 3) {
		pop(path, it->in_opcode);
	} else if (opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
		   (opcode == 0xff && it->reg % 8 == 6)) {
		set_sp(path, path->sp, -WORD);
	} else if (opcode == 0x8f || opcode == 0x9d) {
		set_sp(path, path->sp, WORD);
	} else if (opcode == 0xc9) {
		set_sp(path, path->fp, 0);
		pop(path, RBP);
	} else if (it->has_modrm) {
		follow_arithmetic(path, it);
	}
}

static bool starts_function(struct module *module, uint64_t elf_vaddr)
{
	uint64_t start;
	return module_symbol_at(module, elf_vaddr - 1, &start) &&
	       (!module_symbol_at(module, elf_vaddr, &start) || start == elf_vaddr);
}

/* True at a `ret`. The other arm of each branch is kept for later. */
static bool follow(struct search *search, struct path *path, unsigned *budget)
{
	for (struct x86_instruction it;
	     *budget && x86_decode(module_code(search->module, path->elf_vaddr), &it); --*budget) {
		unsigned opcode = it.opcode, group = opcode == 0xff ? it.reg % 8 : 0;
		path->elf_vaddr += it.length;
		if (opcode == 0xc3)
			return path->sp.base != LOST;
		if (opcode >> 4 == 7 || opcode >> 4 == (X86_TWO_BYTES + 0x80) >> 4 ||
		    opcode == 0xe9 || opcode == 0xeb)
			branch(search, *path, it.immediate);
		/* A jump, int3, hlt or ud2; or a call that is the last of its function. */
		if (opcode == 0xe9 || opcode == 0xeb || group == 4 || opcode == 0xcc ||
		    opcode == 0xf4 || opcode == X86_TWO_BYTES + 0x0b ||
		    ((opcode == 0xe8 || group == 2) &&
		     starts_function(search->module, path->elf_vaddr)))
			return false;
		follow_stack(path, &it);
	}
	return false;
}

static bool make_rule(const struct path *path, struct cfi_rule *rule)
{
	const struct arch *arch = &arch_x86_64;
	int32_t cfa = (int32_t)path->sp.offset + WORD;
	if (cfa < WORD)
		return false;
	*rule = (struct cfi_rule){.cfa_register = path->sp.base == FROM_SP ? arch->sp : arch->fp,
				  .cfa_offset = cfa,
				  .return_register = arch->pc};
	for (unsigned i = 0; i < REGISTER_COUNT; i++)
		if (path->popped >> i & arch->callee_saved >> dwarf_numbers[i] & 1)
			rule->saved[rule->saved_count++] = (struct cfi_saved){
				dwarf_numbers[i], CFI_AT_OFFSET, path->slots[i] - cfa};
	rule->saved[rule->saved_count++] = (struct cfi_saved){arch->pc, CFI_AT_OFFSET, -WORD};
	return true;
}

bool x86_way_out(struct module *module, uint64_t elf_vaddr, struct cfi_rule *rule)
{
	struct search *search = mem_alloc(1, sizeof *search);
	search->module = module;
	search->paths[0] = (struct path){elf_vaddr, {FROM_SP}, {FROM_FP}};
	search->count = 1;
	unsigned budget = MAX_INSTRUCTIONS;
	bool found = false;
	for (size_t i = 0; !found && i < search->count; i++) {
		struct path path = search->paths[i];
		found = follow(search, &path, &budget) && make_rule(&path, rule);
	}
	free(search);
	return found;
}
