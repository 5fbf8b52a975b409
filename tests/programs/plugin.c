/* A library for hard_stacks.c. -DNAME names its busy function. */
#ifndef NAME
#define NAME busy
#endif

static volatile long sink;

__attribute__((noinline)) static void NAME(long steps)
{
	while (steps--)
		sink = steps;
}

void work(long steps)
{
	NAME(steps);
	sink = 0;
}
