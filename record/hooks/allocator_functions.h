/* The functions by which allocators give out and take back memory, and how to find them in a
 * binary. Like all of this folder, it uses no C library, since the runtime has it too. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum allocator_trait {
	ALLOCATOR_THROWS = 1 << 0, /* where others return NULL */
	ALLOCATOR_STORES = 1 << 1, /* the block goes to the first argument, and 0 is success */
	ALLOCATOR_COPIES_STRING = 1 << 2, /* the first argument, cut to the size if there is one */
	/* Rust's shim for a #[global_allocator]. It counts only when it calls no other. */
	ALLOCATOR_RUST_SHIM = 1 << 3,
	/* It was compiled together with callers, which may count on the registers that it spares.
	 */
	ALLOCATOR_MAY_SPARE_REGISTERS = 1 << 4,
	ALLOCATOR_RELEASES_ON_FAILURE = 1 << 5,
	/* These two are the C library's, and tell of a process's life. */
	ALLOCATOR_EXITS = 1 << 6,
	ALLOCATOR_EXECUTES = 1 << 7,
};

/* Arguments count from 1, and 0 stands for none. There are at most five. */
struct allocator_signature {
	uint8_t released, size, count;
	uint8_t traits;
};

struct allocator_function {
	uint64_t elf_vaddr, size;
	uint64_t nothrow_vaddr; /* of the form that returns NULL instead; 0 if there is none */
	struct allocator_signature signature;
	const char *name; /* borrowed from the strings */
};

#define ALLOCATOR_MAX_FUNCTIONS 96

struct allocator_functions {
	bool has_own_names; /* those of jemalloc, tcmalloc or mimalloc are among them */
	bool has_c_library;
	size_t count;
	struct allocator_function items[ALLOCATOR_MAX_FUNCTIONS];
};

struct allocator_symbols {
	const Elf64_Sym *entries;
	size_t count;
	const char *strings; /* they end with a zero */
	size_t string_bytes;
	bool of_program;
};

/* Each address comes once, whatever its aliases. */
void allocator_functions_find(struct allocator_functions *found,
			      const struct allocator_symbols *symbols);
