/* Unwinds the aarch64 sample that programs/saves.c wrote. Prints "root" or "cut", and then the
 * functions, innermost first. */
#include "core/base/diag.h"
#include "core/io/input.h"
#include "record/model/address_space.h"
#include "symbols/catalogue.h"

#include <stdio.h>

#define REGISTER_BYTES (33 * sizeof(uint64_t))

static bool locate(void *space, uint64_t runtime_addr, struct unwind_place *place)
{
	return address_space_locate(space, runtime_addr, place);
}

static void map_segments(struct address_space *space, struct catalogue *catalogue, struct span text)
{
	while (text.len) {
		struct span line = span_cut(&text, '\n');
		uint64_t numbers[3] = {0};
		for (size_t i = 0; i < COUNT_OF(numbers); i++)
			span_hex_to_u64(span_cut_word(&line), &numbers[i]);
		char *path = mem_format("%.*s", SPAN_ARG(span_trim(line)));
		struct module *module = catalogue_open(catalogue, &(struct module_request){path});
		address_space_map(
			space, (struct mapping){numbers[0], numbers[1], module,
						numbers[0] - module_elf_vaddr(module, numbers[2])});
		free(path);
	}
}

static void unwind(struct catalogue *catalogue, struct span saved)
{
	struct registers registers;
	uint64_t stack_size;
	registers_from_perf(&registers, &arch_aarch64, arch_aarch64.perf_mask, saved.ptr);
	memcpy(&stack_size, saved.ptr + REGISTER_BYTES, sizeof stack_size);
	saved = span_drop(saved, REGISTER_BYTES + sizeof stack_size);
	struct address_space space = {0};
	map_segments(&space, catalogue, span_drop(saved, stack_size));

	struct unwinder *unwinder = unwinder_new(&arch_aarch64);
	struct unwind_sample sample = {&registers, span_take(saved, stack_size), .locate = locate,
				       .context = &space};
	struct unwind_result result = unwinder_walk(unwinder, &sample);
	puts(result.end == UNWIND_ROOT ? "root" : "cut");
	for (size_t i = 0; i < result.count; i++) {
		struct unwind_place place = result.frames[i].place;
		uint64_t start;
		const char *name = place.module
					   ? module_symbol_at(place.module, place.elf_vaddr, &start)
					   : NULL;
		puts(name ? name : "?");
	}
	unwinder_free(unwinder);
	address_space_release(&space);
}

int main(int argc, char **argv)
{
	struct error err;
	struct buffer saved = {0};
	struct input *input = input_open(argv[1], &err);
	if (!input || !input_read_all(input, &saved, &err))
		return diag_fail(&err);
	input_close(input);
	struct symbol_options options = {.symfs = argc > 2 ? argv[2] : NULL};
	struct catalogue *catalogue = catalogue_new(&options, &err);
	unwind(catalogue, buffer_span(&saved));
	catalogue_free(catalogue);
	buffer_release(&saved);
	return EXIT_OK;
}
