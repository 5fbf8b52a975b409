#include "record/sources/async/async_program.h"

#include "core/base/arena.h"
#include "core/base/intmap.h"
#include "demangle/function_name.h"
#include "record/sources/async/rust_names.h"

#include <pthread.h>

#define NO_TOKIO (INTMAP_NONE - 1)
#define MAX_VERDICTS 4096

struct async_programs {
	pthread_mutex_t lock;
	struct intmap by_serial; /* to a place in `all`, or NO_TOKIO */
	ARRAY(struct async_program *) all;
	struct arena arena;
	struct symbol_frames frames;
	struct buffer plain;
};

struct async_programs *async_programs_new(void)
{
	struct async_programs *programs = mem_zalloc(1, sizeof *programs);
	pthread_mutex_init(&programs->lock, NULL);
	return programs;
}

void async_programs_free(struct async_programs *programs)
{
	if (!programs)
		return;
	for (size_t i = 0; i < programs->all.count; i++) {
		struct async_program *program = programs->all.items[i];
		tokio_free(program->tokio);
		rust_types_free(program->types);
		rust_index_free(program->index);
		module_unref(program->module);
		intmap_release(&program->by_address);
		free(program->functions.items);
		free(program);
	}
	free(programs->all.items);
	free(programs->frames.items);
	intmap_release(&programs->by_serial);
	arena_release(&programs->arena);
	buffer_release(&programs->plain);
	pthread_mutex_destroy(&programs->lock);
	free(programs);
}

bool async_is_in(struct module *module)
{
	/* Searching the system's libraries would only read them all from disk. */
	return (!module_is_packaged(module) || module_entry_vaddr(module)) &&
	       tokio_is_in(module_file_bytes(module));
}

static struct async_program *read_program(struct module *module)
{
	struct async_program *program = mem_zalloc(1, sizeof *program);
	program->module = module_ref(module);
	program->index = rust_index_new(module);
	if (program->index) {
		program->types = rust_types_new(program->index);
		program->tokio = tokio_new(program->index, program->types);
	}
	return program;
}

/* Modules come and go for as long as the recording lasts. */
static void forget_other_modules(struct async_programs *programs)
{
	intmap_release(&programs->by_serial);
	for (uint32_t i = 0; i < programs->all.count; i++)
		intmap_put(&programs->by_serial, module_serial(programs->all.items[i]->module), i);
}

static struct async_program *find(struct async_programs *programs, struct module *module)
{
	if (!module)
		return NULL;
	uint32_t at = intmap_get(&programs->by_serial, module_serial(module));
	if (at == INTMAP_NONE) {
		if (programs->by_serial.count > MAX_VERDICTS)
			forget_other_modules(programs);
		at = async_is_in(module) ? (uint32_t)programs->all.count : NO_TOKIO;
		if (at != NO_TOKIO)
			ARRAY_PUSH(&programs->all, read_program(module));
		intmap_put(&programs->by_serial, module_serial(module), at);
	}
	return at == NO_TOKIO ? NULL : programs->all.items[at];
}

struct async_program *async_programs_find(struct async_programs *programs, struct module *module)
{
	pthread_mutex_lock(&programs->lock);
	struct async_program *program = find(programs, module);
	pthread_mutex_unlock(&programs->lock);
	return program;
}

static struct async_function interpret(struct async_programs *programs,
				       const struct async_program *program,
				       const struct symbol_frame *frame)
{
	struct buffer readable = {0};
	function_name_add_frame(&readable, span_of(frame->stored), true);
	programs->plain.len = 0;
	function_name_add_without_generics(&programs->plain, buffer_span(&readable));
	buffer_release(&readable);

	struct span name = buffer_span(&programs->plain), type;
	struct async_function function = {frame->stored, frame->file, frame->line,
					  tokio_role_of(name),
					  rust_index_coroutine_label(program->index, name)};
	if (!function.future && rust_polled_type(name, &type))
		function.future = arena_copy(&programs->arena, type).ptr;
	return function;
}

static struct async_functions functions_at(struct async_programs *programs,
					   struct async_program *program, uint64_t elf_vaddr)
{
	uint32_t known = intmap_get(&program->by_address, elf_vaddr);
	if (known != INTMAP_NONE)
		return program->functions.items[known];
	module_frames(program->module, elf_vaddr, &programs->frames);
	size_t count = programs->frames.count;
	struct async_function *items = arena_alloc(&programs->arena, count * sizeof *items);
	for (size_t i = 0; i < count; i++)
		items[i] = interpret(programs, program, &programs->frames.items[count - 1 - i]);
	intmap_put(&program->by_address, elf_vaddr, (uint32_t)program->functions.count);
	ARRAY_PUSH(&program->functions, (struct async_functions){items, count});
	return (struct async_functions){items, count};
}

struct async_functions async_programs_functions(struct async_programs *programs,
						struct module *module, uint64_t elf_vaddr)
{
	pthread_mutex_lock(&programs->lock);
	struct async_program *program = find(programs, module);
	struct async_functions functions = {0};
	if (program && program->tokio)
		functions = functions_at(programs, program, elf_vaddr);
	pthread_mutex_unlock(&programs->lock);
	return functions;
}
