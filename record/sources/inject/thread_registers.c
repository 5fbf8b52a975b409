#include "record/sources/inject/thread_registers.h"

#include <elf.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

static bool get_set(pid_t tid, long set, void *into, size_t size)
{
	struct iovec vector = {into, size};
	return ptrace(PTRACE_GETREGSET, tid, (void *)set, &vector) == 0 && vector.iov_len == size;
}

bool thread_registers_get(struct thread_registers *registers, pid_t tid)
{
	return get_set(tid, NT_PRSTATUS, &registers->all, sizeof registers->all);
}

bool thread_registers_set(const struct thread_registers *registers, pid_t tid)
{
	struct iovec vector = {(void *)&registers->all, sizeof registers->all};
	return ptrace(PTRACE_SETREGSET, tid, (void *)NT_PRSTATUS, &vector) == 0;
}

#if defined(__x86_64__)

#define RED_ZONE_BYTES 128
#define SYSCALL_BYTES 2
#define USER_CODE_SEGMENT 0x33
/* The kernel's own results for "start the call again". */
#define RESTART_FIRST 512
#define RESTART_LAST 514
#define RESTART_WITH_BLOCK 516

uint64_t thread_registers_pc(const struct thread_registers *registers)
{
	return registers->all.rip;
}

uint64_t thread_registers_sp(const struct thread_registers *registers)
{
	return registers->all.rsp;
}

void thread_registers_set_pc(struct thread_registers *registers, uint64_t pc)
{
	registers->all.rip = pc;
}

bool thread_registers_is_saved_pc(const uint64_t words[3])
{
	return words[1] >> 22 == 0 && words[1] & 2 && (uint16_t)words[2] == USER_CODE_SEGMENT;
}

struct span thread_registers_errand(void)
{
	return SPAN("\x0f\x05"		       /* syscall */
		    "\xb8\x0e\x00\x00\x00"     /* mov $SYS_rt_sigprocmask, %eax */
		    "\xbf\x02\x00\x00\x00"     /* mov $SIG_SETMASK, %edi */
		    "\x48\x89\xe6"	       /* mov %rsp, %rsi */
		    "\x31\xd2"		       /* xor %edx, %edx */
		    "\x41\xba\x08\x00\x00\x00" /* mov $8, %r10d */
		    "\x0f\x05"		       /* syscall */
		    "\x58\x58\x5f\x5e\x5a\x59" /* pop the mask, rax, rdi, rsi, rdx, rcx */
		    "\x41\x58\x41\x59"	       /* pop r8, r9 */
		    "\x41\x5a\x41\x5b"	       /* pop r10, r11 */
		    "\x9d"		       /* popf */
		    "\xc2\x80\x00");	       /* ret $RED_ZONE_BYTES */
}

uint64_t thread_registers_frame(const struct thread_registers *registers, pid_t tid,
				bool is_in_call, uint64_t signal_mask, struct buffer *frame)
{
	(void)tid;
	struct user_regs_struct r = registers->all;
	if (is_in_call &&
	    (-r.rax == RESTART_WITH_BLOCK || (-r.rax >= RESTART_FIRST && -r.rax <= RESTART_LAST))) {
		r.rax = -r.rax == RESTART_WITH_BLOCK ? SYS_restart_syscall : r.orig_rax;
		r.rip -= SYSCALL_BYTES;
	}
	const uint64_t words[] = {signal_mask, r.rax, r.rdi, r.rsi, r.rdx,    r.rcx,
				  r.r8,	       r.r9,  r.r10, r.r11, r.eflags, r.rip};
	buffer_add_bytes(frame, words, sizeof words);
	return r.rsp - RED_ZONE_BYTES - sizeof words;
}

