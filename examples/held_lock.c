/* A request is slow because it waits for a lock, and two other threads sleep for just as long.
 * Only one of them holds the lock meanwhile, and the graph names it above answer_request().
 *
 *	cc -O2 -g -pthread held_lock.c -o held_lock
 *	flamegraph --off-cpu --wakers --root -- ./held_lock
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SLOW_US 50000

static pthread_mutex_t index_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t rebuild_is_due, rebuild_has_begun;
static volatile long rebuilds, rotations, answers;

__attribute__((noinline)) static void rebuild_index(void)
{
	pthread_mutex_lock(&index_lock);
	sem_post(&rebuild_has_begun);
	usleep(SLOW_US);
	pthread_mutex_unlock(&index_lock);
	rebuilds++;
}

static void *run_indexer(void *unused)
{
	pthread_setname_np(pthread_self(), "indexer");
	while (sem_wait(&rebuild_is_due) == 0)
		rebuild_index();
	return unused;
}

__attribute__((noinline)) static void rotate_logs(void)
{
	usleep(SLOW_US);
	rotations++;
}

static void *run_logger(void *unused)
{
	pthread_setname_np(pthread_self(), "logger");
	while (rotations >= 0)
		rotate_logs();
	return unused;
}

__attribute__((noinline)) static void answer_request(void)
{
	pthread_mutex_lock(&index_lock);
	pthread_mutex_unlock(&index_lock);
	answers++;
}

int main(int argc, char **argv)
{
	long requests = argc > 1 ? strtol(argv[1], NULL, 10) : 40;
	pthread_t thread;
	sem_init(&rebuild_is_due, 0, 0);
	sem_init(&rebuild_has_begun, 0, 0);
	pthread_create(&thread, NULL, run_indexer, NULL);
	pthread_create(&thread, NULL, run_logger, NULL);
	while (answers < requests) {
		sem_post(&rebuild_is_due);
		sem_wait(&rebuild_has_begun);
		answer_request();
	}
	printf("answered %ld requests\n", answers);
	return 0;
}
