/* Allocates in ways whose right result is known. The first argument picks one. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define CHECK(condition) ((condition) ? (void)0 : abort())
/* NOLINTBEGIN(bugprone-macro-parentheses) */
/* A function of its own in the stack, whose block the compiler cannot drop. */
#define HOLDER(name, ...)                                 \
	__attribute__((noinline)) static void *name(void) \
	{                                                 \
		void *volatile block = (__VA_ARGS__);     \
		return block;                             \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

static void *volatile kept;
static void *aligned;
static volatile size_t too_much = SIZE_MAX / 2;
static volatile sig_atomic_t interrupted;
static char **arguments;

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): leaking is the point. */
HOLDER(by_malloc, malloc(1 * MIB))
HOLDER(by_calloc, calloc(2, MIB))
HOLDER(by_realloc, realloc(by_malloc(), 3 * MIB))
HOLDER(by_reallocarray, reallocarray(NULL, 4, MIB))
HOLDER(by_aligned_alloc, aligned_alloc(64, 5 * MIB))
HOLDER(by_memalign, memalign(64, 6 * MIB))
HOLDER(by_posix_memalign, posix_memalign(&aligned, 64, 7 * MIB) ? NULL : aligned)
HOLDER(by_valloc, valloc(8 * MIB))
HOLDER(by_pvalloc, pvalloc(9 * MIB))
HOLDER(early, malloc(30 * MIB))
HOLDER(late, malloc(20 * MIB))
HOLDER(in_child, malloc(10 * MIB))
HOLDER(small, malloc(1000))
HOLDER(brief, malloc(3000))

/* Not every allocator keeps to the rules for errno, so an argument turns those checks off. */
static bool errno_is(int number)
{
	return errno == number || arguments[2];
}

static void forms(void)
{
	void *(*const holders[])(void) = {by_malloc,	     by_calloc,	       by_realloc,
					  by_reallocarray,   by_aligned_alloc, by_memalign,
					  by_posix_memalign, by_valloc,	       by_pvalloc};
	for (size_t i = 0; i < sizeof holders / sizeof *holders; i++) {
		errno = EDOM;
		free(holders[i]());
		CHECK((kept = holders[i]()) && errno_is(EDOM));
	}
	CHECK(!(kept = malloc(too_much)) && errno_is(ENOMEM));
	CHECK(!(kept = calloc(too_much, 4)));
	CHECK(!(kept = realloc(late(), too_much)) && errno_is(ENOMEM));
}

/* 30 MiB at the peak, 20 at the end and 80 in all. */
static void phases(void)
{
	free(early());
	free(early());
	kept = late();
}

static void *volatile handed_over;

/* Keeps 16 MB, and frees other threads' blocks. */
static void *work(void *unused)
{
	prctl(PR_SET_NAME, "heap worker");
	for (int i = 0; i < 16000; i++) {
		kept = small();
		for (int n = 0; n < 10; n++)
			free(__atomic_exchange_n(&handed_over, brief(), __ATOMIC_ACQ_REL));
	}
	return unused;
}

static void fork_and_wait(void (*child)(void))
{
	int status;
	pid_t pid = fork();
	if (!pid) {
		child();
		_exit(0);
	}
	CHECK(waitpid(pid, &status, 0) == pid && status == 0);
}

static void churn(void)
{
	free(by_malloc());
}

/* Forks while the threads are in the middle of sampling. */
static void threads(void)
{
	pthread_t workers[4];
	for (int i = 0; i < 4; i++)
		CHECK(pthread_create(&workers[i], NULL, work, NULL) == 0);
	for (int i = 0; i < 30; i++)
		fork_and_wait(churn);
	for (int i = 0; i < 4; i++)
		pthread_join(workers[i], NULL);
}

static void free_inherited_and_leak(void)
{
	free(kept);
	kept = in_child();
	exit(0);
}

static void forks(void)
{
	kept = late();
	for (int i = 0; i < 3; i++)
		fork_and_wait(free_inherited_and_leak);
}

static void vfork_and_leak(void)
{
	/* NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork): it is what is tested. */
	pid_t child = vfork();
	if (child == 0) {
		execl("/bin/true", "true", NULL);
		_exit(1);
	}
	CHECK(waitpid(child, NULL, 0) == child);
	kept = in_child();
	exit(0);
}

static void vforks(void)
{
	fork_and_wait(vfork_and_leak);
}

static void execs(void)
{
	kept = in_child();
	closefrom(3);
	execv(arguments[2], arguments + 2);
	abort();
}

static void plugins(void)
{
	for (char **path = arguments + 2; *path; path++) {
		void *plugin = dlopen(*path, RTLD_NOW);
		CHECK(plugin);
		kept = ((void *(*)(void))dlsym(plugin, "plugin_run"))();
		dlclose(plugin);
	}
}

