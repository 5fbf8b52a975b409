#include "record/runtime/own_stack.h"

#include "record/runtime/raw.h"

#include <sys/uio.h>

#define WORD sizeof(uintptr_t)
#define MAX_STACK_SIZE ((uintptr_t)1 << 30)
/* How much is copied of a coroutine's stack, whose end is unknown. */
#define PLAIN_STACK_BYTES (64u << 10)
/* A segment is a stack between two guard pages, to which a thread moves when it comes within a red
 * zone of the end of the one before. Its first frames point back at that one. */
#define MAX_SEGMENT_BYTES (8u << 20)
#define MAX_RED_ZONE_BYTES (256u << 10)
#define FIRST_FRAMES_BYTES 4096u
#define CHUNK_BYTES 512u
#define FAILURES_OF_PLAIN_STACK 16
#define MAX_SEGMENT_GUESSES 16
/* The frame that switched stacks lies this close below what it handed over. */
#define SWITCHING_FRAME_BYTES 1024u

struct copy {
	struct own_stack *stack;
	struct message *message;
	struct channel_stack *into;
	size_t left;
	long tid;
	uintptr_t way_back; /* the lowest pointer into the thread's own stack that was seen */
};

static uintptr_t page_of(uintptr_t address)
{
	return address & ~(uintptr_t)(RAW_PAGE_BYTES - 1);
}

/* A guard page or a gap lies between our stack and any other. */
static bool is_on_own_stack(struct own_stack *stack, uintptr_t address)
{
	if (address >= stack->top || stack->top - address > MAX_STACK_SIZE)
		return false;
	if (!stack->low)
		stack->low = stack->top;
	while (stack->low > address && !stack->low_is_final) {
		uintptr_t page = page_of(stack->low - 1);
		if (raw_is_readable(page))
			stack->low = page;
		else
			stack->low_is_final = true;
	}
	return stack->low <= address;
}

/* Each gives the edge of the readable memory around `address`; 0 if it is further than `limit`. */
static uintptr_t edge_above(uintptr_t address, size_t limit)
{
	for (uintptr_t page = page_of(address) + RAW_PAGE_BYTES; page - address <= limit;
	     page += RAW_PAGE_BYTES)
		if (!raw_is_readable(page))
			return page;
	return 0;
}

static uintptr_t edge_below(uintptr_t address, size_t limit)
{
	for (uintptr_t page = page_of(address); address - page <= limit; page -= RAW_PAGE_BYTES)
		if (!raw_is_readable(page - RAW_PAGE_BYTES))
			return page;
	return 0;
}

/* The kernel puts the environment just above the first frame. */
uintptr_t own_stack_main_top(char *const *environment)
{
	uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
	uintptr_t edge = edge_above(frame, MAX_STACK_SIZE), given = (uintptr_t)environment;
	return given > frame && given < edge ? given : edge;
}

/* Another thread may unmap any memory but the stack in use, so the kernel reads it for us. */
static size_t read_safely(struct copy *copy, void *to, uintptr_t from, size_t size)
{
	struct iovec local = {to, size}, remote = {(void *)from, size};
	if (!copy->tid)
		copy->tid = RAW(SYS_gettid);
	long got = RAW(SYS_process_vm_readv, copy->tid, &local, 1, &remote, 1);
	return got > 0 ? (size_t)got : 0;
}

/* A runtime may keep a pointer to its stack's far end, where nothing has ever been. */
static bool is_in_use(const struct own_stack *stack, uintptr_t address)
{
	for (uintptr_t at = address & ~(WORD - 1);
	     at + WORD <= stack->top && at < address + SWITCHING_FRAME_BYTES; at += WORD)
		if (*(const volatile uintptr_t *)at)
			return true;
	return false;
}

