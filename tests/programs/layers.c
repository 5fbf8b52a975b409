/* Known stacks for perf.data files: two threads, an inlined function and time in the kernel.
 * Usage: layers [DEPTH [STATUS]], where DEPTH is how far `descend` calls itself. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

static volatile unsigned long sink;

static long thread_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static inline __attribute__((always_inline)) void stir(void)
{
	for (unsigned long i = 0; i < 300000; i++)
		sink += i;
}

KEEP static void grind(long ms)
{
	for (long end = thread_ms() + ms; thread_ms() < end;)
		stir();
}

KEEP static void descend(long depth)
{
	if (depth > 0)
		descend(depth - 1);
	else
		grind(120);
	sink++;
}

KEEP static void fetch_zeros(void)
{
	static char zeros[1 << 20];
	int fd = open("/dev/zero", O_RDONLY);
	for (long end = thread_ms() + 40; thread_ms() < end;)
		sink += read(fd, zeros, sizeof zeros);
	close(fd);
}

KEEP static void *assist(void *unused)
{
	pthread_setname_np(pthread_self(), "the helper");
	grind(60);
	sink++;
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t helper;
	pthread_create(&helper, NULL, assist, NULL);
	descend(argc > 1 ? atol(argv[1]) : 1);
	fetch_zeros();
	pthread_join(helper, NULL);
	return argc > 2 ? atoi(argv[2]) : 0;
}
