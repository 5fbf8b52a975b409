/* Finds functions in the libraries that the loader has mapped, without calling any: dlsym()
 * allocates, is intercepted by sanitizers, and is not in the C library before glibc 2.34. */
#pragma once

/* The loader's list of libraries; NULL if it has none. */
const struct r_debug *lookup_loader(void);
/* As dlsym(RTLD_NEXT, name). */
void *lookup_next(const char *name);
/* The same, once for each slot. */
void *lookup_kept(void *_Atomic *slot, const char *name);
/* The vDSO's clock_gettime(), or NULL. */
void *lookup_clock(void);
/* Sets the C library's errno, and gives -1. */
int lookup_fail(int number);

#define EXPORT __attribute__((visibility("default")))
/* The function that our own of this name stands in front of. */
#define NEXT(name)                                              \
	({                                                      \
		static void *_Atomic slot;                      \
		(__typeof__(&(name)))lookup_kept(&slot, #name); \
	})
