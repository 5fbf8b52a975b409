/* Keeps 5,000,000 bytes from stock(), and then spends 0.3 s of CPU time under fire() and glaze(),
 * for other profilers to record. */
#include <stdlib.h>
#include <time.h>

static volatile long sink;
static void *volatile kept;

static inline __attribute__((always_inline)) void knead(void)
{
	for (int i = 0; i < 1000000; i++)
		sink += i;
}

__attribute__((noinline)) void fire(void)
{
	while (clock() < CLOCKS_PER_SEC / 5)
		knead();
	sink++;
}

__attribute__((noinline)) void glaze(void)
{
	while (clock() < CLOCKS_PER_SEC * 3 / 10)
		knead();
	sink++;
}

__attribute__((noinline)) void stock(void)
{
	for (int i = 0; i < 50; i++)
		kept = malloc(100000); /* NOLINT(clang-analyzer-unix.Malloc) */
}

int main(void)
{
	stock();
	fire();
	glaze();
	return 0;
}
