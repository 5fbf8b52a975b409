/* The input is a sample of this program, as four bytes for each word: first which registers are
 * known, then the registers, a frame-pointer chain and the stack. Most words are made to point at
 * code or into the stack, so that walks go somewhere. */
#include "record/model/address_space.h"
#include "record/process/procfs.h"
#include "symbols/catalogue.h"
#include "tests/fuzz/target.h"

#include <unistd.h>

#define STACK_ADDR 0x7ff000000000
#define GENERATED_ADDR 0x10000
#define CHAIN_COUNT 8

static struct catalogue *catalogue;
static struct address_space space;
static struct unwinder *unwinder;

static void map_ourselves(void)
{
	struct error err;
	struct buffer text = {0};
	struct procfs_mapping found;
	catalogue = catalogue_new(&(struct symbol_options){0}, &err);
	procfs_read_maps(&text, getpid());
	for (struct span rest = buffer_span(&text); procfs_next_mapping(&rest, &found);) {
		char *path = mem_strndup(found.map.path.ptr, found.map.path.len);
		if (found.executable && *path) {
			struct module *module =
				catalogue_open(catalogue, &(struct module_request){path});
			uint64_t bias =
				found.map.start - module_elf_vaddr(module, found.map.file_offset);
			address_space_map(&space, (struct mapping){found.map.start, found.map.end,
								   module, bias});
		}
		free(path);
	}
	address_space_map(&space, (struct mapping){GENERATED_ADDR, 2 * GENERATED_ADDR});
	unwinder = unwinder_new(arch_native());
	buffer_release(&text);
}

static uint64_t word_of(const uint8_t *bytes)
{
	uint64_t number = bytes[1] | bytes[2] << 8 | bytes[3] << 16;
	const struct mapping *code = &space.mappings.items[bytes[0] / 4 % space.mappings.count];
	switch (bytes[0] % 4) {
	case 0:
		return bytes[0] & 4 ? -number : number;
	case 1:
		return STACK_ADDR + bytes[1] * sizeof(uint64_t);
	}
	return code->start + number % (code->end - code->start);
}

static bool locate(void *context, uint64_t runtime_addr, struct unwind_place *place)
{
	return address_space_locate(context, runtime_addr, place);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct arch *arch = arch_native();
	size_t count = size / 4, first_of_stack = 1 + ARCH_MAX_REGISTERS + CHAIN_COUNT;
	if (count < first_of_stack)
		return 0;
	if (!unwinder)
		map_ourselves();
	uint64_t *words = mem_alloc(count, sizeof *words);
	for (size_t i = 0; i < count; i++)
		words[i] = word_of(data + 4 * i);

	struct registers registers = {.known = (uint64_t)data[0] * 0x01010101};
	memcpy(registers.value, words + 1, sizeof registers.value);
	registers_set(&registers, arch->pc, registers.value[arch->pc]);
	registers_set(&registers, arch->sp, STACK_ADDR);
	struct unwind_sample sample = {
		&registers,
		{(const char *)(words + first_of_stack), (count - first_of_stack) * sizeof *words},
		.chain = words + 1 + ARCH_MAX_REGISTERS,
		.chain_count = CHAIN_COUNT,
		.locate = locate,
		.context = &space,
	};
	struct unwind_result result = unwinder_walk(unwinder, &sample);
	if (!result.count || result.end >= UNWIND_END_COUNT || result.count > 32 * count)
		abort();
	free(words);
	return 0;
}
