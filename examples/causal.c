/* A program in which the widest frame of the flame graph is not worth optimising.
 *
 * Each block is compressed on one thread, while another computes its checksum and then indexes it.
 * compress() uses the most time, but its thread finishes first and waits. See docs/causal.md.
 *
 *	cc -O2 -g -pthread -I ../causal/include causal.c -o archive
 *	flamegraph -- ./archive
 *	stackcausal -- ./archive
 */
#include <flamekit/causal.h>

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>

#define BLOCKS 5000
#define STEPS_PER_UNIT 20000

static pthread_barrier_t block_done;

/* Stands in for real work. */
#define WORK(units, seed)                                           \
	uint64_t state = (seed);                                    \
	for (uint64_t i = 0; i < (units)*STEPS_PER_UNIT; i++)       \
		state = state * 0x9e3779b97f4a7c15 + (state >> 29); \
	return state

__attribute__((noinline)) static uint64_t compress(uint64_t block)
{
	WORK(70, block);
}

__attribute__((noinline)) static uint64_t checksum(uint64_t block)
{
	WORK(60, block);
}

__attribute__((noinline)) static uint64_t update_index(uint64_t block)
{
	WORK(40, block);
}

static void *compress_all(void *total)
{
	for (uint64_t block = 1; block <= BLOCKS; block++) {
		*(uint64_t *)total += compress(block);
		pthread_barrier_wait(&block_done);
	}
	return NULL;
}

int main(void)
{
	uint64_t compressed = 0, indexed = 0;
	pthread_t compressor;
	pthread_barrier_init(&block_done, NULL, 2);
	if (pthread_create(&compressor, NULL, compress_all, &compressed) != 0)
		return 1;
	for (uint64_t block = 1; block <= BLOCKS; block++) {
		indexed += update_index(checksum(block));
		pthread_barrier_wait(&block_done);
		CAUSAL_PROGRESS_NAMED("block");
	}
	pthread_join(compressor, NULL);
	printf("%016llx\n", (unsigned long long)(compressed ^ indexed));
	return 0;
}
