/* Loads a library into a stopped process without its loader, which may be absent, or be locked by a
 * thread that we have stopped. The library needs no other, and has no variables for each thread. */
#pragma once

#include "record/sources/inject/errand.h"

struct library_copy;

/* Reads one of our modules. */
struct library_copy *library_copy_open(const char *file_name, struct error *err);
void library_copy_free(struct library_copy *library);

/* Tells one build from another. */
uint64_t library_copy_hash(const struct library_copy *library);
/* How much address space it takes, in whole pages. */
uint64_t library_copy_bytes(const struct library_copy *library);
/* The ELF address of an exported symbol, or 0. */
uint64_t library_copy_symbol(const struct library_copy *library, const char *name);
/* The process has zeroed, writable memory at `base`. No constructor is run. */
bool library_copy_load(const struct library_copy *library, const struct standstill *standstill,
		       struct errand *errand, uint64_t base, struct error *err);
