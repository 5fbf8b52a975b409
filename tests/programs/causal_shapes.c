/* Threaded programs in which the gain from speeding up first() or second() is known, since either
 * can really be shortened. Prints the nanoseconds per round, for every ten rounds.
 *
 * Usage: causal_shapes SHAPE SECONDS [FIRST% SECOND% [STEPS_PER_UNIT]]
 *
 *	join      branches of 100 and 60 units, joined every round at a barrier
 *	fork      the same with a new thread every round, which the kernel may put on a busy
 *processor lock      two threads, 30 units outside one mutex and 70 inside pipeline  a producer of
 *60 units and a consumer of 100, with a queue of 8 pingpong  60 units and 40 units in turn
 */
#include <flamekit/causal.h>

#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define QUEUE_LENGTH 8
#define ROUNDS_PER_LINE 10

static uint64_t first_steps, second_steps;
static double seconds;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int queued;
static pthread_barrier_t barrier;
static sem_t ping, pong;

/* A macro, so that each function's work is on one line of its own. */
#define WORK(steps, factor)                             \
	for (uint64_t i = 0, x = 1; i < (steps); i++) { \
		x = x * (factor) + (x >> 29);           \
		__asm__ volatile("" : "+r"(x));         \
	}

__attribute__((noinline)) static void first(uint64_t steps)
{
	WORK(steps, 0x9e3779b97f4a7c15)
}

__attribute__((noinline)) static void second(uint64_t steps)
{
	WORK(steps, 0xbf58476d1ce4e5b9)
}

/* One thread at a time. */
static void finish_round(void)
{
	static double start, mark;
	static unsigned rounds;
	CAUSAL_PROGRESS_NAMED("round");
	if (rounds++ % ROUNDS_PER_LINE)
		return;
	struct timespec clock;
	clock_gettime(CLOCK_MONOTONIC, &clock);
	double now = (double)clock.tv_sec + (double)clock.tv_nsec / 1e9;
	if (rounds == 1)
		start = now;
	else
		printf("%.0f\n", (now - mark) * 1e9 / ROUNDS_PER_LINE);
	mark = now;
	if (now - start > seconds)
		exit(0);
}

static pthread_t spawn(void *(*routine)(void *))
{
	pthread_t thread;
	if (pthread_create(&thread, NULL, routine, NULL) != 0)
		abort();
	return thread;
}

static void *short_branch(void *unused)
{
	second(second_steps);
	return unused;
}

static void fork_and_join(void)
{
	for (;;) {
		pthread_t thread = spawn(short_branch);
		first(first_steps);
		pthread_join(thread, NULL);
		finish_round();
	}
}

static void *lasting_branch(void *unused)
{
	(void)unused;
	for (;;) {
		second(second_steps);
		pthread_barrier_wait(&barrier);
	}
	return NULL;
}

static void join(void)
{
	pthread_barrier_init(&barrier, NULL, 2);
	spawn(lasting_branch);
	for (;;) {
		first(first_steps);
		pthread_barrier_wait(&barrier);
		finish_round();
	}
}

static void *contend(void *unused)
{
	(void)unused;
	for (;;) {
		first(first_steps);
		pthread_mutex_lock(&mutex);
		second(second_steps);
		finish_round();
		pthread_mutex_unlock(&mutex);
	}
	return NULL;
}

static void lock(void)
{
	spawn(contend);
	contend(NULL);
}

static void change_queue(int unless_length, int by)
{
	pthread_mutex_lock(&mutex);
	while (queued == unless_length)
		pthread_cond_wait(&changed, &mutex);
	queued += by;
	pthread_mutex_unlock(&mutex);
	pthread_cond_signal(&changed);
}

static void *produce(void *unused)
{
	(void)unused;
	for (;;) {
		first(first_steps);
		change_queue(QUEUE_LENGTH, 1);
	}
	return NULL;
}

static void pipeline(void)
{
	spawn(produce);
	for (;;) {
		change_queue(0, -1);
		second(second_steps);
		finish_round();
	}
}

static void *answer(void *unused)
{
	(void)unused;
	for (;;) {
		sem_wait(&ping);
		second(second_steps);
		sem_post(&pong);
	}
	return NULL;
}

static void pingpong(void)
{
	sem_init(&ping, 0, 0);
	sem_init(&pong, 0, 0);
	spawn(answer);
	for (;;) {
		first(first_steps);
		sem_post(&ping);
		sem_wait(&pong);
		finish_round();
	}
}

static uint64_t number_or(int argc, char **argv, int index, uint64_t otherwise)
{
	return index < argc ? strtoull(argv[index], NULL, 10) : otherwise;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
		uint64_t first_units, second_units;
	} shapes[] = {
		{"join", join, 100, 60},	{"fork", fork_and_join, 100, 60},
		{"lock", lock, 30, 70},		{"pipeline", pipeline, 60, 100},
		{"pingpong", pingpong, 60, 40},
	};
	uint64_t unit = number_or(argc, argv, 5, 20000);
	for (size_t i = 0; argc > 2 && i < sizeof shapes / sizeof *shapes; i++) {
		if (strcmp(argv[1], shapes[i].name) != 0)
			continue;
		seconds = strtod(argv[2], NULL);
		first_steps =
			shapes[i].first_units * unit * (100 - number_or(argc, argv, 3, 0)) / 100;
		second_steps =
			shapes[i].second_units * unit * (100 - number_or(argc, argv, 4, 0)) / 100;
		shapes[i].run();
	}
	return 2;
}
