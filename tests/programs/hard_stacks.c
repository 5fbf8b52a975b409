/* Spends a fifth of a second in the kind of stack that its first argument names. */
#define _GNU_SOURCE 1
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define NOT_INLINED __attribute__((noinline))
#define ONE_STEP (sink = 0) /* after a call, keeps it from becoming a jump */

static volatile unsigned sink;
static char **words;

static int has_time(void)
{
	static clock_t end;
	if (!end)
		end = clock() + CLOCKS_PER_SEC / 5;
	return clock() < end;
}

NOT_INLINED void spin(void)
{
	while (has_time())
		for (unsigned i = 0; i < 1000000; i++)
			sink = i;
}

NOT_INLINED void aligned(void)
{
	volatile unsigned char room[256] __attribute__((aligned(128)));
	volatile unsigned char *more = alloca(sink % 64 + 100);
	room[0] = more[0] = 1;
	spin();
	sink = room[0] + more[0];
}

NOT_INLINED void plain(void)
{
	aligned();
	ONE_STEP;
}

NOT_INLINED void *in_thread(void *unused)
{
	plain();
	ONE_STEP;
	return unused;
}

NOT_INLINED void thread(void)
{
	pthread_t id;
	pthread_create(&id, NULL, in_thread, NULL);
	pthread_join(id, NULL);
}

NOT_INLINED void inner_handler(int number)
{
	spin();
	sink = number;
}

NOT_INLINED void outer_handler(int number)
{
	raise(SIGUSR2);
	sink = number;
}

NOT_INLINED void signals(void)
{
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = outer_handler}, NULL);
	sigaction(SIGUSR2, &(struct sigaction){.sa_handler = inner_handler}, NULL);
	raise(SIGUSR1);
	ONE_STEP;
}

NOT_INLINED void other_stack(void)
{
	static char room[1 << 16];
	stack_t stack = {.ss_sp = room, .ss_size = sizeof room};
	struct sigaction action = {.sa_handler = inner_handler, .sa_flags = SA_ONSTACK};
	sigaltstack(&stack, NULL);
	sigaction(SIGUSR1, &action, NULL);
	raise(SIGUSR1);
	ONE_STEP;
}

NOT_INLINED void vdso(void)
{
	struct timespec now;
	while (has_time())
		for (int i = 0; i < 50000; i++)
			clock_gettime(CLOCK_MONOTONIC, &now);
}

NOT_INLINED void stubs(void)
{
	while (has_time())
		for (int i = 0; i < 200000; i++)
			sink = pthread_getconcurrency() + strlen(words[sink & 1]) * 0;
}

NOT_INLINED void recurse(int depth)
{
	if (depth > 1)
		recurse(depth - 1);
	else
		spin();
	ONE_STEP;
}

NOT_INLINED void wide(int depth)
{
	volatile unsigned char room[4096];
	room[0] = 1;
	if (depth > 1)
		wide(depth - 1);
	else
		spin();
	sink = room[0];
}

static void count_signal(int number)
{
	sink = number;
}

NOT_INLINED void many_signals(void)
{
	signal(SIGUSR1, count_signal);
	while (has_time())
		for (int i = 0; i < 100; i++)
			raise(SIGUSR1);
}

static void *do_nothing(void *unused)
{
	return unused;
}

NOT_INLINED void many_threads(void)
{
	pthread_t thread;
	while (has_time() && pthread_create(&thread, NULL, do_nothing, NULL) == 0)
		pthread_join(thread, NULL);
}

/* Libraries that take turns usually get the same addresses. */
NOT_INLINED void plugins(void)
{
	for (int i = 0; has_time(); i++) {
		void *library = dlopen(words[2 + i % 2], RTLD_LAZY);
		void (*work)(long) = (void (*)(long))dlsym(library, "work");
		work(atol(words[4]));
		dlclose(library);
	}
}

NOT_INLINED void children(void)
{
	for (int i = 0; i < 20; i++) {
		if (fork() == 0) {
			for (unsigned step = 0; step < 10000000; step++)
				sink = step;
			_exit(0);
		}
		wait(NULL);
	}
}

#ifdef __GLIBC__
NOT_INLINED void coroutine(void)
{
	static ucontext_t here, there;
	static char room[1 << 16];
	getcontext(&there);
	there.uc_stack = (stack_t){.ss_sp = room, .ss_size = sizeof room};
	there.uc_link = &here;
	makecontext(&there, plain, 0);
	swapcontext(&here, &there);
}
#endif

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} kinds[] = {
		{"plain", plain},
		{"thread", thread},
		{"signals", signals},
		{"vdso", vdso},
		{"stubs", stubs},
		{"plugins", plugins},
		{"other_stack", other_stack},
		{"children", children},
		{"many_signals", many_signals},
		{"many_threads", many_threads},
#ifdef __GLIBC__
		{"coroutine", coroutine},
#endif
	};
	words = argv;
	for (size_t i = 0; argc > 1 && i < sizeof kinds / sizeof *kinds; i++)
		if (strcmp(argv[1], kinds[i].name) == 0)
			kinds[i].run();
	if (argc > 2 && strcmp(argv[1], "recurse") == 0)
		recurse(atoi(argv[2]));
	if (argc > 2 && strcmp(argv[1], "wide") == 0)
		wide(atoi(argv[2]));
	return 0;
}
