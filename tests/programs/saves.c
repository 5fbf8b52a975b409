/* Takes a sample of itself on aarch64, inside a signal handler, and saves it for record_saved.c:
 * the 33 registers in perf's order, the size of the stack, the stack, and then a line
 * "START END OFFSET PATH" for each executable segment. */
#define _GNU_SOURCE 1
#include <alloca.h>
#include <link.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#define NOT_INLINED __attribute__((noinline))
#define HAS_RESTORER 0x04000000

static uint64_t words[34];
static char stack[1 << 16], **arguments;
static volatile sig_atomic_t waiting, taken, sink;

/* The kernel has this in its vDSO, which an emulator lacks. */
void return_from_handler(void);
#ifdef __aarch64__
__asm__(".text\n.globl return_from_handler\nnop\nreturn_from_handler: mov x8, #139\nsvc #0");
#endif

static void take_sample(int number, siginfo_t *info, void *context)
{
	if (!waiting || taken)
		return;
#ifdef __aarch64__
	const mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
	memcpy(words, machine->regs, sizeof machine->regs);
	words[31] = machine->sp;
	words[32] = machine->pc;
	words[33] = (uint64_t)arguments - machine->sp;
	memcpy(stack, (void *)machine->sp, words[33]);
#endif
	taken = number && info && context;
}

NOT_INLINED void wait_for_alarm(void)
{
	while (!taken)
		waiting = 1;
}

NOT_INLINED void on_signal(int number)
{
	wait_for_alarm();
	sink = number;
}

NOT_INLINED void with_alloca(void)
{
	volatile unsigned char *room = alloca(sink + 100);
	room[0] = 0;
	raise(SIGUSR1);
	sink = room[0];
}

/* Calls with_alloca() as a PLT and glibc's resolver would, with the same flaw in its tables. */
#ifndef RESOLVER
#define through_stub with_alloca
#else
void through_stub(void);
__asm__(".text\n.globl through_stub\nthrough_stub: stp x16, x30, [sp, #-16]!\n"
	".type resolver, %function\nresolver: .cfi_startproc\n.cfi_rel_offset x30, 8\n"
	"sub sp, sp, #32\n.cfi_adjust_cfa_offset 32\nbl with_alloca\nadd sp, sp, #32\n"
	"ldp x16, x30, [sp], #16\nret\n.cfi_endproc\n.size resolver, . - resolver");
#endif

NOT_INLINED void descend(int depth)
{
	if (depth > 1)
		descend(depth - 1);
	else
		through_stub();
	sink = 0;
}

static int save_segments(struct dl_phdr_info *module, size_t size, void *file)
{
	for (int i = 0; i < module->dlpi_phnum && size; i++) {
		const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
		unsigned long start = module->dlpi_addr + segment->p_vaddr;
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X)
			fprintf(file, "%lx %lx %lx %s\n", start, start + segment->p_memsz,
				segment->p_offset,
				*module->dlpi_name ? module->dlpi_name : *arguments);
	}
	return 0;
}

int main(int argc, char **argv)
{
	arguments = argv;
	sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = take_sample, .sa_flags = SA_SIGINFO},
		  NULL);
	uint64_t action[4] = {(uint64_t)on_signal, HAS_RESTORER, (uint64_t)return_from_handler};
	syscall(SYS_rt_sigaction, SIGUSR1, action, NULL, sizeof(uint64_t));
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 20000}, {0, 20000}}, NULL);
	descend(20);
	setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);

	FILE *file = fopen(argv[argc - 1], "wb");
	fwrite(words, sizeof words, 1, file);
	fwrite(stack, words[33], 1, file);
	dl_iterate_phdr(save_segments, file);
	return fclose(file);
}
