#include "record/sources/ptrace/switched_stacks.h"

#include "record/sources/thread_capture.h"

#define WORD sizeof(uint64_t)
#define MAX_PIECES 31
#define MAX_BYTES (16u << 20)
/* A segment's first frames point back. Where the stack's end is unknown, more is searched. */
#define FIRST_FRAMES_BYTES 4096u
#define SEARCHED_BYTES (64u << 10)
/* The frame that switched stacks lies this close below what it handed over. */
#define SWITCHING_FRAME_BYTES 1024u
#define GOROUTINE_BYTES (16u << 10)

/* glibc and musl keep a thread's own data at the top of its stack, but for the first thread's. */
static bool is_own(const struct procfs_mapping *stack, struct stopped_thread thread)
{
	return span_is(stack->map.path, "[stack]") || (thread.thread_pointer >= stack->map.start &&
						       thread.thread_pointer < stack->map.end);
}

static bool is_copied(const struct switched_stacks *stacks, const struct procfs_mapping *stack)
{
	for (size_t i = 0; i < stacks->pieces.count; i++)
		if (stacks->pieces.items[i].runtime_addr >= stack->map.start &&
		    stacks->pieces.items[i].runtime_addr < stack->map.end)
			return true;
	return false;
}

/* A runtime may keep a pointer to its stack's far end, where nothing has ever been. */
static bool is_in_use(pid_t tid, uint64_t runtime_addr)
{
	static const char zeros[SWITCHING_FRAME_BYTES];
	char found[SWITCHING_FRAME_BYTES];
	return memcmp(found, zeros, thread_capture_read(tid, runtime_addr, found, sizeof found)) !=
	       0;
}

struct search {
	struct switched_stacks *stacks;
	const struct memory_map *map;
	struct stopped_thread thread;
	const struct procfs_mapping *first;
	uint64_t way_back; /* the lowest pointer into the thread's own stack */
};

/* Returns a pointer into a segment that is not yet copied, or 0. */
static uint64_t search_words(struct search *search, struct span words)
{
	const struct event_mmap *first = &search->first->map;
	uint64_t earlier = 0;
	for (uint64_t word; words.len >= WORD; words = span_drop(words, WORD)) {
		memcpy(&word, words.ptr, WORD);
		const struct procfs_mapping *stack = memory_map_stack_at(search->map, word);
		if (!stack || stack == search->first)
			continue;
		if (!is_own(stack, search->thread)) {
			if (stack->map.end - stack->map.start == first->end - first->start &&
			    !is_copied(search->stacks, stack))
				earlier = word;
		} else if ((!search->way_back || word < search->way_back) &&
			   is_in_use(search->thread.tid, word)) {
			search->way_back = word;
		}
	}
	return earlier;
}

/* Returns the last words of it. */
static struct span add_piece(struct search *search, uint64_t pointer)
{
	struct switched_stacks *stacks = search->stacks;
	const struct event_mmap *stack = &memory_map_stack_at(search->map, pointer)->map;
	uint64_t start = pointer - stack->start > SWITCHING_FRAME_BYTES
				 ? pointer - pointer % WORD - SWITCHING_FRAME_BYTES
				 : stack->start;
	size_t size = stack->end - start, left = MAX_BYTES - stacks->bytes.len;
	size = size < left ? size : left;
	char *copy = buffer_reserve(&stacks->bytes, size);
	size = thread_capture_read(search->thread.tid, start, copy, size);
	stacks->bytes.len += size;
	ARRAY_PUSH(&stacks->pieces, (struct event_piece){start, size});
	return span_drop((struct span){copy, size},
			 size > FIRST_FRAMES_BYTES ? size - FIRST_FRAMES_BYTES : 0);
}

/* Go runs its scheduler and its collector on another stack. Nothing marks off a goroutine's in the
 * heap, but the frame pointers lead there. */
static void add_goroutine(struct switched_stacks *stacks, const struct memory_map *map,
			  struct stopped_thread thread, struct span copy)
{
	uint64_t fp = thread.fp, inner = 0;
	while (fp > inner && fp - thread.sp < copy.len && copy.len - (fp - thread.sp) >= WORD) {
		inner = fp;
		memcpy(&fp, copy.ptr + (inner - thread.sp), WORD);
	}
	if (!inner || fp % WORD || fp - thread.sp < copy.len || !memory_map_has(map, fp) ||
	    memory_map_stack_at(map, fp))
		return;
	size_t size = thread_capture_read(
		thread.tid, fp, buffer_reserve(&stacks->bytes, GOROUTINE_BYTES), GOROUTINE_BYTES);
	stacks->bytes.len += size;
	ARRAY_PUSH(&stacks->pieces, (struct event_piece){fp, size});
}

static void add_segments(struct switched_stacks *stacks, const struct memory_map *map,
			 struct stopped_thread thread, struct span copy)
{
	static const struct procfs_mapping unknown;
	const struct procfs_mapping *first = memory_map_stack_at(map, thread.sp);
	if (first && is_own(first, thread))
		return;
	struct search search = {stacks, map, thread, first ? first : &unknown};
	/* An alternate stack may have a guard page too, and a signal's frame is large. */
	if (copy.len > SEARCHED_BYTES)
		copy = first ? span_drop(copy, copy.len - FIRST_FRAMES_BYTES)
			     : span_take(copy, SEARCHED_BYTES);
	for (uint64_t earlier;
	     (earlier = search_words(&search, copy)) && stacks->pieces.count + 1 < MAX_PIECES;)
		copy = add_piece(&search, earlier);
	if (search.way_back)
		add_piece(&search, search.way_back);
}

void switched_stacks_add(struct switched_stacks *stacks, const struct memory_map *map,
			 struct stopped_thread thread, struct event_sample *sample)
{
	stacks->pieces.count = stacks->bytes.len = 0;
	add_segments(stacks, map, thread, sample->stack);
	if (!stacks->pieces.count)
		add_goroutine(stacks, map, thread, sample->stack);
	if (!stacks->pieces.count)
		return;
	sample->pieces = stacks->pieces.items;
	sample->piece_count = stacks->pieces.count;
	sample->piece_bytes = buffer_span(&stacks->bytes);
}

void switched_stacks_release(struct switched_stacks *stacks)
{
	free(stacks->pieces.items);
	buffer_release(&stacks->bytes);
}
