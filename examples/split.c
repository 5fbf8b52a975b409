/* Spends 60%, 30% and 10% of its CPU time in three functions, so you can see that a profile is
 * right. It needs neither frame pointers nor debug info:
 *
 *	cc -O2 split.c -o split
 *	flamegraph -- ./split [SECONDS]
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static volatile uint64_t checksum = 1;

/* A macro, so that the time is each function's own. */
#define CHURN(steps)                               \
	do {                                       \
		uint64_t state = checksum;         \
		for (long n = steps; n > 0; n--) { \
			state ^= state << 13;      \
			state ^= state >> 7;       \
			state ^= state << 17;      \
		}                                  \
		checksum = state;                  \
	} while (0)

__attribute__((noinline)) void sixty(long steps)
{
	CHURN(6 * steps);
}

__attribute__((noinline)) void thirty(long steps)
{
	CHURN(3 * steps);
}

__attribute__((noinline)) void ten(long steps)
{
	CHURN(steps);
}

int main(int argc, char **argv)
{
	double seconds = argc > 1 ? strtod(argv[1], NULL) : 2;
	long rounds = 0;
	for (; (double)clock() < seconds * CLOCKS_PER_SEC; rounds++) {
		/* Rounds differ in length, so that they cannot fall into step with a sampler. */
		long steps = 1000000 + (long)(checksum % 1000000);
		sixty(steps);
		thirty(steps);
		ten(steps);
	}
	printf("%ld rounds\n", rounds);
	return 0;
}
