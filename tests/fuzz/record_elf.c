/* The input is a binary: it is listed, symbolised and unwound from. */
#include "record/unwind/unwind.h"
#include "symbols/catalogue.h"
#include "symbols/listing.h"
#include "tests/fuzz/target.h"

#include <stdio.h>
#include <unistd.h>

#define MAX_PLACES 256
#define STACK_ADDR 0x7ff000000000

struct places {
	uint64_t vaddrs[MAX_PLACES];
	size_t count;
};

static void add_function(void *context, const struct code_range *range)
{
	struct places *places = context;
	uint64_t inside[] = {range->start, range->start + 5, range->end - 1};
	for (size_t i = 0; i < COUNT_OF(inside) && places->count < MAX_PLACES; i++)
		places->vaddrs[places->count++] = inside[i];
}

static void check_row(void *context, const struct line_range *row)
{
	if (!context || !row->file || row->start >= row->end)
		abort();
}

static bool locate(void *module, uint64_t runtime_addr, struct unwind_place *place)
{
	*place = (struct unwind_place){module, runtime_addr};
	return runtime_addr < STACK_ADDR;
}

static void unwind_from(struct module *module, const struct places *places)
{
	const struct arch *arch =
		module_machine(module) == arch_aarch64.elf_machine ? &arch_aarch64 : &arch_x86_64;
	struct unwinder *unwinder = unwinder_new(arch);
	for (size_t i = 0; i < places->count; i++) {
		struct registers registers = {0};
		registers_set(&registers, arch->pc, places->vaddrs[i]);
		registers_set(&registers, arch->sp, STACK_ADDR);
		if (i % 2)
			registers_set(&registers, arch->fp, STACK_ADDR + 32);
		struct span stack = {(const char *)places->vaddrs, 32 * sizeof(uint64_t)};
		struct unwind_sample sample = {&registers, stack, .locate = locate,
					       .context = module};
		if (!unwinder_walk(unwinder, &sample).count)
			abort();
	}
	unwinder_free(unwinder);
}

static void use(struct module *module)
{
	struct places places = {0};
	struct symbol_frames frames = {0};
	struct buffer text = {0};
	listing_functions(module, true, add_function, &places);
	listing_lines(module, 0, UINT64_MAX, check_row, &places);
	for (size_t i = 0; i < places.count; i++) {
		module_frames(module, places.vaddrs[i], &frames);
		module_add_frame_name(&text, module, &frames.items[frames.count - 1]);
	}
	unwind_from(module, &places);
	text.len = 0;
	module_explain(module, &text);
	if ((module_status(module) == MODULE_COMPLETE) != (text.len == 0))
		abort();
	free(frames.items);
	buffer_release(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char path[] = P_tmpdir "/flamekit-fuzz-XXXXXX";
	int fd = mkstemp(path);
	if (fd < 0 || write(fd, data, size) != (ssize_t)size)
		abort();
	close(fd);
	struct error err;
	struct catalogue *catalogue = catalogue_new(&(struct symbol_options){.lines = true}, &err);
	struct module *module = catalogue_open(catalogue, &(struct module_request){path});
	unlink(path);
	use(module);
	catalogue_free(catalogue);
	return 0;
}
