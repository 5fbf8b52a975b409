/* It is slow, but the CPU is idle. Each request spends 50% of its time asleep between retries, 30%
 * waiting for a lock and only 20% computing, which is all that a CPU graph shows:
 *
 *	cc -O2 -g -pthread idle.c -o idle
 *	flamegraph --wall -- ./idle [REQUESTS]
 *
 * It prints the shares that it measured itself, to compare with the graph.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t flush_wanted, flush_begun;
static volatile unsigned long result;

static double now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* The mistake: it holds the lock while it waits for a slow disk. */
static void *flush_cache(void *unused)
{
	pthread_setname_np(pthread_self(), "flusher");
	while (sem_wait(&flush_wanted) == 0) {
		pthread_mutex_lock(&cache_lock);
		sem_post(&flush_begun);
		usleep(60000);
		pthread_mutex_unlock(&cache_lock);
	}
	return unused;
}

__attribute__((noinline)) void back_off(void)
{
	result += (unsigned long)usleep(100000);
}

__attribute__((noinline)) void look_up_in_cache(void)
{
	sem_post(&flush_wanted);
	sem_wait(&flush_begun);
	pthread_mutex_lock(&cache_lock);
	pthread_mutex_unlock(&cache_lock);
	result++;
}

__attribute__((noinline)) void compute_reply(void)
{
	for (double end = now() + 0.04; now() < end;)
		for (int i = 0; i < 20000; i++)
			result = result * 31 + 7;
}

int main(int argc, char **argv)
{
	pthread_t flusher;
	sem_init(&flush_wanted, 0, 0);
	sem_init(&flush_begun, 0, 0);
	pthread_create(&flusher, NULL, flush_cache, NULL);

	void (*const steps[])(void) = {back_off, look_up_in_cache, compute_reply};
	double spent[3] = {0}, start = now();
	for (long requests = argc > 1 ? strtol(argv[1], NULL, 10) : 10; requests > 0; requests--) {
		for (int i = 0; i < 3; i++) {
			double before = now();
			steps[i]();
			spent[i] += now() - before;
		}
	}
	double percent = 100 / (now() - start);
	printf("asleep %.1f%%, lock %.1f%%, computing %.1f%%\n", spent[0] * percent,
	       spent[1] * percent, spent[2] * percent);
	return 0;
}
