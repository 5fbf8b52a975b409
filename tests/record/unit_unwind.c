/* Unwinds this process's own stack, whole and with parts of the sample taken away. */
#include "record/unwind/unwind.h"
#include "symbols/catalogue.h"
#include "tests/kit/check.h"

#include <alloca.h>
#include <inttypes.h>
#include <signal.h>
#include <ucontext.h>

#define NOT_INLINED __attribute__((noinline))
#define DEPTH 3000

struct mapping {
	uint64_t start, end, elf_vaddr;
	struct module *module;
};

static ARRAY(struct mapping) mappings;
static uint64_t stack_end;
static struct unwinder *unwinder;
static struct registers registers;
static struct buffer stack, names;
static volatile int sink;
static void *decoy;

static void read_mappings(struct catalogue *catalogue)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	for (char line[1024]; fgets(line, sizeof line, maps);) {
		char access[5], path[1024] = "";
		uint64_t start, end, offset;
		sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %*s %1023[^\n]", &start,
		       &end, access, &offset, path);
		if (strcmp(path, "[stack]") == 0)
			stack_end = end;
		if (access[2] != 'x')
			continue;
		struct module *module = catalogue_open(catalogue, &(struct module_request){path});
		ARRAY_PUSH(&mappings,
			   (struct mapping){start, end, module_elf_vaddr(module, offset), module});
	}
	fclose(maps);
}

static bool locate(void *context, uint64_t runtime_addr, struct unwind_place *place)
{
	(void)context;
	for (size_t i = 0; i < mappings.count; i++) {
		const struct mapping *mapping = &mappings.items[i];
		*place = (struct unwind_place){mapping->module,
					       runtime_addr - mapping->start + mapping->elf_vaddr};
		if (runtime_addr >= mapping->start && runtime_addr < mapping->end)
			return true;
	}
	return false;
}

NOT_INLINED __attribute__((no_sanitize("address"))) static void capture(void)
{
	const struct arch *arch = arch_native();
	static ucontext_t context;
	getcontext(&context);
	/* The table counts from the start of the signal frame, which on aarch64 has a siginfo_t. */
	size_t skipped = arch == &arch_aarch64 ? sizeof(siginfo_t) : 0;
	for (unsigned number = 0; number <= arch->pc; number++) {
		uint64_t value;
		memcpy(&value, (char *)&context + arch->signal_slots[number] * 8 - skipped, 8);
		registers_set(&registers, number, value);
	}
	stack.len = 0;
	char *copy = buffer_reserve(&stack, stack_end - registers.value[arch->sp]);
	for (uint64_t at = registers.value[arch->sp]; at < stack_end; at++)
		copy[stack.len++] = *(volatile char *)at;
}

/* Its frame holds a return address that is not its own, as a finished call leaves behind. */
NOT_INLINED __attribute__((no_sanitize("address"))) static void with_alloca(void)
{
	size_t count = sink + 100;
	void *volatile *room = alloca(count * sizeof *room);
	for (size_t i = 0; i < count; i++)
		room[i] = i == count - 2 ? decoy : NULL;
	capture();
	sink = 0;
}

NOT_INLINED static void in_handler(int number)
{
	with_alloca();
	sink = number - SIGUSR1;
}

NOT_INLINED static void raise_signal(void)
{
	raise(SIGUSR1);
	sink = 0;
}

NOT_INLINED static void recurse(int depth)
{
	if (depth > 1)
		recurse(depth - 1);
	else
		capture();
	sink = 0;
}

/* Leaves our own functions in `names`, innermost first. */
static struct unwind_result walk(size_t stack_size)
{
	struct unwind_sample sample = {&registers, span_take(buffer_span(&stack), stack_size),
				       .locate = locate};
	struct unwind_result result = unwinder_walk(unwinder, &sample);
	names.len = 0;
	for (size_t i = 0; i < result.count; i++) {
		struct unwind_place place = result.frames[i].place;
		uint64_t start;
		const char *name = module_symbol_at(place.module, place.elf_vaddr, &start);
		if (name && place.module == result.frames[0].place.module && name[0] != '_')
			buffer_printf(&names, "%.*s ", (int)strcspn(name, "."), name);
	}
	return result;
}

static size_t count_interrupted(struct unwind_result result)
{
	size_t count = 0;
	for (size_t i = 0; i < result.count; i++)
		count += result.frames[i].interrupted;
	return count;
}

NOT_INLINED static void test_signal_frame(void)
{
	/* The handler must not allocate, so its copy of the stack gets room now. */
	buffer_reserve(&stack, stack_end - (uintptr_t)__builtin_frame_address(0) + (256 << 10));
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = in_handler}, NULL);
	raise_signal();
	struct unwind_result result = walk(SIZE_MAX);
	CHECK(result.end == UNWIND_ROOT && !result.inferred_in && count_interrupted(result) == 2);
	CHECK_TEXT(buffer_span(&names),
		   "capture with_alloca in_handler raise_signal test_signal_frame main ");
}

NOT_INLINED static void test_only_pc_and_sp(void)
{
	const struct arch *arch = arch_native();
	with_alloca();
	registers.known = UINT64_C(1) << arch->pc | UINT64_C(1) << arch->sp;
	CHECK(walk(SIZE_MAX).end == UNWIND_ROOT);
	CHECK_TEXT(buffer_span(&names), "capture with_alloca test_only_pc_and_sp main ");

	registers.known = UINT64_C(1) << arch->pc;
	struct unwind_result result = walk(SIZE_MAX);
	CHECK(result.end == UNWIND_NO_REGISTER && result.count == 1);
}

NOT_INLINED static void test_wild_frame_pointer(void)
{
	const struct arch *arch = arch_native();
	uint64_t shift = UINT64_C(1) << 32, word;
	with_alloca();
	/* It is in its register, or saved among the other pointers into the stack. */
	registers.value[arch->fp] += shift;
	for (size_t at = 0; at + sizeof word <= stack.len; at += sizeof word) {
		memcpy(&word, stack.data + at, sizeof word);
		word += word - registers.value[arch->sp] < stack.len ? shift : 0;
		memcpy(stack.data + at, &word, sizeof word);
	}
	CHECK(walk(SIZE_MAX).end == UNWIND_BAD_FRAME);
}

static void test_depth(void)
{
	recurse(DEPTH);
	struct unwind_result result = walk(SIZE_MAX);
	CHECK(result.end == UNWIND_ROOT && result.count > DEPTH && result.count < DEPTH + 8);
	result = walk(4096);
	CHECK(result.end == UNWIND_COPY_SHORT && result.count > 10 && result.count < DEPTH);

	memset(stack.data, 0x41, stack.len);
	result = walk(SIZE_MAX);
	CHECK(result.end == UNWIND_BAD_FRAME && result.count == 1);
}

int main(void)
{
	struct error err;
	struct catalogue *catalogue = catalogue_new(&(struct symbol_options){0}, &err);
	unwinder = unwinder_new(arch_native());
	decoy = __builtin_return_address(0);
	read_mappings(catalogue);
	test_signal_frame();
	test_only_pc_and_sp();
	test_wild_frame_pointer();
	test_depth();
	unwinder_free(unwinder);
	catalogue_free(catalogue);
	return check_result();
}
