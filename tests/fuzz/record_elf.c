/* The input is a binary: it is listed, symbolised and unwound from. A second file may follow it,
 * which is offered as its split debug info, its package, and the part that dwz shares. */
#include "record/unwind/unwind.h"
#include "symbols/catalogue.h"
#include "symbols/listing.h"
#include "tests/fuzz/target.h"

#include <stdio.h>
#include <unistd.h>

#define SEPARATOR "\n--companion--\n"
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

static char *put_file(const char *folder, const char *name, struct span bytes)
{
	char *path = mem_format("%s/%s", folder, name);
	FILE *file = fopen(path, "w");
	if (!file || fwrite(bytes.ptr, 1, bytes.len, file) != bytes.len || fclose(file) != 0)
		abort();
	return path;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char folder[] = P_tmpdir "/flamekit-fuzz-XXXXXX";
	if (!mkdtemp(folder))
		abort();
	struct span input = {(const char *)data, size};
	struct span binary = span_take(input, span_find(input, SEPARATOR));
	struct span companion = span_drop(input, binary.len + strlen(SEPARATOR));
	char *paths[] = {put_file(folder, "a", binary), put_file(folder, "a.dwp", companion),
			 put_file(folder, "b.dwo", companion)};
	struct error err;
	struct symbol_options options = {.lines = true, .instances = true, .split_unnamed = true};
	struct catalogue *catalogue = catalogue_new(&options, &err);
	use(catalogue_open(catalogue, &(struct module_request){paths[0]}));
	catalogue_free(catalogue);
	for (size_t i = 0; i < COUNT_OF(paths); i++) {
		unlink(paths[i]);
		free(paths[i]);
	}
	rmdir(folder);
	return 0;
}
