#include "record/runtime/own_stack.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define PROBE_STEP 4096u /* the smallest page */
/* How much is copied of a coroutine's or a signal handler's stack, whose end is unknown. */
#define FOREIGN_STACK_BYTES (64u << 10)
#define MAX_STACK_SIZE ((uintptr_t)1 << 30)

extern void *__libc_stack_end;

/* glibc keeps a thread's descriptor at the top of its stack. pthread_getattr_np() would tell too,
 * but it allocates, and deadlocks if that allocation is the one being sampled. */
void own_stack_init(struct own_stack *stack)
{
	bool is_main = syscall(SYS_gettid) == getpid();
	stack->top = is_main ? (uintptr_t)__libc_stack_end : (uintptr_t)pthread_self();
	stack->low = stack->top;
}

/* The kernel reads the new mask before it finds the request invalid. Every sandbox allows this. */
static bool is_readable(uintptr_t address)
{
	return syscall(SYS_rt_sigprocmask, -1, address, NULL, sizeof(uint64_t)) == 0 ||
	       errno != EFAULT;
}

/* A guard page or a gap lies between our stack and any other. */
static bool is_on_own_stack(struct own_stack *stack, uintptr_t sp)
{
	if (sp >= stack->top || stack->top - sp > MAX_STACK_SIZE)
		return false;
	while (stack->low > sp) {
		uintptr_t page = (stack->low - 1) & ~(uintptr_t)(PROBE_STEP - 1);
		if (!is_readable(page))
			return false;
		stack->low = page;
	}
	return true;
}

static size_t copy_stack(struct own_stack *stack, uintptr_t sp, struct heap_allocation *allocation)
{
	size_t size;
	if (is_on_own_stack(stack, sp)) {
		allocation->stack_is_cut = stack->top - sp > HEAP_MAX_STACK_BYTES;
		size = allocation->stack_is_cut ? HEAP_MAX_STACK_BYTES : stack->top - sp;
	} else {
		/* The kernel's copy stops where the memory does. */
		struct iovec to = {allocation + 1, FOREIGN_STACK_BYTES};
		struct iovec from = {(void *)sp, FOREIGN_STACK_BYTES};
		long got = syscall(SYS_process_vm_readv, syscall(SYS_gettid), &to, 1, &from, 1, 0);
		allocation->stack_is_cut = got <= 0 || got == FOREIGN_STACK_BYTES;
		if (got > 0)
			return (size_t)got;
		size = PROBE_STEP - sp % PROBE_STEP;
	}
	memcpy(allocation + 1, (const void *)sp, size);
	return size;
}

/* The callee-saved registers, the stack pointer and the program counter, in perf's order. */
__attribute__((noinline)) void own_stack_capture(struct own_stack *stack,
						 struct heap_allocation *allocation)
{
	uint64_t *registers = allocation->registers;
#if defined(__x86_64__)
	__asm__ volatile("movq %%rbx, 0(%0)\n\t"
			 "movq %%rbp, 8(%0)\n\t"
			 "movq %%rsp, 16(%0)\n\t"
			 "leaq 0(%%rip), %%rax\n\t"
			 "movq %%rax, 24(%0)\n\t"
			 "movq %%r12, 32(%0)\n\t"
			 "movq %%r13, 40(%0)\n\t"
			 "movq %%r14, 48(%0)\n\t"
			 "movq %%r15, 56(%0)"
			 :
			 : "r"(registers)
			 : "rax", "memory");
	allocation->register_mask = 1u << 1 | 7u << 6 | 15u << 20;
	uintptr_t sp = registers[2];
#elif defined(__aarch64__)
	__asm__ volatile("stp x19, x20, [%0, 0]\n\t"
			 "stp x21, x22, [%0, 16]\n\t"
			 "stp x23, x24, [%0, 32]\n\t"
			 "stp x25, x26, [%0, 48]\n\t"
			 "stp x27, x28, [%0, 64]\n\t"
			 "stp x29, x30, [%0, 80]\n\t"
			 "mov x9, sp\n\t"
			 "adr x10, .\n\t"
			 "stp x9, x10, [%0, 96]"
			 :
			 : "r"(registers)
			 : "x9", "x10", "memory");
	allocation->register_mask = UINT64_C(0x3fff) << 19;
	uintptr_t sp = registers[12];
#else
	(void)registers; /* the recorder refuses --heap where it cannot unwind */
	allocation->register_mask = 0;
	uintptr_t sp = (uintptr_t)__builtin_frame_address(0);
#endif
	allocation->stack_bytes = (uint32_t)copy_stack(stack, sp, allocation);
}
