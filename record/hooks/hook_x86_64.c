#include "record/hooks/hook.h"
#include "record/hooks/x86_instruction.h"

#define JUMP_BYTES 5
#define ENDBR_BYTES 4
#define PAGE_BYTES 4096
#define MOVED_CODE_OFFSET 16

struct assembler {
	struct hook *hook;
	size_t at;
	bool failed;
};

static void emit(struct assembler *out, const void *bytes, size_t size)
{
	if (!(out->failed |= out->at + size > HOOK_CODE_BYTES))
		__builtin_memcpy(out->hook->code + out->at, bytes, size);
	out->at += size;
}

/* `rest` is how much of the instruction follows the distance. */
static void emit_distance(struct assembler *out, uint64_t target, size_t rest)
{
	int64_t distance = (int64_t)(target - (out->hook->self + out->at + sizeof(int32_t) + rest));
	out->failed |= distance != (int32_t)distance;
	emit(out, &(int32_t){(int32_t)distance}, sizeof(int32_t));
}

static void emit_with_target(struct assembler *out, const char *opcode, size_t size,
			     uint64_t target)
{
	emit(out, opcode, size);
	emit_distance(out, target, 0);
}

static void emit_moved(struct assembler *out, const struct x86_instruction *instruction,
		       const uint8_t *code, uint64_t addr)
{
	uint64_t target = addr + instruction->size + (uint64_t)(int64_t)instruction->distance;
	if (!instruction->distance_at) {
		emit(out, code, instruction->size);
	} else if (!instruction->is_direct) {
		size_t end = instruction->distance_at + sizeof(int32_t);
		emit(out, code, instruction->distance_at);
		emit_distance(out, target, instruction->size - end);
		emit(out, code + end, instruction->size - end);
	} else if (instruction->kind == X86_BRANCH) {
		const char opcode[] = {0x0f, (char)(0x80 | instruction->condition)};
		emit_with_target(out, opcode, sizeof opcode, target);
	} else {
		out->failed |= instruction->kind == X86_COUNTED_LOOP;
		emit_with_target(out, instruction->kind == X86_CALL ? "\xe8" : "\xe9", 1, target);
	}
}

/* Whether the function is all instructions, and none of them jumps to between these offsets. */
static bool never_jumps_between(const uint8_t *code, size_t size, int64_t start, int64_t end)
{
	struct x86_instruction instruction;
	for (size_t at = 0; at < size; at += instruction.size) {
		if (!x86_instruction_decode(&instruction, code + at, size - at))
			return false;
		int64_t target = (int64_t)(at + instruction.size) + instruction.distance;
		if (instruction.is_direct && target > start && target < end)
			return false;
	}
	return true;
}

/* A function that is shorter than the patch lends the padding after it. */
static void move_instructions(struct assembler *out, const struct hook_request *request,
			      size_t start)
{
	uint64_t addr = request->function->elf_vaddr + request->bias;
	bool may_throw = out->hook->signature.traits & ALLOCATOR_THROWS;
	struct x86_instruction instruction;
	size_t at = start;
	for (; at < start + JUMP_BYTES && !out->failed; at += instruction.size) {
		const uint8_t *code = request->code + at;
		out->failed |= !x86_instruction_decode(&instruction, code, request->code_size - at);
		if (at >= request->function->size) {
			out->failed |= instruction.kind != X86_PADDING;
			continue;
		}
		/* A breakpoint is somebody else's. A call must not return into the patch, nor throw
		 * into code that has no unwind tables. */
		out->failed |= code[0] == 0xcc ||
			       (instruction.kind == X86_CALL &&
				(may_throw || at + instruction.size < start + JUMP_BYTES));
		out->hook->moved_to[at - start] = (uint8_t)out->at;
		if (!out->failed)
			emit_moved(out, &instruction, code, addr + at);
	}
	emit_with_target(out, "\xe9", 1, addr + at);
}

bool hook_build_x86_64(struct hook *hook, const struct hook_request *request, bool is_general)
{
	const uint8_t *code = request->code;
	size_t size = request->function->size;
	bool has_endbr = size > ENDBR_BYTES && code[0] == 0xf3 && code[1] == 0x0f &&
			 code[2] == 0x1e && code[3] == 0xfa;
	size_t start = has_endbr ? ENDBR_BYTES : 0;
	if (!never_jumps_between(code, size, (int64_t)start, (int64_t)start + JUMP_BYTES))
		return false;

	struct assembler out = {hook};
	if (is_general) /* push self */
		emit_with_target(&out, "\xff\x35", 2, hook->self + offsetof(struct hook, self));
	else /* lea hook, %r9 */
		emit_with_target(&out, "\x4c\x8d\x0d", 3, hook->self);
	emit_with_target(&out, "\xff\x25", 2, hook->self + offsetof(struct hook, handler));

	out.at = MOVED_CODE_OFFSET;
	hook->original = hook->self + out.at;
	move_instructions(&out, request, start);

	hook->patch_addr = request->function->elf_vaddr + request->bias + start;
	int64_t distance = (int64_t)(hook->self - (hook->patch_addr + JUMP_BYTES));
	/* A write across two pages could be torn, if the writer were killed. */
	if (out.failed || distance != (int32_t)distance ||
	    hook->patch_addr % PAGE_BYTES > PAGE_BYTES - JUMP_BYTES)
		return false;
	hook->patch_size = JUMP_BYTES;
	hook->patch[0] = 0xe9;
	__builtin_memcpy(hook->patch + 1, &(int32_t){(int32_t)distance}, sizeof(int32_t));
	__builtin_memcpy(hook->replaced, code + start, JUMP_BYTES);
	return true;
}
