/* two_parts KIND MS: uses about so much CPU time in first_part() and second_part(), in a way that
 * is hard to sample fairly, and prints the percentage that first_part() really took. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noinline, noclone))
#endif
#define CROWD 100
#define FRAME_BYTES 1024
#define DEPTH ((2 << 20) / FRAME_BYTES)

static _Atomic int64_t first_ns, second_ns;
static pthread_barrier_t barrier;

static inline __attribute__((always_inline)) int64_t cpu_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline __attribute__((always_inline)) int64_t spin_until(int64_t end_ns)
{
	int64_t start_ns = cpu_ns(), now_ns = start_ns;
	for (; now_ns < end_ns; now_ns = cpu_ns())
		for (volatile int i = 0; i < 5000; i++)
			continue;
	return now_ns - start_ns;
}

APART static void first_part(int64_t end_ns)
{
	first_ns += spin_until(end_ns);
}

APART static void second_part(int64_t end_ns)
{
	second_ns += spin_until(end_ns);
}

static void *brief(void *waits)
{
	if (waits)
		pthread_barrier_wait(&barrier);
	first_part(cpu_ns() + 400000);
	return NULL;
}

static void run_threads(int count)
{
	pthread_t threads[CROWD];
	pthread_barrier_init(&barrier, NULL, count);
	for (int i = 0; i < count; i++)
		if (pthread_create(&threads[i], NULL, brief, count > 1 ? &barrier : NULL))
			exit(1);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	pthread_barrier_destroy(&barrier);
}

APART static void descend(int depth, void (*at_bottom)(void))
{
	volatile char frame[FRAME_BYTES];
	frame[0] = 0;
	if (depth)
		descend(depth - 1, at_bottom);
	else
		at_bottom();
	frame[FRAME_BYTES - 1] = frame[0];
}

static void first_for_a_while(void)
{
	first_part(cpu_ns() + 7000000);
}

APART static void fixed_work(void)
{
	uint64_t state = 1;
	for (int i = 0; i < 10000000; i++) {
		state *= 0x9e3779b97f4a7c15;
		__asm__ volatile("" : "+r"(state));
	}
}

static void run_first(const char *kind)
{
	if (!strcmp(kind, "crowd")) {
		run_threads(CROWD);
	} else if (!strcmp(kind, "relay")) {
		for (int i = 0; i < CROWD; i++)
			run_threads(1);
	} else if (!strcmp(kind, "bursts")) {
		for (int i = 0; i < CROWD; i++) {
			first_part(cpu_ns() + 200000);
			usleep(100 + rand() % 200);
		}
	} else if (!strcmp(kind, "deep")) {
		descend(DEPTH, first_for_a_while);
	} else {
		exit(2);
	}
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;
	/* "fixed ROUNDS" takes longer if it is slowed. Half of it is under the deep stack. */
	if (!strcmp(argv[1], "fixed")) {
		for (long round = atol(argv[2]); round > 0; round--) {
			descend(DEPTH, fixed_work);
			fixed_work();
		}
		return 0;
	}
	int64_t total_ns = atol(argv[2]) * 1000000;
	/* "loop MS HZ" spends the first quarter of each round in first_part(). */
	int64_t round_ns = argc > 3 ? 1000000000 / atol(argv[3]) : 0, start_ns = cpu_ns();
	for (int64_t at = start_ns; round_ns && at < start_ns + total_ns; at += round_ns) {
		first_part(at + round_ns / 4);
		second_part(at + round_ns);
	}
	while (!round_ns && first_ns + second_ns < total_ns) {
		run_first(argv[1]);
		second_part(cpu_ns() + first_ns - second_ns);
	}
	printf("first_part %.2f\n", 100.0 * first_ns / (first_ns + second_ns));
	return 0;
}