static void look_for_way_back(struct copy *copy, const char *bytes, size_t size)
{
	for (size_t at = 0; at + WORD <= size; at += WORD) {
		uintptr_t word = *(const uintptr_t *)(bytes + at);
		if ((!copy->way_back || word < copy->way_back) &&
		    is_on_own_stack(copy->stack, word) && is_in_use(copy->stack, word))
			copy->way_back = word & ~(WORD - 1);
	}
}

enum reading {
	IN_USE,		 /* sure to stay mapped */
	UNSURE,		 /* may end or vanish */
	UNSURE_SEARCHED, /* and is searched for the way back */
};

/* False if the piece ends short of `end`. */
static bool add_piece(struct copy *copy, uintptr_t start, uintptr_t end, enum reading reading)
{
	size_t size = end - start < copy->left ? end - start : copy->left, done = 0, room;
	if (copy->into->piece_count == CHANNEL_MAX_PIECES)
		return false;
	for (char *to; done < size && (to = message_room(copy->message, &room));) {
		size_t wanted = room < size - done ? room : size - done, got = wanted;
		if (reading == IN_USE)
			memcpy(to, (const void *)(start + done), wanted);
		else
			got = read_safely(copy, to, start + done, wanted);
		if (reading == UNSURE_SEARCHED)
			look_for_way_back(copy, to, got);
		message_advance(copy->message, got);
		done += got;
		if (got < wanted)
			break;
	}
	copy->into->pieces[copy->into->piece_count++] = (struct channel_piece){start, done};
	copy->left -= done;
	return done == end - start;
}

static bool is_copied(const struct copy *copy, uintptr_t end)
{
	for (uint32_t i = 0; copy->into && i < copy->into->piece_count; i++)
		if (copy->into->pieces[i].runtime_addr + copy->into->pieces[i].size == end)
			return true;
	return false;
}

/* The low end of a segment of this size that is not yet copied, if the word points into its red
 * zone; else 0. */
static uintptr_t segment_around(const struct copy *copy, uintptr_t word, size_t size)
{
	uintptr_t low = edge_below(word, MAX_RED_ZONE_BYTES);
	return low && word < low + size && !raw_is_readable(low + size) &&
			       raw_is_readable(low + size - WORD) && !is_copied(copy, low + size)
		       ? low
		       : 0;
}

/* Looks at the first frames of the segment that ends at `*end`. If they point into an earlier one,
 * which is of the same size, moves on to that. Else they may show the way back. */
static bool find_earlier_segment(struct copy *copy, uintptr_t *start, uintptr_t *end, size_t size)
{
	uintptr_t words[CHUNK_BYTES / WORD], tried_page = 0;
	unsigned guesses = 0;
	for (size_t depth = CHUNK_BYTES; depth <= FIRST_FRAMES_BYTES; depth += CHUNK_BYTES) {
		size_t got = read_safely(copy, words, *end - depth, sizeof words);
		look_for_way_back(copy, (const char *)words, got);
		for (size_t i = got / WORD; i-- && guesses < MAX_SEGMENT_GUESSES;) {
			uintptr_t word = words[i];
			if (word % sizeof(int) || word < MAX_SEGMENT_BYTES || *end - word <= size ||
			    page_of(word) == tried_page || is_on_own_stack(copy->stack, word) ||
			    !raw_is_readable(word))
				continue;
			guesses++;
			tried_page = page_of(word);
			uintptr_t low = segment_around(copy, word, size);
			if (!low)
				continue;
			word &= ~(WORD - 1);
			*start = word - low > SWITCHING_FRAME_BYTES ? word - SWITCHING_FRAME_BYTES
								    : low;
			*end = low + size;
			return true;
		}
	}
	return false;
}

/* Gives the size of the segment that holds `sp`, and its end; 0 if there is none. Finding that out
 * takes long, and a program with coroutines would have us do it every time. */
