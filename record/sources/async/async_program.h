/* The binaries that have tokio in them, each with what its debug info tells. */
#pragma once

#include "core/base/intmap.h"
#include "record/sources/async/tokio.h"

/* The lines that give a Rust program the debug info that is needed. */
#define ASYNC_DEBUG_INFO_ADVICE                                                         \
	"Build it with `cargo flamegraph --async`, or add these lines to Cargo.toml:\n" \
	"[profile.release]\ndebug = true\nstrip = false"

struct async_program {
	struct module *module;
	/* NULL if it lacks the types. These are for one thread, the same throughout. */
	struct tokio *tokio;
	struct rust_index *index;
	struct rust_types *types;

	/* Private. */
	struct intmap by_address;
	ARRAY(struct async_functions) functions;
};

/* A function that is in progress at an address, perhaps inlined. */
struct async_function {
	const char *name, *file;
	uint32_t line;
	enum tokio_role role;
	const char *future; /* the label of the future that it polls; NULL if it is no poll */
};

/* Outermost first. */
struct async_functions {
	const struct async_function *items;
	size_t count;
};

/* Whether a module has tokio in it. This reads the whole file. */
bool async_is_in(struct module *module);

/* All of these are safe from any thread, and what they give lives until async_programs_free(). */
struct async_programs *async_programs_new(void);
void async_programs_free(struct async_programs *programs);

/* NULL if the module, which may be NULL, has no tokio. The first call reads its debug info. */
struct async_program *async_programs_find(struct async_programs *programs, struct module *module);
/* None unless the module has tokio with its types. */
struct async_functions async_programs_functions(struct async_programs *programs,
						struct module *module, uint64_t elf_vaddr);
