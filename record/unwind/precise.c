#include "record/unwind/precise.h"

#define WORD sizeof(uint64_t)
#define LONGEST_CALL_BYTES 7
/* In the search for the function that was returned to. */
#define MAX_FRAME_WORDS 1024
#define MAX_FUNCTION_BYTES 16384
#define MAX_TRIALS 32

static const struct arch *const arch = &arch_x86_64;

/* The length of a push, a pop, `leave`, or arithmetic on rsp or rbp for a frame; else 0. */
static size_t frame_change_length(struct span code)
{
	static const struct {
		const char *start;
		uint8_t length;
	} forms[] = {
		{"\xc9", 1},	     {"\x6a", 2},	  {"\x68", 5},	       {"\x48\x83\xec", 4},
		{"\x48\x83\xc4", 4}, {"\x48\x81\xec", 7}, {"\x48\x81\xc4", 7}, {"\x48\x89\xe5", 3},
	};
	for (size_t i = 0; i < COUNT_OF(forms); i++)
		if (span_starts(code, forms[i].start))
			return forms[i].length;
	size_t prefix = span_starts(code, "\x41");
	return code.len > prefix && (code.ptr[prefix] & 0xf0) == 0x50 ? prefix + 1 : 0;
}

static uint64_t word_at(const struct unwind_sample *sample, size_t index)
{
	uint64_t word = 0;
	if ((index + 1) * WORD <= sample->stack.len)
		memcpy(&word, sample->stack.ptr + index * WORD, WORD);
	return word;
}

static struct unwind_result walk_from(struct unwinder *unwinder, const struct unwind_sample *sample,
				      uint64_t pc, size_t dropped_bytes)
{
	struct registers registers = *sample->registers;
	registers.value[arch->pc] = pc;
	registers.value[arch->sp] += dropped_bytes;
	struct unwind_sample moved = *sample;
	moved.registers = &registers;
	moved.stack = span_drop(sample->stack, dropped_bytes);
	return unwinder_walk(unwinder, &moved);
}

/* The target of the direct call that returns to the address; 0 if there is none. */
static uint64_t target_of_call(const struct unwind_sample *sample, uint64_t return_addr)
{
	struct unwind_place place;
	int64_t distance;
	if (!sample->locate(sample->context, return_addr - LONGEST_CALL_BYTES, &place) ||
	    !place.module)
		return 0;
	struct span before =
		span_take(module_code(place.module, place.elf_vaddr), LONGEST_CALL_BYTES);
	return arch->direct_call(before, &distance) ? return_addr + (uint64_t)distance : 0;
}

/* The return address is below the stack pointer now, and not in the copy. But a return address
 * further up shows which function was called there. If that calls the leaf from a place whose frame
 * ends at that very word, it is the one. */
static bool find_caller(struct unwinder *unwinder, const struct unwind_sample *sample,
			uint64_t leaf_start, struct unwind_result *result)
{
	unsigned trials = 0;
	for (size_t i = 0; i < MAX_FRAME_WORDS && i * WORD < sample->stack.len; i++) {
		uint64_t start = target_of_call(sample, word_at(sample, i));
		for (uint64_t at = start + 1; start && at < start + MAX_FUNCTION_BYTES; at++) {
			if (target_of_call(sample, at) != leaf_start)
				continue;
			if (++trials > MAX_TRIALS)
				return false;
			*result = walk_from(unwinder, sample, at, 0);
			struct unwind_place place = result->frames[0].place;
			uint64_t symbol_start = 0;
			if (module_symbol_at(place.module, place.elf_vaddr - 1, &symbol_start) &&
			    place.elf_vaddr - symbol_start == at - start && result->count > 1 &&
			    result->frames[1].runtime_addr == word_at(sample, i))
				return true;
		}
		if (start && ++trials > MAX_TRIALS)
			break;
	}
	return false;
}

struct unwind_result precise_walk(struct unwinder *unwinder, const struct unwind_sample *sample,
				  bool *lacks_leaf)
{
	uint64_t pc = sample->registers->value[arch->pc], start;
	struct unwind_place place;
	struct span code = SPAN("");
	if (sample->locate(sample->context, pc, &place) && place.module)
		code = module_code(place.module, place.elf_vaddr);
	*lacks_leaf = false;

	size_t length = frame_change_length(code);
	if (length)
		return walk_from(unwinder, sample, pc + length, 0);
	length = word_at(sample, 0) - pc;
	if (length <= LONGEST_CALL_BYTES + 1 && arch->ends_in_call(span_take(code, length)))
		return walk_from(unwinder, sample, pc, WORD);
	if (!span_starts(code, "\xc3") && !span_starts(code, "\xf3\xc3"))
		return unwinder_walk(unwinder, sample);

	struct unwind_result result;
	*lacks_leaf =
		module_symbol_at(place.module, place.elf_vaddr, &start) &&
		target_of_call(sample, word_at(sample, 0)) != pc - (place.elf_vaddr - start) &&
		find_caller(unwinder, sample, pc - (place.elf_vaddr - start), &result);
	return *lacks_leaf ? result : unwinder_walk(unwinder, sample);
}
