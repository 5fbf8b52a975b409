#include "core/base/malloc_tuning.h"

#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_PAGE (2 << 20)
#define RESERVED_BYTES (16 * HUGE_PAGE)
#define USUAL_TOP_PAD (128 << 10)
/* Larger blocks are still mapped, so that they grow without being copied. */
#define LARGEST_HEAP_BLOCK (2 * HUGE_PAGE)

void malloc_tune_for_burst(void)
{
#ifdef __GLIBC__
	mallopt(M_ARENA_MAX, 1);
	mallopt(M_MMAP_THRESHOLD, LARGEST_HEAP_BLOCK);
	mallopt(M_TRIM_THRESHOLD, 2 * RESERVED_BYTES);

	/* Advice applies only to addresses that the heap already has, so make it grow. */
	uintptr_t start = ((uintptr_t)sbrk(0) / HUGE_PAGE + 2) * HUGE_PAGE;
	mallopt(M_TOP_PAD, RESERVED_BYTES);
	void *volatile block = malloc(2 * USUAL_TOP_PAD);
	mallopt(M_TOP_PAD, USUAL_TOP_PAD);
	free(block);
	uintptr_t end = (uintptr_t)sbrk(0) / HUGE_PAGE * HUGE_PAGE;
	if (end > start)
		madvise((void *)start, end - start, MADV_HUGEPAGE);
#endif
}
