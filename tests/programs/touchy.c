/* touchy KIND: does something that a sampler inside the process could spoil, works in work()
 * meanwhile, and prints what it saw. It prints the same whenever nothing interferes. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <threads.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define WORK_MS 200
#define FILTER_MODE 2

static char **arguments;
static volatile sig_atomic_t signal_counts[NSIG];
static void *volatile kept;

static long cpu_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

__attribute__((noinline)) static void work(void)
{
	kept = malloc(8 << 20);
	for (long end = cpu_ms() + WORK_MS; cpu_ms() < end;)
		for (volatile int i = 0; i < 20000; i++)
			continue;
}

static void report_child(pid_t child)
{
	int status = -1;
	waitpid(child, &status, 0);
	printf("child %d\n", status);
}

static void count_signal(int number)
{
	signal_counts[number]++;
}

static void handles_all(void)
{
	for (int number = 1; number < NSIG; number++)
		signal(number, count_signal);
	work();
	for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
		raise(number);
	for (int number = 1; number < NSIG; number++)
		printf("%d ", signal_counts[number]);
}

static void blocks_all(void)
{
	sigset_t all, found;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	work();
	printf("waited %d\n", sigtimedwait(&all, NULL, &(struct timespec){0}));
	sigprocmask(SIG_SETMASK, NULL, &found);
	for (int number = 1; number < NSIG; number++)
		printf("%d", sigismember(&found, number));
}

static void resets_all(void)
{
	pid_t child = fork();
	if (!child) {
		static const long by_default[4];
		for (int number = 1; number < NSIG; number++)
			syscall(SYS_rt_sigaction, number, by_default, NULL, 8);
		work();
		_exit(0);
	}
	report_child(child);
}

static void profiles_itself(void)
{
	signal(SIGPROF, count_signal);
	setitimer(ITIMER_PROF, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL);
	work();
	printf("profiled %d\n", signal_counts[SIGPROF] > 0);
}

static void tiny_signal_stack(void)
{
	static char memory[2][8192];
	stack_t found, own = {.ss_sp = memory[1], .ss_size = 2048};
	sigaltstack(NULL, &found);
	printf("at first %d\n", found.ss_flags);
	printf("set %d\n", sigaltstack(&own, NULL));
	work();
	sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, &found);
	printf("ours %d, intact %d\n", found.ss_sp == own.ss_sp, !memory[0][8191]);
}

/* There is no room for a signal frame above the guard page. */
static void tiny_coroutine(void)
{
#ifdef __GLIBC__
	static ucontext_t outer, inner;
	long page = sysconf(_SC_PAGESIZE);
	char *memory =
		mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	mprotect(memory, page, PROT_NONE);
	free(malloc(1 + !cpu_ms()));
	getcontext(&inner);
	inner.uc_stack = (stack_t){.ss_sp = memory + page, .ss_size = 1024};
	inner.uc_link = &outer;
	makecontext(&inner, work, 0);
	swapcontext(&outer, &inner);
#endif
}

static void *sleep_for_ever(void *unused)
{
	for (;;)
		pause();
	return unused;
}

static int work_in_thread(void *unused)
{
	work();
	return unused ? 0 : 42;
}

static void cancels(void)
{
	for (int round = 0; round < 3; round++) {
		pthread_t sleeper;
		void *result;
		pthread_create(&sleeper, NULL, sleep_for_ever, NULL);
		usleep(20000);
		pthread_cancel(sleeper);
		pthread_join(sleeper, &result);
		printf("cancelled %d\n", result == PTHREAD_CANCELED);
	}
	thrd_t thread;
	int result;
	thrd_create(&thread, work_in_thread, NULL);
	thrd_join(thread, &result);
	printf("result %d\n", result);
}

static void long_calls(void)
{
	static char bytes[1 << 20];
	int ends[2], poller = epoll_create1(0), spoilt = 0;
	if (pipe(ends))
		exit(1);
	if (!fork()) {
		close(ends[1]);
		while (read(ends[0], bytes, sizeof bytes) > 0)
			continue;
		_exit(0);
	}
	for (long end = cpu_ms() + WORK_MS; cpu_ms() < end;) {
		spoilt += writev(ends[1], &(struct iovec){bytes, sizeof bytes}, 1) != sizeof bytes;
		spoilt += epoll_wait(poller, &(struct epoll_event){0}, 1, 1) < 0;
	}
	close(ends[1]);
	wait(NULL);
	work();
	printf("spoilt %d\n", spoilt);
}

