/* Computes for a fifth of a second. */
#include <time.h>

static volatile unsigned long sink;

__attribute__((noinline)) void churn(void)
{
	for (unsigned long i = 0; i < 1000000; i++)
		sink += i;
}

int main(void)
{
	while (clock() < CLOCKS_PER_SEC / 5)
		churn();
	return 0;
}
