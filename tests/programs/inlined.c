/* Spends its time in main > outer > middle > inner, of which the last two are inlined. */
#include <stdlib.h>

unsigned from_second_unit(unsigned value);

static inline __attribute__((always_inline)) unsigned inner(unsigned value)
{
	/* Else the loop's own line takes a third of the samples. */
#pragma GCC unroll 8
	for (int i = 0; i < 10000; i++)
		value = (value ^ value >> 7) * 2654435761u; /* hot */
	return value;
}

static inline __attribute__((always_inline)) unsigned middle(unsigned value)
{
	if (value == 12345)
		abort();
	return inner(value) + 1; /* calls inner */
}

/* The linker can discard this one, and leaves its debug info behind. */
unsigned never_called(unsigned value)
{
	return middle(inner(value) * 3) + middle(value + 5);
}

__attribute__((noinline)) unsigned outer(unsigned value)
{
	return middle(value) * 3; /* calls middle */
}

int main(int argc, char **argv)
{
	unsigned value = from_second_unit(argc);
	for (long rounds = argc > 1 ? atol(argv[1]) : 8000; rounds > 0; rounds--)
		value = outer(value | 2);
	return value == 1;
}