static void fails_to_exec(void)
{
	execl("/no/such/program", "none", NULL);
	printf("failed %d\n", errno);
	execlp("no-such-program", "none", NULL);
	printf("failed %d\n", errno);
	work();
}

static void spawns_bare(void)
{
	pid_t child;
	char *command[] = {arguments[0], "tells", NULL}, *environment[] = {"ONLY=this", NULL};
	posix_spawn(&child, command[0], NULL, NULL, command, environment);
	report_child(child);
}

static void tells(void)
{
	work();
	for (char **entry = environ; *entry; entry++)
		puts(*entry);
}

static void closes_all(void)
{
	for (int fd = 3; fd < 1024; fd++)
		close(fd);
	execl(arguments[0], arguments[0], "works", NULL);
}

/* From here on, anything but write and exit is fatal. musl has no headers for this. */
static void filters(void)
{
	enum {
		LOAD = 0x20,
		IF_EQUAL = 0x15,
		RETURN = 6,
		ALLOW = 0x7fff0000,
		KILL = 0
	};
	struct rule {
		unsigned short code;
		unsigned char if_so, if_not;
		unsigned operand;
	} rules[] = {{LOAD, 0, 0, 0},
		     {IF_EQUAL, 2, 0, SYS_write},
		     {IF_EQUAL, 1, 0, SYS_exit},
		     {RETURN, 0, 0, KILL},
		     {RETURN, 0, 0, ALLOW}};
	struct {
		unsigned short count;
		struct rule *rules;
	} filter = {sizeof rules / sizeof *rules, rules};
	work();
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, FILTER_MODE, &filter))
		exit(1);
	for (volatile long i = 0; i < 50000000; i++)
		continue;
	syscall(SYS_exit, write(1, "alive\n", 6) != 6);
}

static void changes_root(void)
{
	printf("entered %d\n", unshare(CLONE_NEWUSER) == 0 && chroot(arguments[2]) == 0);
	fflush(stdout);
	pid_t child = fork();
	if (!child) {
		work();
		_exit(0);
	}
	report_child(child);
}

static void stops_child(void)
{
	pid_t child = fork();
	if (!child)
		for (;;)
			free(kept = malloc(1 << 16));
	for (int round = 0; round < 200; round++) {
		usleep(200);
		kill(child, SIGSTOP);
		waitpid(child, NULL, WUNTRACED);
		for (int i = 0; i < 10; i++)
			free(kept = malloc(1 << 16));
		kill(child, SIGCONT);
	}
	kill(child, SIGKILL);
	report_child(child);
	work();
}

/* Writes over the start of the memory that it shares with the recorder. */
static void scribbles(void)
{
	work();
	usleep(300000);
	FILE *maps = fopen("/proc/self/maps", "r");
	for (char line[512]; fgets(line, sizeof line, maps);) {
		unsigned *words = (unsigned *)strtoul(line, NULL, 16);
		for (int i = 12; strstr(line, "flamekit-channel") && i < 1 << 18; i++)
			words[i] = rand() % 4 ? (unsigned)rand() % 40000 : (unsigned)rand();
	}
	work();
}

int main(int argc, char **argv)
{
#define KIND(name)          \
	{                   \
#name, name \
	}
	static const struct {
		const char *name;
		void (*run)(void);
	} kinds[] = {{"works", work},	   KIND(handles_all),	  KIND(blocks_all),
		     KIND(resets_all),	   KIND(profiles_itself), KIND(tiny_signal_stack),
		     KIND(tiny_coroutine), KIND(cancels),	  KIND(long_calls),
		     KIND(fails_to_exec),  KIND(spawns_bare),	  KIND(tells),
		     KIND(closes_all),	   KIND(filters),	  KIND(changes_root),
		     KIND(stops_child),	   KIND(scribbles)};
	arguments = argv;
	for (size_t i = 0; argc > 1 && i < sizeof kinds / sizeof *kinds; i++)
		if (!strcmp(argv[1], kinds[i].name)) {
			kinds[i].run();
			return 0;
		}
	return 2;
}
