/* Programs with the habits that a preloaded profiler must put up with. Each works until it has
 * used the given processor time, however busy the machine is.
 *
 * Usage: causal_habits HABIT MILLISECONDS */
#define _GNU_SOURCE
#ifdef WITH_COZ
#include <coz.h>
#define CAUSAL_PROGRESS() COZ_PROGRESS
#define CAUSAL_PROGRESS_NAMED COZ_PROGRESS_NAMED
#define CAUSAL_BEGIN COZ_BEGIN
#define CAUSAL_END COZ_END
#else
#include <flamekit/causal.h>
#endif

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("")

static double limit_ms;
static volatile sig_atomic_t handled[NSIG];

static bool has_time(void)
{
	struct timespec used;
	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
	return (double)used.tv_sec * 1e3 + (double)used.tv_nsec / 1e6 < limit_ms;
}

APART static void helper(unsigned steps)
{
	for (volatile unsigned i = 0; i < steps; i++)
		continue;
}

APART static void large(void)
{
	helper(300000); /* the larger call */
	NO_TAIL_CALL();
}

APART static void small(void)
{
	helper(100000);
	NO_TAIL_CALL();
}

APART static void in_library(void)
{
	static char bytes[1 << 20];
	void *(*volatile fill)(void *, int, size_t) = memset;
	for (int i = 0; i < 10; i++)
		fill(bytes, i, sizeof bytes);
	NO_TAIL_CALL();
}

static void plain(void)
{
	do {
		large();
		small();
		CAUSAL_PROGRESS();
	} while (has_time());
}

static void library(void)
{
	while (has_time()) {
		in_library();
		CAUSAL_PROGRESS();
	}
}

static void latency(void)
{
	while (has_time()) {
		CAUSAL_BEGIN("request");
		small();
		CAUSAL_END("request");
		large();
	}
}

static void mismatched(void)
{
	CAUSAL_PROGRESS_NAMED("start");
	while (has_time()) {
		CAUSAL_BEGIN("req");
		small();
		CAUSAL_END("request");
	}
}

static void secretive(void)
{
	prctl(PR_SET_DUMPABLE, 0);
	plain();
}

static void pointless(void)
{
	while (has_time())
		large();
}

static void count_signal(int number)
{
	handled[number]++;
}

static void work_in_handler(int number)
{
	small();
	count_signal(number);
}

APART static void raises(void)
{
	raise(SIGUSR1);
	NO_TAIL_CALL();
}

static void handlers(void)
{
	for (int number = 1; number < SIGSYS; number++)
		signal(number, count_signal);
	signal(SIGUSR1, work_in_handler);
	setitimer(ITIMER_PROF, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL);
	raise(SIGSEGV);
	raise(SIGSTKFLT);
	while (has_time()) {
		raises();
		CAUSAL_PROGRESS();
	}
	printf("SEGV %d, STKFLT %d, PROF %d, IO %d\n", handled[SIGSEGV], handled[SIGSTKFLT],
	       handled[SIGPROF] > 0, handled[SIGIO]);
}

static void *work_unaware(void *unused)
{
	errno = EDOM;
	for (int i = 0; i < 20; i++)
		large();
	printf("errno %s\n", errno == EDOM ? "kept" : "lost");
	plain();
	return unused;
}

/* As a daemon does: blocks every signal, closes every descriptor, and ends its first thread. */
static void secluded(void)
{
	sigset_t all;
	pthread_t thread;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, NULL);
	pthread_create(&thread, NULL, work_unaware, NULL);
	for (int fd = STDERR_FILENO + 1; fd < 1024; fd++)
		close(fd);
	pthread_exit(NULL);
}

static void *answer_lines(void *fds)
{
	FILE *in = fdopen(((int *)fds)[0], "r");
	while (in && fgetc(in) != EOF)
		small();
	return NULL;
}

/* The C library does not call its own read() through the loader, so stdio's waits are hidden. */
static void hidden(void)
{
	static int fds[2];
	pthread_t thread;
	if (pipe(fds) != 0 || pthread_create(&thread, NULL, answer_lines, fds) != 0)
		abort();
	while (has_time() && write(fds[1], "", 1) == 1) {
		usleep(2000);
		CAUSAL_PROGRESS();
	}
}

static void *sleep_for_good(void *unused)
{
	pause();
	return unused;
}

/* As an event loop does: its input is there before it looks, and so large that reading takes long.
 */
static void queued(void)
{
	static char bytes[1 << 16];
	int fds[2], events = epoll_create1(0);
	struct epoll_event event = {EPOLLIN | EPOLLOUT | EPOLLET};
	pthread_t thread;
	if (socketpair(AF_UNIX, SOCK_STREAM, 0, fds) != 0 ||
	    pthread_create(&thread, NULL, sleep_for_good, NULL) != 0)
		abort();
	for (int i = 0; i < 2; i++)
		epoll_ctl(events, EPOLL_CTL_ADD, fds[i], &event);
	while (has_time() && write(fds[0], bytes, sizeof bytes) > 0) {
		small();
		epoll_wait(events, &event, 1, 0);
		if (read(fds[1], bytes, sizeof bytes) <= 0)
			abort();
		epoll_wait(events, &event, 1, 0);
		CAUSAL_PROGRESS();
	}
}

static void forked(void)
{
	if (fork() == 0)
		plain();
	else
		wait(NULL);
}

static void *check_mask(void *wanted)
{
	cpu_set_t mask;
	if (sched_getaffinity(0, sizeof mask, &mask) != 0 || !CPU_EQUAL(&mask, (cpu_set_t *)wanted))
		abort();
	return NULL;
}

/* Threads that inherit their processors or are given one, and some that end at once unjoined. */
static void placed(void)
{
	static cpu_set_t all, one;
	sched_getaffinity(0, sizeof all, &all);
	CPU_SET(sched_getcpu(), &one);
	for (int i = 0; i < 200; i++) {
		pthread_t thread;
		pthread_attr_t attributes;
		pthread_attr_init(&attributes);
		if (i % 2)
			pthread_attr_setaffinity_np(&attributes, sizeof one, &one);
		if (i % 3 == 0)
			pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
		if (pthread_create(&thread, &attributes, check_mask, i % 2 ? &one : &all) != 0)
			abort();
		if (i % 3)
			pthread_join(thread, NULL);
		pthread_attr_destroy(&attributes);
	}
	puts("masks kept");
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} habits[] = {
		{"plain", plain},	  {"library", library},	  {"latency", latency},
		{"pointless", pointless}, {"handlers", handlers}, {"secluded", secluded},
		{"forked", forked},	  {"hidden", hidden},	  {"mismatched", mismatched},
		{"secretive", secretive}, {"queued", queued},	  {"placed", placed},
	};
	for (size_t i = 0; argc == 3 && i < sizeof habits / sizeof *habits; i++) {
		if (strcmp(argv[1], habits[i].name) == 0) {
			limit_ms = strtod(argv[2], NULL);
			habits[i].run();
			return 0;
		}
	}
	return 2;
}
