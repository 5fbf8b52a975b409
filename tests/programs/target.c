/* target MODE [NUMBER]: the things that a process can do while it is being recorded. It prints a
 * line once it is ready to be attached to. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FOREVER 600000

static volatile unsigned long sink;
static char **arguments;
static long number;

static double cpu_ms(void)
{
	struct timespec time;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

__attribute__((noinline)) static void spin(long ms)
{
	for (double end = cpu_ms() + (double)ms; cpu_ms() < end;)
		for (int i = 0; i < 50000; i++)
			sink = sink * 31 + 7;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): it defines a function. */
#define PLACE(name, body)                              \
	__attribute__((noinline)) void *name(void *ms) \
	{                                              \
		body;                                  \
		sink += __COUNTER__;                   \
		return ms;                             \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

PLACE(first_phase, spin((long)ms))
PLACE(second_phase, spin((long)ms))
PLACE(in_thread, spin((long)ms))
PLACE(in_child, spin((long)ms))
PLACE(in_grandchild, spin((long)ms))
PLACE(waits_for_ever, pause())
PLACE(waits_for_input, (void)getchar())

static pthread_t start(void *(*run)(void *), long ms)
{
	pthread_t thread;
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 256 << 10);
	if (pthread_create(&thread, &attributes, run, (void *)ms) != 0)
		abort();
	return thread;
}

static void ready(void)
{
	puts("ready");
	fflush(stdout);
}

static void phases(void)
{
	ready();
	first_phase((void *)number);
	second_phase((void *)(long)FOREVER);
}

/* On a line of input, starts a thread and a child process. */
static void grow(void)
{
	ready();
	waits_for_input(NULL);
	pid_t child = fork();
	if (child == 0) {
		in_child((void *)number);
		_exit(0);
	}
	pthread_join(start(in_thread, number), NULL);
	waitpid(child, NULL, 0);
}

/* With a pipe as its stdin, a descendant ends with the test. */
static bool fork_worker(void *(*run)(void *))
{
	if (fork() != 0)
		return false;
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	start(run, FOREVER);
	return true;
}

/* A child and a grandchild that are at work. With a number, the child forbids being inspected. */
static void family(void)
{
	if (fork_worker(in_child)) {
		if (!fork_worker(in_grandchild)) {
			prctl(PR_SET_DUMPABLE, !number);
			ready();
		}
		waits_for_input(NULL);
		_exit(0);
	}
	first_phase((void *)(long)FOREVER);
}

static void twins(void)
{
	prctl(PR_SET_NAME, "a;b c");
	pthread_t threads[] = {start(in_thread, number), start(in_thread, number)};
	pthread_join(threads[0], NULL);
	pthread_join(threads[1], NULL);
}

static void crowd(void)
{
	for (long i = 0; i < number; i++)
		start(waits_for_ever, 0);
	ready();
	first_phase((void *)(long)FOREVER);
}

static void churn(void)
{
	ready();
	for (;;)
		pthread_join(start(in_thread, 3), NULL);
}

static void *exec_again(void *ms)
{
	char left[32];
	in_thread(ms);
	snprintf(left, sizeof left, "%ld", number - 1);
	execl(arguments[0], arguments[0], "execs", left, (char *)NULL);
	abort();
}

/* The hardest kind of exec: from a second thread, while others run. */
static void execs(void)
{
	if (number > 0) {
		start(in_thread, FOREVER);
		start(exec_again, 2);
		first_phase((void *)(long)FOREVER);
	}
	second_phase((void *)100);
}

static void headless(void)
{
	start(in_thread, FOREVER);
	ready();
	pthread_exit(NULL);
}

static void crash(void)
{
	first_phase((void *)number);
	raise(SIGSEGV);
}

static void closed(void)
{
	prctl(PR_SET_DUMPABLE, 0);
	first_phase((void *)number);
}

static void stubborn(void)
{
	signal(SIGINT, SIG_IGN);
	signal(SIGTERM, SIG_IGN);
	phases();
}

static void *count_to(void *millions)
{
	for (volatile long left = (long)millions * 1000000; left > 0;)
		left--;
	return millions;
}

/* A fixed amount of work on two threads, so that it takes longer if it is slowed. */
static void work(void)
{
	pthread_t other = start(count_to, number);
	count_to((void *)number);
	pthread_join(other, NULL);
}

__attribute__((noinline)) void touch_pages(void)
{
	size_t page = (size_t)getpagesize();
	for (long i = 0; i < number; i++) {
		char *bytes = mmap(NULL, page, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		*bytes = 1;
		munmap(bytes, page);
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} modes[] = {
		{"phases", phases},	 {"grow", grow},	 {"twins", twins},
		{"crowd", crowd},	 {"churn", churn},	 {"execs", execs},
		{"crash", crash},	 {"headless", headless}, {"stubborn", stubborn},
		{"faults", touch_pages}, {"work", work},	 {"closed", closed},
		{"family", family},
	};
	/* Where Yama is on, a sibling may attach only by leave. */
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	arguments = argv;
	number = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
	for (size_t i = 0; argc > 1 && i < sizeof modes / sizeof modes[0]; i++) {
		if (strcmp(argv[1], modes[i].name) == 0) {
			modes[i].run();
			return 0;
		}
	}
	return 2;
}
