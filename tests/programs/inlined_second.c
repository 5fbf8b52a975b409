/* A second unit for inlined.c, so that its tables do not start their sections. */
#include <stdlib.h>

static inline __attribute__((always_inline)) unsigned scramble(unsigned value)
{
	if (__builtin_expect(value > 1000, 0))
		exit(rand() + (int)value);
	return value * 31 + rand();
}

unsigned from_second_unit(unsigned value)
{
	return scramble(value) + scramble(value + 2);
}
