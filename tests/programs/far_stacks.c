/* far_stacks KIND MS: spends so much CPU time in spin(), far from main() in the way that KIND
 * names. It says "ready" once it is there. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noinline, noclone))
#endif
#define SEGMENT_BYTES (1 << 20)
#define RED_ZONE_BYTES (100 << 10)

static volatile unsigned sink;
static long spin_ms;
static _Thread_local uintptr_t stack_limit;

APART static void spin(void)
{
	puts("ready");
	fflush(stdout);
	for (clock_t end = clock() + spin_ms * (CLOCKS_PER_SEC / 1000); clock() < end;)
		for (unsigned i = 0; i < 1000000; i++)
			sink = i;
}

APART static void descend(int depth)
{
	volatile unsigned char frame[1024];
	frame[0] = 0;
	if (depth > 1)
		descend(depth - 1);
	else
		spin();
	sink = frame[0];
}

APART static void *deep(void *unused)
{
	descend(2000);
	sink = 0;
	return unused;
}

APART static void huge_frame(void)
{
	volatile unsigned char frame[1 << 20];
	frame[0] = 0;
	spin();
	sink = frame[0];
}

APART static void handler(int number)
{
	spin();
	sink = number;
}

APART static void alternate(void)
{
	sigaltstack(&(stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, NULL);
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK},
		  NULL);
	raise(SIGUSR1);
	sink = 0;
}

/* Calls the function on another stack, and leaves unwinders a way back, as Rust's stacker does. */
void call_on_stack(int *argument, void (*function)(int *), void *top);
__asm__(".text\n.type call_on_stack, %function\ncall_on_stack:\n.cfi_startproc\n"
#ifdef __x86_64__
	"push %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset rbp, -16\n"
	"mov %rsp, %rbp\n.cfi_def_cfa_register rbp\n"
	"mov %rdx, %rsp\ncall *%rsi\nmov %rbp, %rsp\npop %rbp\n.cfi_def_cfa rsp, 8\n"
#else
	"stp x29, x30, [sp, -16]!\n.cfi_def_cfa_offset 16\n.cfi_offset x29, -16\n"
	".cfi_offset x30, -8\nmov x29, sp\n.cfi_def_cfa_register x29\n"
	"mov sp, x2\nblr x1\nmov sp, x29\nldp x29, x30, [sp], 16\n.cfi_def_cfa sp, 0\n"
#endif
	"ret\n.cfi_endproc\n.size call_on_stack, . - call_on_stack\n");

APART static void grow(int *depth)
{
	volatile unsigned char frame[1024];
	int *volatile handed_over = depth;
	int deeper = *handed_over - 1;
	frame[0] = 0;
	if (!deeper) {
		spin();
	} else if ((uintptr_t)frame - stack_limit > RED_ZONE_BYTES && stack_limit) {
		grow(&deeper);
	} else {
		long page = sysconf(_SC_PAGESIZE);
		char *segment = mmap(NULL, SEGMENT_BYTES + 2 * page, PROT_NONE,
				     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		mprotect(segment += page, SEGMENT_BYTES, PROT_READ | PROT_WRITE);
		stack_limit = (uintptr_t)segment;
		call_on_stack(&deeper, grow, segment + SEGMENT_BYTES);
	}
	sink = frame[0];
}

APART static void *segments(void *unused)
{
	grow(&(int){2500});
	sink = 0;
	return unused;
}

/* As servers do, to have their code on huge pages. */
APART static void moved(void)
{
	extern char _init[], etext[];
	uintptr_t page = sysconf(_SC_PAGESIZE), start = (uintptr_t)_init & -page;
	size_t size = (((uintptr_t)etext + page - 1) & -page) - start;
	void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memcpy(copy, (void *)start, size);
	mprotect(copy, size, PROT_READ | PROT_EXEC);
	if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED)
		exit(1);
	mprotect((void *)start, size, PROT_READ | PROT_WRITE | PROT_EXEC);
	mprotect((void *)start, size, PROT_READ | PROT_EXEC);
	spin();
	sink = 0;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;
	spin_ms = atol(argv[2]);
	void *(*function)(void *) = strstr(argv[1], "deep") ? deep : segments;
	pthread_t thread;
	if (!strcmp(argv[1], "huge_frame"))
		huge_frame();
	else if (!strcmp(argv[1], "alternate"))
		alternate();
	else if (!strcmp(argv[1], "moved"))
		moved();
	else if (!strstr(argv[1], "thread"))
		function(NULL);
	else if (pthread_create(&thread, NULL, function, NULL) || pthread_join(thread, NULL))
		return 1;
	sink = 0;
	return 0;
}
