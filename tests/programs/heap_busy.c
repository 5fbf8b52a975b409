/* Eight threads that allocate, fork, load a library, start threads and take signals, and abort if
 * anything is amiss. For each line on stdin it waits until all have made progress, and answers
 * "HOOKED DESCRIPTORS MAPPINGS": whether malloc's code has changed, and how many of each it has. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition) \
	((condition) ? (void)0 : (fprintf(stderr, "failed: %s\n", #condition), abort()))
#define THREAD_COUNT 8
#define SLOT_COUNT 256
#define CODE_BYTES 16

static _Atomic unsigned long progress[THREAD_COUNT];
static unsigned char *_Atomic slots[SLOT_COUNT];
static const char *plugin_path;
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;

static uint32_t next_random(uint32_t *state)
{
	return (*state = *state * 1664525 + 1013904223) >> 8;
}

/* A block's first byte gives its size, and all the others repeat it. */
static size_t size_for(unsigned char mark)
{
	return 1 + (size_t)mark * mark / 16;
}

static void check_block(const unsigned char *block)
{
	CHECK(!block || memcmp(block, block + 1, size_for(*block) - 1) == 0);
}

static void allocate(uint32_t *state)
{
	for (int i = 0; i < 200; i++) {
		unsigned char mark = (unsigned char)next_random(state);
		unsigned char *_Atomic *slot = &slots[next_random(state) % SLOT_COUNT];
		unsigned char *block = atomic_exchange(slot, NULL);
		check_block(block);
		if (i % 4 == 0) {
			block = realloc(block, size_for(mark));
		} else {
			free(block);
			block = i % 4 == 1 ? calloc(size_for(mark), 1) : malloc(size_for(mark));
		}
		CHECK(block);
		free(atomic_exchange(slot, memset(block, mark, size_for(mark))));
	}
}

/* Keeps many registers and the flags in use. */
static void compute(uint32_t *state)
{
	uint64_t count = 20000 + next_random(state) % 1000, sum = 0, squares = 0;
	double real_sum = 0;
	for (uint64_t i = 1; i <= count; i++) {
		sum += i, squares += i * i, real_sum += (double)i;
		__asm__ volatile("" : "+r"(sum), "+r"(squares));
	}
	CHECK(sum == count * (count + 1) / 2 && real_sum == (double)sum &&
	      3 * squares == sum * (2 * count + 1));
	allocate(state);
}

static void fork_child(uint32_t *state)
{
	pid_t child = fork();
	if (!child) {
		allocate(state);
		if (next_random(state) % 2)
			execl("/bin/sh", "sh", "-c", ":", NULL);
		_exit(0);
	}
	int status;
	CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void load_plugin(uint32_t *state)
{
	pthread_mutex_lock(&loading);
	void *plugin = dlopen(plugin_path, RTLD_NOW);
	CHECK(plugin);
	free(((void *(*)(void))dlsym(plugin, "plugin_run"))());
	CHECK(dlclose(plugin) == 0);
	pthread_mutex_unlock(&loading);
	allocate(state);
}

static void *run_briefly(void *state)
{
	allocate(state);
	return NULL;
}

static void start_thread(uint32_t *state)
{
	pthread_t thread;
	CHECK(pthread_create(&thread, NULL, run_briefly, state) == 0 &&
	      pthread_join(thread, NULL) == 0);
}

static void sleep_in_full(uint32_t *state)
{
	struct timespec before, after;
	clock_gettime(CLOCK_MONOTONIC, &before);
	CHECK(nanosleep(&(struct timespec){0, 5000000}, NULL) == 0);
	clock_gettime(CLOCK_MONOTONIC, &after);
	CHECK((after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec - before.tv_nsec >=
	      5000000);
	allocate(state);
}

/* So that threads are often found with a signal's frame on their stack. */
static void on_alarm(int signal)
{
	int saved = errno;
	nanosleep(&(struct timespec){0, 200000 + signal}, NULL);
	errno = saved;
}

static void *work(void *argument)
{
	static void (*const jobs[THREAD_COUNT])(uint32_t *) = {
		allocate,   allocate,	 allocate,     compute,
		fork_child, load_plugin, start_thread, sleep_in_full};
	uint32_t index = (uint32_t)(uintptr_t)argument, state = index;
	sigset_t alarm, before, after;
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	pthread_sigmask(jobs[index] == allocate ? SIG_UNBLOCK : SIG_BLOCK, &alarm, NULL);
	pthread_sigmask(SIG_BLOCK, NULL, &before);
	for (;; progress[index]++) {
		for (int i = 0; i < 5; i++)
			jobs[index](&state);
		pthread_sigmask(SIG_BLOCK, NULL, &after);
		CHECK(memcmp(&before, &after, sizeof(uint64_t)) == 0);
		usleep(1000);
	}
	return NULL;
}

static void report(const unsigned char *code)
{
	pthread_mutex_lock(&loading);
	int descriptors = 0, mappings = 0;
	DIR *folder = opendir("/proc/self/fd");
	FILE *maps = fopen("/proc/self/maps", "r");
	CHECK(folder && maps);
	while (readdir(folder))
		descriptors++;
	for (int c; (c = getc(maps)) != EOF;)
		mappings += c == '\n';
	closedir(folder);
	fclose(maps);
	pthread_mutex_unlock(&loading);
	printf("%d %d %d\n", memcmp(code, dlsym(RTLD_DEFAULT, "malloc"), CODE_BYTES) != 0,
	       descriptors, mappings);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	CHECK(argc == 2);
	plugin_path = argv[1];
	unsigned char code[CODE_BYTES];
	memcpy(code, dlsym(RTLD_DEFAULT, "malloc"), sizeof code);
	sigset_t alarm;
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	pthread_sigmask(SIG_BLOCK, &alarm, NULL);
	sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART},
		  NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
	for (uintptr_t i = 0; i < THREAD_COUNT; i++)
		CHECK(pthread_create(&(pthread_t){0}, NULL, work, (void *)i) == 0);

	for (char line[16]; fgets(line, sizeof line, stdin); report(code)) {
		unsigned long before[THREAD_COUNT];
		for (int i = 0; i < THREAD_COUNT; i++)
			before[i] = progress[i];
		for (int i = 0; i < THREAD_COUNT; i++)
			while (progress[i] < before[i] + 2)
				usleep(1000);
	}
	CHECK(feof(stdin));
	_exit(0);
}