/* The plugin's calls do not go through the program's symbols. */
static void deepbind(void)
{
	void *plugin = dlopen(arguments[2], RTLD_NOW | RTLD_DEEPBIND);
	CHECK(plugin);
	((void (*)(void *))dlsym(plugin, "plugin_free"))(late());
	kept = ((void *(*)(void))dlsym(plugin, "plugin_run"))();
}

static void maps(void)
{
	kept = mmap(NULL, 40 * MIB, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
}

static void in_coroutine(void)
{
	kept = late();
	kept = NULL;
}

/* The coroutine's stack ends where memory does. */
static void coroutine(void)
{
	const size_t size = 64 << 10;
	char *stack =
		mmap(NULL, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	ucontext_t outer, inner;
	CHECK(stack != MAP_FAILED && munmap(stack + size, size) == 0 && getcontext(&inner) == 0);
	inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
	inner.uc_link = &outer;
	makecontext(&inner, in_coroutine, 0);
	swapcontext(&outer, &inner);
}

__attribute__((noinline)) static int recurse(int depth)
{
	volatile char padding[1000];
	padding[0] = 1;
	if (depth)
		return recurse(depth - 1) + padding[0];
	kept = late();
	return 0;
}

static void deep(void)
{
	recurse(100);
	recurse(1000);
}

static void crashes(void)
{
	kept = late();
	raise(SIGKILL);
}

static void on_interrupt(int signal)
{
	interrupted = signal;
}

/* Says how many milliseconds a wait of 3 s has taken. */
static void wait_for_timer(void)
{
	struct timespec before, after;
	int fd = epoll_create1(0);
	clock_gettime(CLOCK_MONOTONIC, &before);
	CHECK(epoll_wait(fd, &(struct epoll_event){0}, 1, 3000) == 0);
	clock_gettime(CLOCK_MONOTONIC, &after);
	dprintf(STDOUT_FILENO, "%ld ",
		(after.tv_sec - before.tv_sec) * 1000 + (after.tv_nsec - before.tv_nsec) / 1000000);
}

static void hand_over_to_child(void)
{
	int status;
	pid_t pid = fork();
	if (pid)
		exit(waitpid(pid, &status, 0) != pid || status);
}

/* For each byte on stdin, answers with a line: "+" keeps 20 MiB more, "c" has a child keep 10, "p"
 * goes through phases(), and "!" allocates far more than the channel holds. After "f" a child
 * serves, "e" starts the program again without an answer, and "l" runs a plugin, "t" waits, and "w"
 * writes 1 MiB at once. Frees the last 20 on Ctrl-C. */
static void serve(void)
{
	sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt}, NULL);
	for (char command; !interrupted && read(STDIN_FILENO, &command, 1) == 1;) {
		if (command == '+')
			kept = late();
		if (command == 'c')
			fork_and_wait(free_inherited_and_leak);
		if (command == 'p')
			phases();
		if (command == 'f')
			hand_over_to_child();
		if (command == 'e')
			execv(arguments[0], arguments);
		if (command == 'l')
			((void *(*)(void))dlsym(dlopen(arguments[2], RTLD_NOW), "plugin_run"))();
		if (command == 't')
			wait_for_timer();
		if (command == 'w')
			CHECK(write(STDOUT_FILENO, calloc(1, MIB), MIB) == MIB);
		for (int i = 0; command == '!' && i < 100000; i++)
			churn();
		CHECK(write(STDOUT_FILENO, "done\n", 5) == 5);
	}
	free(kept);
}

/* Serves under a seccomp filter that kills it for memfd_create(), or else only for reboot(). */
static void filter(void)
{
	bool is_strict = arguments[2] && strcmp(arguments[2], "memfd_create") == 0;
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, is_strict ? SYS_memfd_create : SYS_reboot, 0,
			 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = {sizeof steps / sizeof *steps, steps};
	kept = in_child();
	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
	      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
	serve();
}
/* NOLINTEND(clang-analyzer-unix.Malloc) */

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} ways[] = {
		{"forms", forms},	  {"phases", phases},	  {"threads", threads},
		{"forks", forks},	  {"execs", execs},	  {"plugins", plugins},
		{"coroutine", coroutine}, {"deep", deep},	  {"crashes", crashes},
		{"serve", serve},	  {"deepbind", deepbind}, {"maps", maps},
		{"filter", filter},	  {"vforks", vforks},
	};
	arguments = argv;
	for (size_t i = 0; argc > 1 && i < sizeof ways / sizeof *ways; i++)
		if (strcmp(argv[1], ways[i].name) == 0)
			ways[i].run();
	return 0;
}