static size_t find_segment(struct copy *copy, uintptr_t sp, uintptr_t *end)
{
	struct own_stack *stack = copy->stack;
	if (stack->plain_at && sp - stack->plain_at + MAX_SEGMENT_BYTES < 2 * MAX_SEGMENT_BYTES)
		return 0;
	*end = edge_above(sp, MAX_SEGMENT_BYTES);
	uintptr_t low = *end ? edge_below(sp, MAX_SEGMENT_BYTES - (*end - sp)) : 0;
	uintptr_t start, earlier_end = *end;
	if (low && (find_earlier_segment(copy, &start, &earlier_end, *end - low) || copy->way_back))
		return *end - low;
	/* A segment that has just been entered shows no way back yet, so one failure proves
	 * nothing. */
	if (++stack->failed_searches % FAILURES_OF_PLAIN_STACK == 0)
		stack->plain_at = sp;
	return 0;
}

/* False, with nothing copied, unless `sp` is in a segment. */
static bool add_segments(struct copy *copy, uintptr_t sp)
{
	uintptr_t end;
	size_t size = find_segment(copy, sp, &end);
	if (!size)
		return false;
	bool is_whole = add_piece(copy, sp, end, UNSURE);
	while (is_whole && find_earlier_segment(copy, &sp, &end, size))
		is_whole = add_piece(copy, sp, end, UNSURE);
	copy->into->is_cut = !is_whole;
	return true;
}

static bool is_on_signal_stack(const struct own_stack *stack, uintptr_t sp)
{
	return sp >= stack->signal_low && sp < stack->signal_top;
}

bool own_stack_leads_to_top(struct own_stack *stack, uintptr_t sp)
{
	uintptr_t end;
	return is_on_signal_stack(stack, sp) || is_on_own_stack(stack, sp) ||
	       find_segment(&(struct copy){stack}, sp, &end);
}

void own_stack_copy(struct own_stack *stack, uintptr_t sp, size_t max_bytes,
		    struct message *message, struct channel_stack *into)
{
	struct copy copy = {stack, message, into, max_bytes};
	into->piece_count = into->is_cut = 0;
	if (is_on_signal_stack(stack, sp)) {
		add_piece(&copy, sp, stack->signal_top, UNSURE_SEARCHED);
	} else if (is_on_own_stack(stack, sp)) {
		into->is_cut = !add_piece(&copy, sp, stack->top, IN_USE);
	} else if (!add_segments(&copy, sp)) {
		into->is_cut = add_piece(&copy, sp, sp + PLAIN_STACK_BYTES, UNSURE_SEARCHED);
	}
	/* A sandbox may forbid the safe way. */
	if (into->piece_count && !into->pieces[0].size && raw_is_readable(sp)) {
		into->piece_count = 0;
		into->is_cut = true;
		add_piece(&copy, sp, page_of(sp) + RAW_PAGE_BYTES, IN_USE);
	}
	if (copy.way_back) {
		uintptr_t start = copy.way_back - SWITCHING_FRAME_BYTES;
		start = is_on_own_stack(stack, start) ? start : stack->low;
		into->is_cut |= !add_piece(&copy, start, stack->top, UNSURE);
	}
}

/* The callee-saved registers, the stack pointer and the program counter, in perf's order. */
__attribute__((noinline)) void own_stack_capture(struct own_stack *stack, size_t max_bytes,
						 struct message *message,
						 struct channel_stack *into)
{
	uint64_t *registers = into->registers;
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
	into->register_mask = 1u << 1 | 7u << 6 | 15u << 20;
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
	into->register_mask = UINT64_C(0x3fff) << 19;
	uintptr_t sp = registers[12];
#else
	(void)registers; /* the recorder loads no runtime where it cannot unwind */
	into->register_mask = 0;
	uintptr_t sp = (uintptr_t)__builtin_frame_address(0);
#endif
	own_stack_copy(stack, sp, max_bytes, message, into);
	/* A tail call would give up the frame that the registers describe. */
	__asm__ volatile("");
}
