/* Work in known parts, for comparisons and ranges of time.
 *
 *	phases ROUNDS PERCENT	half() does half the work, times PERCENT / 100
 *	phases spike		steady(), 1 s of spike(), and steady(); prints when the spike ran
 *	phases hold BLOCKS	keeps that many blocks, and 2,000 more elsewhere
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static volatile unsigned long sink;
static void *volatile held;

/* Each step waits for the one before, and has a constant of its own so that no two are merged. */
#define WORK(name, constant)                                       \
	__attribute__((noinline)) static void name(long steps)     \
	{                                                          \
		unsigned long value = sink;                        \
		while (steps--)                                    \
			value = (value ^ value >> 7) * (constant); \
		sink = value;                                      \
	}

WORK(half, 0x9e3779b1)
WORK(fifth, 0x85ebca6b)
WORK(sixth, 0xc2b2ae35)
WORK(rest, 0x27d4eb2f)
WORK(steady, 0x165667b1)
WORK(spike, 0x61c88647)

static double now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_REALTIME, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void run_for(void (*work)(long), double seconds)
{
	for (double end = now() + seconds; now() < end;)
		work(200000);
}

__attribute__((noinline)) static void grows(long blocks)
{
	while (blocks--)
		held = malloc(1000);
}

__attribute__((noinline)) static void stays(void)
{
	for (int i = 0; i < 2000; i++)
		held = malloc(1001);
}

int main(int argc, char **argv)
{
	if (argc == 2) {
		run_for(steady, 0.2);
		double start = now();
		run_for(spike, 1);
		printf("%.6f %.6f\n", start, now());
		run_for(steady, 0.2);
	} else if (argc == 3 && strcmp(argv[1], "hold") == 0) {
		grows(atol(argv[2]));
		stays();
	} else if (argc == 3) {
		for (long round = atol(argv[1]); round > 0; round--) {
			half(150000 * atol(argv[2]));
			fifth(6000000);
			sixth(5000000);
			rest(4000000);
		}
	}
	return argc < 2;
}
