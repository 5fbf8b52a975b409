#include "record/unwind/arch.h"

#include "core/base/memory.h"

const struct arch *arch_native(void)
{
#if defined(__x86_64__)
	return &arch_x86_64;
#elif defined(__aarch64__)
	return &arch_aarch64;
#else
	return NULL;
#endif
}

const struct arch *arch_by_name(struct span name)
{
	if (span_is(name, arch_x86_64.name) || span_is(name, "amd64"))
		return &arch_x86_64;
	return span_is(name, arch_aarch64.name) || span_is(name, "arm64") ? &arch_aarch64 : NULL;
}

static void set_from_word(struct registers *registers, int number, const void *words, size_t index)
{
	uint64_t value;
	memcpy(&value, (const char *)words + index * sizeof value, sizeof value);
	if (number >= 0)
		registers_set(registers, number, value);
}

void registers_from_perf(struct registers *registers, const struct arch *arch, uint64_t mask,
			 const void *words)
{
	registers->known = 0;
	for (size_t bit = 0, index = 0; bit < arch->perf_count; bit++)
		if (mask >> bit & 1)
			set_from_word(registers, arch->perf_order[bit], words, index++);
}

bool registers_from_ptrace(struct registers *registers, const struct arch *arch, const void *words,
			   size_t size)
{
	registers->known = 0;
	if (size != arch->ptrace_count * sizeof(uint64_t))
		return false;
	for (size_t i = 0; i < arch->ptrace_count; i++)
		set_from_word(registers, arch->ptrace_order[i], words, i);
	return true;
}
