/* Where hooked functions lead. Four handlers deal with the usual calls at once, and hand the rest
 * to the general one. They count on the compiler to turn those last calls into jumps. */
#include "record/runtime/heap/heap_runtime.h"
#include "record/runtime/heap/marks.h"
#include "record/runtime/heap/sampler.h"

#include <link.h>

#define PARAMETERS uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e
#define ARGUMENTS a, b, c, d, e
#define CALL(addr, ...) ((uint64_t(*)(PARAMETERS))(addr))(__VA_ARGS__)
#define FRAME ((uintptr_t)__builtin_dwarf_cfa())
#define UNLIKELY(condition) __builtin_expect(condition, 0)

__attribute__((visibility("hidden"))) uint64_t hand_over(PARAMETERS, const struct hook *hook);
__attribute__((visibility("hidden"))) void handle_generally(void);

/* Both save a struct hooked_call, and have handle_saved_call() deal with it. */
#if defined(__x86_64__)
__asm__(".pushsection .text\n"
	".type hand_over, @function\n"
	".type handle_generally, @function\n"
	"hand_over:\n"
	"	.cfi_startproc\n"
	"	push %r9\n"
	"	.cfi_def_cfa_offset 16\n"
	".size hand_over, . - hand_over\n"
	"handle_generally:\n"
	"	endbr64\n"
	"	push %r11\n"
	"	.cfi_def_cfa_offset 24\n"
	"	mov 8(%rsp), %r11\n"
	"	mov %rbp, 8(%rsp)\n"
	"	lea 8(%rsp), %rbp\n"
	"	.cfi_def_cfa %rbp, 16\n"
	"	.cfi_offset %rbp, -16\n"
	"	.irp name, r11, r15, r14, r13, r12, rbx, rax, r10, r9, r8, rcx, rdx, rsi, rdi\n"
	"	push %\\name\n"
	"	.endr\n"
	"	mov %rsp, %rdi\n"
	"	and $-16, %rsp\n"
	"	call handle_saved_call\n"
	"	lea -120(%rbp), %rsp\n"
	"	.irp name, rdi, rsi, rdx, rcx, r8, r9, r10, rax\n"
	"	pop %\\name\n"
	"	.endr\n"
	"	cmpq $0, -16(%rbp)\n"
	"	mov -8(%rbp), %r11\n"
	"	leave\n"
	"	.cfi_def_cfa %rsp, 8\n"
	"	.cfi_restore %rbp\n"
	"	jne 1f\n"
	"	ret\n"
	"1:	jmp *-24(%rsp)\n"
	"	.cfi_endproc\n"
	".size handle_generally, . - handle_generally\n"
	".popsection");
#elif defined(__aarch64__)
__asm__(".pushsection .text\n"
	".balign 4\n"
	".type hand_over, %function\n"
	".type handle_generally, %function\n"
	"hand_over:\n"
	"	.cfi_startproc\n"
	"	mov x17, x5\n"
	".size hand_over, . - hand_over\n"
	"handle_generally:\n"
	"	hint 34\n" /* bti c */
	"	sub sp, sp, 256\n"
	"	.cfi_def_cfa_offset 256\n"
	"	.irp n, "
	"0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,17,18,19,20,21,22,23,24,25,26,27,28,29,30\n"
	"	str x\\n, [sp, 8 * \\n]\n"
	"	.endr\n"
	"	.cfi_offset x29, -24\n"
	"	.cfi_offset x30, -16\n"
	"	add x29, sp, 232\n"
	"	mov x0, sp\n"
	"	bl handle_saved_call\n"
	"	.irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,17,18,29,30\n"
	"	ldr x\\n, [sp, 8 * \\n]\n"
	"	.endr\n"
	"	add sp, sp, 256\n"
	"	.cfi_def_cfa_offset 0\n"
	"	.cfi_restore x29\n"
	"	.cfi_restore x30\n"
	"	cbnz x17, 1f\n"
	"	ret\n"
	"1:	br x17\n"
	"	.cfi_endproc\n"
	".size handle_generally, . - handle_generally\n"
	".popsection");
#endif

static inline uint64_t allocate(PARAMETERS, const struct hook *hook, uint64_t size, bool may_throw)
{
	uintptr_t key = heap_thread_key();
	struct heap_thread *thread = heap_thread_home(key);
	if (UNLIKELY(atomic_load_explicit(&thread->owner, memory_order_relaxed) != key))
		return hand_over(ARGUMENTS, hook);
	if (UNLIKELY(thread->calling_frame >= FRAME))
		return CALL(hook->original, ARGUMENTS);
	if (UNLIKELY(size >= thread->distance))
		return hand_over(ARGUMENTS, hook);
	thread->distance -= size;
	thread->calling_frame = FRAME - 1;
	uint64_t block = CALL(may_throw ? hook->nothrow : hook->original, ARGUMENTS);
	thread->calling_frame = 0;
	return may_throw && UNLIKELY(!block) ? CALL(hook->original, ARGUMENTS) : block;
}

