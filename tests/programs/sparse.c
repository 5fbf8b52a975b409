/* sparse MS [thread]: computes below a buffer whose upper pages are never touched. */
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

static volatile unsigned long sink;

__attribute__((noinline)) void *sparse(void *ms)
{
	volatile unsigned char room[40000];
	room[0] = 1;
	while (clock() / (CLOCKS_PER_SEC / 1000) < (long)ms)
		for (int i = 0; i < 100000; i++)
			sink += room[0];
	return NULL;
}

int main(int argc, char **argv)
{
	void *ms = (void *)strtol(argc > 1 ? argv[1] : "0", NULL, 10);
	pthread_t thread;
	if (argc > 2)
		return pthread_create(&thread, NULL, sparse, ms) || pthread_join(thread, NULL);
	return sparse(ms) != NULL || !sink;
}
