/* shares MODE MILLISECONDS [IDLE_THREADS]: divides its time between two functions in a way that is
 * hard to sample. It starts on a line of input or at its end, and prints the share of the first as
 * it has measured it, and the milliseconds of both. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long sink;
static double first_ms, second_ms;
static long steps_per_ms = 100000;

static double ms_on(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

__attribute__((noinline)) static void spin(double ms)
{
	for (long i = (long)(ms * (double)steps_per_ms); i > 0; i--)
		sink = sink * 31 + 7;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): it defines a function. */
#define TIMED(name, clock, total, body)           \
	__attribute__((noinline)) void name(void) \
	{                                         \
		double before = ms_on(clock);     \
		body;                             \
		total += ms_on(clock) - before;   \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

static void sleep_briefly(void)
{
	for (int i = 0; i < 20; i++) {
		spin(0.1);
		usleep(500);
	}
}

static void *spin_briefly(void *unused)
{
	double before = ms_on(CLOCK_THREAD_CPUTIME_ID);
	spin(0.6);
	first_ms += ms_on(CLOCK_THREAD_CPUTIME_ID) - before;
	return unused;
}

__attribute__((noinline)) void *first_in_thread(void *unused)
{
	spin_briefly(unused);
	sink++;
	return unused;
}

static void sync_a_file(void)
{
	static char bytes[256 << 10];
	static int fd;
	if (!fd)
		fd = open("/var/tmp", O_TMPFILE | O_WRONLY, 0600);
	for (int i = 0; i < 4; i++)
		if (pwrite(fd, bytes, sizeof bytes, 0) < 0 || fdatasync(fd) != 0)
			abort();
}

static void poll_nothing(void)
{
	struct epoll_event event;
	int poller = epoll_create1(0);
	if (epoll_wait(poller, &event, 1, 90) != 0)
		abort();
	close(poller);
}

TIMED(first_in_bursts, CLOCK_THREAD_CPUTIME_ID, first_ms, sleep_briefly())
TIMED(first_in_calls, CLOCK_THREAD_CPUTIME_ID, first_ms, sync_a_file())
TIMED(first_at_length, CLOCK_THREAD_CPUTIME_ID, first_ms, spin(7))
TIMED(second_briefly, CLOCK_THREAD_CPUTIME_ID, second_ms, spin(2))
TIMED(second_at_length, CLOCK_THREAD_CPUTIME_ID, second_ms, spin(21))
TIMED(first_wait, CLOCK_MONOTONIC, first_ms, usleep(400))
TIMED(second_wait, CLOCK_MONOTONIC, second_ms, usleep(2000))
TIMED(first_poll, CLOCK_MONOTONIC, first_ms, poll_nothing())
TIMED(second_sleep, CLOCK_MONOTONIC, second_ms, (spin(8), usleep(90000), spin(8)))

static void first_in_threads(void)
{
	for (int i = 0; i < 4; i++) {
		pthread_t thread;
		pthread_create(&thread, NULL, first_in_thread, NULL);
		pthread_join(thread, NULL);
	}
}

/* No sampler that looks from outside can keep up with these. */
static void first_in_children(void)
{
	for (int i = 0; i < 100; i++) {
		if (fork() == 0)
			_exit(0);
		wait(NULL);
	}
}

static void *idle(void *unused)
{
	pause();
	return unused;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*first)(void), (*second)(void);
	} modes[] = {
		{"steady", first_at_length, second_at_length},
		{"bursts", first_in_bursts, second_briefly},
		{"calls", first_in_calls, second_briefly},
		{"threads", first_in_threads, second_briefly},
		{"children", first_in_children, second_briefly},
		{"waits", first_wait, second_wait},
		{"timeouts", first_poll, second_sleep},
	};
	size_t mode = 0;
	while (argc > 2 && mode < sizeof modes / sizeof *modes &&
	       strcmp(argv[1], modes[mode].name) != 0)
		mode++;
	if (argc < 3 || mode == sizeof modes / sizeof *modes)
		return 2;
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	double before = ms_on(CLOCK_THREAD_CPUTIME_ID);
	spin(10);
	steps_per_ms =
		(long)(10 * (double)steps_per_ms / (ms_on(CLOCK_THREAD_CPUTIME_ID) - before));

	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 << 10);
	for (long i = argc > 3 ? strtol(argv[3], NULL, 10) : 0; i > 0; i--)
		pthread_create(&(pthread_t){0}, &small, idle, NULL);
	puts("ready");
	fflush(stdout);
	getchar();
	while (first_ms + second_ms < strtod(argv[2], NULL)) {
		modes[mode].first();
		modes[mode].second();
	}
	printf("%.2f %.0f\n", 100 * first_ms / (first_ms + second_ms), first_ms + second_ms);
	return 0;
}