static uint64_t handle_allocate(PARAMETERS, const struct hook *hook)
{
	return allocate(ARGUMENTS, hook, a, false);
}

static uint64_t handle_new(PARAMETERS, const struct hook *hook)
{
	return allocate(ARGUMENTS, hook, a, true);
}

static uint64_t handle_release(PARAMETERS, const struct hook *hook)
{
	if (UNLIKELY(marks_has((const void *)a)))
		return hand_over(ARGUMENTS, hook);
	return CALL(hook->original, ARGUMENTS);
}

static uint64_t handle_resize(PARAMETERS, const struct hook *hook)
{
	if (UNLIKELY(marks_has((const void *)a)))
		return hand_over(ARGUMENTS, hook);
	return allocate(ARGUMENTS, hook, b, false);
}

static uint64_t argument(const struct hooked_call *call, unsigned number, uint64_t otherwise)
{
	return number ? call->arguments[number - 1] : otherwise;
}

/* A product that overflows fails, and is not sampled. */
static uint64_t size_of(const struct hooked_call *call, struct allocator_signature signature)
{
	uint64_t size = argument(call, signature.size, UINT64_MAX), length = 0;
	if (!(signature.traits & ALLOCATOR_COPIES_STRING))
		return __builtin_mul_overflow(size, argument(call, signature.count, 1), &size)
			       ? UINT64_MAX
			       : size;
	const char *text = (const char *)call->arguments[0];
	while (text && length < size && text[length])
		length++;
	return length + 1;
}

/* The loader calls calloc() for a new library's symbol versions, after it has mapped the library.
 */
static void watch_loader(void)
{
	const struct r_debug *loader = (const struct r_debug *)flamekit_heap_runtime.loader_addr;
	if (loader && loader->r_state != RT_CONSISTENT)
		writer_mappings_changed();
}

/* Returns whether the call is done with. */
static bool run_allocation(struct hooked_call *call, const struct hook *hook,
			   struct heap_thread *thread)
{
	struct allocator_signature signature = hook->signature;
	const uint64_t *in = call->arguments;
	uint64_t size = size_of(call, signature), old = argument(call, signature.released, 0);
	/* Another thread may get the old address before the call has returned. */
	bool was_sampled = old && marks_has((const void *)old);
	if (was_sampled)
		sampler_set_aside(old);

	uint64_t distance = thread->distance, random = thread->random;
	thread->calling_frame = signature.traits & ALLOCATOR_RUST_SHIM ? 0 : (uintptr_t)call;
	uint64_t result = CALL(hook->nothrow ? hook->nothrow : hook->original, in[0], in[1], in[2],
			       in[3], in[4]);
	thread->calling_frame = 0;
	uint64_t block = !(signature.traits & ALLOCATOR_STORES) ? result
			 : (int)result				? 0
								: *(uint64_t *)in[0];

	if (was_sampled)
		sampler_settle(old, !block && size &&
					    !(signature.traits & ALLOCATOR_RELEASES_ON_FAILURE));
	bool was_counted = thread->distance != distance || thread->random != random;
	if (block && !was_counted) {
		if (size < thread->distance)
			thread->distance -= size;
		else
			sampler_allocated(thread, call, block, size,
					  signature.traits & ALLOCATOR_RUST_SHIM);
	}
	if (!block && hook->nothrow)
		return false;
	call->result = result;
	return true;
}

__attribute__((used)) static void handle_saved_call(struct hooked_call *call)
{
	const struct hook *hook = (const struct hook *)call->hook;
	struct allocator_signature signature = hook->signature;
	call->hook = hook->original;
	if (signature.traits & ALLOCATOR_EXITS) {
		sampler_report_exit();
		return;
	}
	if (signature.traits & ALLOCATOR_EXECUTES) {
		sampler_report_exec((const char *)call->arguments[0]);
		return;
	}
	if (!signature.size && !(signature.traits & ALLOCATOR_COPIES_STRING)) {
		uint64_t block = argument(call, signature.released, 0);
		if (marks_has((const void *)block))
			sampler_release(block);
		return;
	}
	watch_loader();
	struct heap_thread *thread = heap_thread_find();
	if (!thread)
		sampler_count_loss();
	else if (thread->calling_frame < hooked_call_sp(call) && run_allocation(call, hook, thread))
		call->hook = 0;
}

struct heap_runtime flamekit_heap_runtime = {
	.handlers = {[HOOK_ALLOCATE] = (uint64_t)handle_allocate,
		     [HOOK_NEW] = (uint64_t)handle_new,
		     [HOOK_RELEASE] = (uint64_t)handle_release,
		     [HOOK_RESIZE] = (uint64_t)handle_resize,
		     [HOOK_GENERAL] = (uint64_t)handle_generally},
	.threads_addr = (uint64_t)heap_threads,
	.threads_bytes = sizeof heap_threads,
	.marks_addr = (uint64_t)marks_tables,
};
