/* Allocation that cannot fail: running out of memory ends the program with a message. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Each checks `count * size` for overflow and never returns NULL. Release with free(). */
void *mem_alloc(size_t count, size_t size) __attribute__((returns_nonnull, malloc));
void *mem_zalloc(size_t count, size_t size) __attribute__((returns_nonnull, malloc));
char *mem_strdup(const char *string) __attribute__((returns_nonnull, malloc));
char *mem_strndup(const char *bytes, size_t len) __attribute__((returns_nonnull, malloc));
char *mem_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
_Noreturn void mem_exhausted(void);

/* A growable array. All zeros is empty; release with free(array.items). Growth moves the items,
 * so link them by index. The macros evaluate `array`, a pointer, more than once. */
#define ARRAY(type)              \
	struct {                 \
		type *items;     \
		size_t count;    \
		size_t capacity; \
	}

/* NOLINTBEGIN(bugprone-sizeof-expression): the items may well be pointers. */
#define ARRAY_RESERVE(array, wanted)                                                \
	((array)->items = mem_reserve((array)->items, &(array)->capacity, (wanted), \
				      sizeof *(array)->items))
/* NOLINTEND(bugprone-sizeof-expression) */

/* The value must not itself read or change the array. */
#define ARRAY_PUSH(array, ...)                           \
	((void)ARRAY_RESERVE(array, (array)->count + 1), \
	 (array)->items[(array)->count] = (__VA_ARGS__), (void)(array)->count++)

void *mem_grow(void *block, size_t *capacity, size_t wanted, size_t size)
	__attribute__((returns_nonnull));

static inline void *mem_reserve(void *block, size_t *capacity, size_t wanted, size_t size)
{
	return block && wanted <= *capacity ? block : mem_grow(block, capacity, wanted, size);
}

/* qsort() that accepts an empty array with no storage. */
static inline void mem_sort(void *items, size_t count, size_t size,
			    int (*compare)(const void *, const void *))
{
	if (count > 1)
		qsort(items, count, size, compare);
}

/* A binary search: for how many indexes `i` below `count` the condition holds. It must hold up to
 * some index, and for none from there on. */
#define SORTED_COUNT(i, count, ...)                                             \
	__extension__({                                                         \
		size_t sorted_low = 0, sorted_high = (count);                   \
		while (sorted_low < sorted_high) {                              \
			size_t i = sorted_low + (sorted_high - sorted_low) / 2; \
			if (__VA_ARGS__)                                        \
				sorted_low = (i) + 1;                           \
			else                                                    \
				sorted_high = (i);                              \
		}                                                               \
		sorted_low;                                                     \
	})