void thread_registers_load_call(struct thread_registers *registers, uint64_t errand_addr,
				uint64_t frame_addr, const struct system_call *call)
{
	struct user_regs_struct *r = &registers->all;
	r->rip = errand_addr;
	r->rsp = frame_addr;
	r->orig_rax = UINT64_MAX; /* there is no call to start again */
	r->rax = (uint64_t)call->number;
	r->rdi = call->arguments[0];
	r->rsi = call->arguments[1];
	r->rdx = call->arguments[2];
	r->r10 = call->arguments[3];
	r->r8 = call->arguments[4];
	r->r9 = call->arguments[5];
}

int64_t thread_registers_result(const struct thread_registers *registers)
{
	return (int64_t)registers->all.rax;
}

#elif defined(__aarch64__)

#define SCALABLE_REGISTERS_ARE_LIVE 1
#define INVALID_STACK_FLAGS 0x7777 /* leaves the alternate stack as it is */

uint64_t thread_registers_pc(const struct thread_registers *registers)
{
	return registers->all.pc;
}

uint64_t thread_registers_sp(const struct thread_registers *registers)
{
	return registers->all.sp;
}

void thread_registers_set_pc(struct thread_registers *registers, uint64_t pc)
{
	registers->all.pc = pc;
}

bool thread_registers_is_saved_pc(const uint64_t words[3])
{
	(void)words;
	return false;
}

/* No jump leaves all registers alone, so it returns as from a signal. */
struct span thread_registers_errand(void)
{
	return SPAN("\x01\x00\x00\xd4"	 /* svc #0 */
		    "\x68\x11\x80\xd2"	 /* mov x8, #SYS_rt_sigreturn */
		    "\x01\x00\x00\xd4"); /* svc #0 */
}

/* Any system call discards them. */
static bool uses_scalable_registers(pid_t tid)
{
	struct {
		uint32_t size, max_size;
		uint16_t length, max_length, flags, reserved;
	} header;
	return get_set(tid, NT_ARM_SVE, &header, sizeof header) &&
	       header.flags & SCALABLE_REGISTERS_ARE_LIVE;
}

uint64_t thread_registers_frame(const struct thread_registers *registers, pid_t tid,
				bool is_in_call, uint64_t signal_mask, struct buffer *frame)
{
	struct user_fpsimd_struct vectors;
	if ((!is_in_call && uses_scalable_registers(tid)) ||
	    !get_set(tid, NT_PRFPREG, &vectors, sizeof vectors))
		return 0;
	struct fpsimd_context saved = {{FPSIMD_MAGIC, sizeof saved}, vectors.fpsr, vectors.fpcr};
	memcpy(saved.vregs, vectors.vregs, sizeof saved.vregs);

	struct {
		siginfo_t info;
		ucontext_t context;
	} whole = {0};
	mcontext_t *machine = &whole.context.uc_mcontext;
	whole.context.uc_stack.ss_flags = INVALID_STACK_FLAGS;
	memcpy(&whole.context.uc_sigmask, &signal_mask, sizeof signal_mask);
	memcpy(machine->regs, registers->all.regs, sizeof machine->regs);
	machine->sp = registers->all.sp;
	machine->pc = registers->all.pc;
	machine->pstate = registers->all.pstate;
	memcpy(machine->__reserved, &saved, sizeof saved);
	/* An empty record ends the list, and the kernel reads no further. */
	size_t size = (size_t)((char *)machine->__reserved - (char *)&whole) + sizeof saved + 16;
	buffer_add_bytes(frame, &whole, size);
	return (registers->all.sp - size) & ~UINT64_C(15);
}

void thread_registers_load_call(struct thread_registers *registers, uint64_t errand_addr,
				uint64_t frame_addr, const struct system_call *call)
{
	const uint64_t branch_type = 3u << 10;
	registers->all.pc = errand_addr;
	registers->all.sp = frame_addr;
	registers->all.pstate &= ~branch_type;
	registers->all.regs[8] = (uint64_t)call->number;
	memcpy(registers->all.regs, call->arguments, sizeof call->arguments);
}

int64_t thread_registers_result(const struct thread_registers *registers)
{
	return (int64_t)registers->all.regs[0];
}

#endif
