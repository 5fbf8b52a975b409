/* all_night MODE NUMBER: what a recorder meets over a long time. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long sink;
static char **arguments;
static long number;

static double cpu_ms(void)
{
	struct timespec time;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

__attribute__((noinline)) static void spin(double ms)
{
	for (double end = cpu_ms() + ms; cpu_ms() < end;)
		for (int i = 0; i < 20000; i++)
			sink = sink * 31 + 7;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): it defines a function. */
#define PLACE(name)                                    \
	__attribute__((noinline)) void name(double ms) \
	{                                              \
		spin(ms);                              \
		sink += __COUNTER__;                   \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

PLACE(step_a)
PLACE(step_b)
PLACE(step_c)
PLACE(ticking)
PLACE(short_life)
PLACE(settled)

static void say(const char *word)
{
	puts(word);
	fflush(stdout);
}

/* Each line of input names a step, which works for NUMBER ms; or is "t", for some light work. */
static void obey(void)
{
	void (*const steps[])(double) = {step_a, step_b, step_c};
	say("ready");
	for (char line[8]; fgets(line, sizeof line, stdin); say("done")) {
		if (line[0] != 't')
			steps[(line[0] - 'a') % 3]((double)number);
		for (int i = 0; line[0] == 't' && i < 10; i++) {
			ticking(2);
			usleep(60000);
		}
	}
}

/* Starts NUMBER processes for each line of input. Each has code of its own, as under a JIT. */
static void churn(void)
{
	say("ready");
	for (char line[8]; fgets(line, sizeof line, stdin); say("done")) {
		ticking(40);
		for (long i = 0; i < number; i++) {
			if (vfork() == 0) { /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
				execl(arguments[0], arguments[0], "brief", "0", (char *)NULL);
				_exit(1);
			}
			wait(NULL);
		}
	}
}

static void brief(void)
{
	if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
	    MAP_FAILED)
		short_life(0.1);
}

static void *exec_again(void *unused)
{
	char left[32];
	short_life(2);
	snprintf(left, sizeof left, "%ld", number - 1);
	execl(arguments[0], arguments[0], "execs", left, (char *)NULL);
	return unused;
}

/* A second thread executes the program again, NUMBER times. Then it works for ever. */
static void execs(void)
{
	pthread_t thread;
	if (number > 0 && pthread_create(&thread, NULL, exec_again, NULL) == 0)
		pause();
	settled(1e9);
}

static void work(void)
{
	settled((double)number);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} modes[] = {
		{"obey", obey},	  {"churn", churn}, {"brief", brief},
		{"execs", execs}, {"work", work},
	};
	arguments = argv;
	number = argc > 2 ? atol(argv[2]) : 0;
	for (size_t i = 0; argc > 1 && i < sizeof modes / sizeof *modes; i++) {
		if (strcmp(argv[1], modes[i].name) == 0) {
			modes[i].run();
			return 0;
		}
	}
	return 2;
}
