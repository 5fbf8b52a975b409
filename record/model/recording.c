#include "record/model/recording.h"

#include "core/base/intmap.h"
#include "record/model/naming.h"
#include "record/model/options.h"

#include <stdatomic.h>

/* How many samples may pass before their new addresses go to be named. */
#define NAMING_BATCH 64
/* From so many threads on, first the minor ones and then all share their labels by name. */
#define MANY_THREADS 1024
#define MAX_THREADS 8192

/* The recordings that share a catalogue. */
struct recording_family {
	atomic_size_t member_count;
};

/* Frames are keyed exactly. The rest are keyed by a hash, or by the next number that is free. */
struct recording_index {
	struct intmap addresses, frames, threads, stacks;
	/* By frame. Most have one callee, which then needs no place in the map. */
	ARRAY(uint32_t) first_callees;
	struct names *labels;
};

static struct recording *join_family(struct recording_family *family, struct catalogue *catalogue,
				     const struct record_options *options)
{
	struct recording *recording = mem_zalloc(1, sizeof *recording);
	family->member_count++;
	recording->family = family;
	recording->options = options;
	recording->arch = arch_native();
	recording->catalogue = catalogue;
	recording->strings = names_new();
	recording->index = mem_zalloc(1, sizeof *recording->index);
	recording->index->labels = names_new();
	recording->naming = naming_new();
	return recording;
}

struct recording *recording_new(const struct record_options *options, struct error *err)
{
	const struct recording *relative = options->relative;
	struct catalogue *catalogue =
		relative ? relative->catalogue : catalogue_new(&options->naming.symbols, err);
	if (!catalogue)
		return NULL;
	struct recording *recording = join_family(
		relative ? relative->family : mem_zalloc(1, sizeof(struct recording_family)),
		catalogue, options);
	recording->keep_layouts = options->keep_samples || record_saves(options);
	recording->keep_samples = recording->keep_layouts || options->keep_timeline;
	return recording;
}

struct recording *recording_new_like(const struct recording *model, enum recording_use use)
{
	const struct record_options *options = model->options;
	struct recording *recording = join_family(model->family, model->catalogue, options);
	recording->is_period = use == RECORDING_PERIOD;
	recording->keep_layouts =
		recording->is_period ? model->keep_layouts : options->keep_samples;
	recording->keep_samples = recording->keep_layouts || options->keep_timeline;
	recording_describe_like(recording, model);
	return recording;
}

static const char *keep_in(struct names *strings, const char *text)
{
	return text ? names_text(strings, names_intern(strings, span_of(text))).ptr : NULL;
}

void recording_describe_like(struct recording *recording, const struct recording *model)
{
	recording->live = model->live;
	recording->was_busy = model->was_busy;
	recording->arch = model->arch;
	recording->kernel = model->kernel;
	recording->kernel.anchor = keep_in(recording->strings, model->kernel.anchor);
	recording->kernel.release = keep_in(recording->strings, model->kernel.release);
	recording->is_state = model->is_state;
	recording->unit = model->unit;
	recording->event = keep_in(recording->strings, model->event);
	recording->command = keep_in(recording->strings, model->command);
	recording->frequency = model->frequency;
	recording->processor_count = model->processor_count;
	recording->clock = model->clock;
	recording->notes.count = 0;
	for (size_t i = 0; i < model->notes.count; i++)
		ARRAY_PUSH(&recording->notes, keep_in(recording->strings, model->notes.items[i]));
}

#define SWAP(a, b)                        \
	do {                              \
		__typeof__(a) held = (a); \
		(a) = (b);                \
		(b) = held;               \
	} while (0)

void recording_swap_content(struct recording *one, struct recording *other)
{
	SWAP(one->addresses, other->addresses);
	SWAP(one->frames, other->frames);
	SWAP(one->threads, other->threads);
	SWAP(one->stacks, other->stacks);
	SWAP(one->samples, other->samples);
	SWAP(one->history, other->history);
	SWAP(one->index, other->index);
	SWAP(one->sample_count, other->sample_count);
	SWAP(one->total_weight, other->total_weight);
}

void recording_free(struct recording *recording)
{
	if (!recording)
		return;
	naming_free(recording->naming);
	for (size_t i = 0; i < recording->addresses.count; i++)
		module_unref(recording->addresses.items[i].module);
	for (size_t i = 0; i < recording->stacks.count; i++) {
		module_unref(recording->stacks.items[i].inferred_in);
		layout_unref(recording->stacks.items[i].layout);
	}
	if (--recording->family->member_count == 0) {
		catalogue_free(recording->catalogue);
		free(recording->family);
	}
	intmap_release(&recording->index->addresses);
	intmap_release(&recording->index->frames);
	intmap_release(&recording->index->threads);
	intmap_release(&recording->index->stacks);
	free(recording->index->first_callees.items);
	names_free(recording->index->labels);
	free(recording->index);
	names_free(recording->strings);
	free(recording->addresses.items);
	free(recording->frames.items);
	free(recording->threads.items);
	free(recording->stacks.items);
	free(recording->samples.items);
	free(recording->history.items);
	free(recording->run_starts.items);
	buckets_release(&recording->buckets);
	free(recording->notes.items);
	free(recording);
}

const char *recording_keep(struct recording *recording, struct span text)
{
	return names_text(recording->strings, names_intern(recording->strings, text)).ptr;
}

/* NULL if the recording has it already. */
__attribute__((format(printf, 2, 0))) static const char *
add_note(struct recording *recording, const char *format, va_list arguments)
{
	struct buffer text = {0};
	buffer_vprintf(&text, format, arguments);
	const char *note = recording_keep(recording, buffer_span(&text));
	buffer_release(&text);
	for (size_t i = 0; i < recording->notes.count; i++)
		if (recording->notes.items[i] == note)
			return NULL;
	ARRAY_PUSH(&recording->notes, note);
	return note;
}

void recording_note(struct recording *recording, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	add_note(recording, format, arguments);
	va_end(arguments);
}

void recording_warn(struct recording *recording, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	const char *note = add_note(recording, format, arguments);
	va_end(arguments);
	if (note)
		record_tell(recording->options, NEWS_WARNING, "%s", note);
}

static uint64_t hash_three(uint64_t a, uint64_t b, uint64_t c)
{
	return hash_u64(hash_u64(a) ^ b) ^ c;
}

static uint64_t pair(uint32_t high, uint32_t low)
{
	return (uint64_t)high << 32 | low;
}

/* Notes that the item about to be appended to an array of `count` has this key. */
static uint32_t enter(struct intmap *map, uint64_t key, size_t count)
{
	if (count >= RECORDING_NONE)
		mem_exhausted();
	intmap_put(map, key, (uint32_t)count);
	return (uint32_t)count;
}

uint32_t recording_address(struct recording *recording, struct recording_address address)
{
	struct intmap *map = &recording->index->addresses;
	uint64_t key = hash_u64((uintptr_t)address.module) ^ address.elf_vaddr;
	uint32_t index;
	for (; (index = intmap_get(map, key)) != INTMAP_NONE; key++) {
		const struct recording_address *known = &recording->addresses.items[index];
		if (known->module == address.module && known->elf_vaddr == address.elf_vaddr)
			return index;
	}
	index = enter(map, key, recording->addresses.count);
	ARRAY_PUSH(&recording->addresses, address);
	module_ref(address.module);
	if (!recording->is_period)
		naming_add(recording->naming, address.module, address.elf_vaddr);
	return index;
}

uint32_t recording_frame(struct recording *recording, uint32_t caller, uint32_t address)
{
	struct recording_index *known = recording->index;
	uint32_t *first = caller == RECORDING_NONE ? NULL : &known->first_callees.items[caller];
	bool is_first = first && *first == RECORDING_NONE;
	if (first && !is_first && recording->frames.items[*first].address == address)
		return *first;
	uint32_t index = is_first ? INTMAP_NONE : intmap_get(&known->frames, pair(caller, address));
	if (index != INTMAP_NONE)
		return index;
	if (recording->frames.count >= RECORDING_NONE)
		mem_exhausted();
	index = (uint32_t)recording->frames.count;
	if (is_first)
		*first = index;
	else
		intmap_put(&known->frames, pair(caller, address), index);
	ARRAY_PUSH(&recording->frames, (struct recording_frame){caller, address});
	ARRAY_PUSH(&known->first_callees, RECORDING_NONE);
	return index;
}

/* Sets `*key` to where the thread is or would be. */
static uint32_t find_thread(const struct recording *recording,
			    const struct recording_thread *thread, uint64_t *key)
{
	*key = hash_three((uintptr_t)thread->name ^ hash_u64((uintptr_t)thread->process_name),
			  pair(thread->pid, thread->tid), (uintptr_t)thread->cgroup);
	uint32_t index;
	for (; (index = intmap_get(&recording->index->threads, *key)) != INTMAP_NONE; ++*key) {
		const struct recording_thread *known = &recording->threads.items[index];
		if (known->pid == thread->pid && known->tid == thread->tid &&
		    known->name == thread->name && known->process_name == thread->process_name &&
		    known->cgroup == thread->cgroup)
			break;
	}
	return index;
}

static bool has_room_for_ids(const struct recording *recording, bool is_minor)
{
	const struct naming_options *naming = &recording->options->naming;
	return recording->keep_samples || naming->include_tid || naming->include_pid ||
	       recording->threads.count < (is_minor ? MANY_THREADS : MAX_THREADS);
}

uint32_t recording_labels(struct recording *recording, struct recording_thread thread,
			  bool is_minor)
{
	struct names *labels = recording->index->labels;
	thread.name = keep_in(labels, thread.name);
	thread.process_name = keep_in(labels, thread.process_name);
	thread.cgroup = keep_in(labels, thread.cgroup);
	uint64_t key;
	uint32_t index = find_thread(recording, &thread, &key);
	if (index == INTMAP_NONE && !has_room_for_ids(recording, is_minor)) {
		thread.pid = thread.tid = 0;
		index = find_thread(recording, &thread, &key);
	}
	if (index == INTMAP_NONE) {
		index = enter(&recording->index->threads, key, recording->threads.count);
		ARRAY_PUSH(&recording->threads, thread);
	}
	return index;
}

const char *recording_root_name(const struct recording *recording,
				const struct recording_thread *thread)
{
	bool by_process = recording->processor_count && !recording->options->naming.include_tid;
	return by_process && thread->process_name ? thread->process_name : thread->name;
}

static struct span keep_label(struct recording *recording, struct span text)
{
	return names_text(recording->index->labels, names_intern(recording->index->labels, text));
}

uint32_t recording_thread(struct recording *recording, uint32_t pid, uint32_t tid, struct span name)
{
	struct recording_thread thread = {pid, tid, keep_label(recording, name).ptr};
	return recording_labels(recording, thread, false);
}

void recording_name_waker(const struct recording *recording, const struct recording_stack *stack,
			  struct buffer *out)
{
	const struct recording_thread *thread =
		&recording->threads.items[recording->stacks.items[stack->waker - 1].thread];
	buffer_printf(out, FRAME_WOKEN_BY "%s", thread->name);
	if (recording->options->naming.include_tid)
		buffer_printf(out, "-%d/%d", (int)thread->pid, (int)thread->tid);
	buffer_add_char(out, ']');
}

uint32_t recording_stack(struct recording *recording, struct recording_stack stack)
{
	if (!recording->keep_layouts)
		stack.layout = NULL;
	struct intmap *map = &recording->index->stacks;
	uint64_t key = hash_three(pair(stack.thread, stack.leaf),
				  (uintptr_t)stack.inferred_in + (uintptr_t)stack.layout,
				  pair(stack.end + stack.cpu * UNWIND_END_COUNT,
				       stack.blocked + 2u * stack.ready + 4u * stack.waker));
	uint32_t index;
	for (; (index = intmap_get(map, key)) != INTMAP_NONE; key++) {
		const struct recording_stack *known = &recording->stacks.items[index];
		if (known->thread == stack.thread && known->leaf == stack.leaf &&
		    known->end == stack.end && known->blocked == stack.blocked &&
		    known->ready == stack.ready && known->waker == stack.waker &&
		    known->inferred_in == stack.inferred_in && known->cpu == stack.cpu &&
		    known->layout == stack.layout)
			return index;
	}
	index = enter(map, key, recording->stacks.count);
	stack.weight = stack.sample_count = 0;
	ARRAY_PUSH(&recording->stacks, stack);
	module_ref(stack.inferred_in);
	layout_ref(stack.layout);
	return index;
}

static void add_to_buckets(struct recording *recording, struct recording_sample sample)
{
	if (!recording->buckets.has_clock && recording->start_ns)
		buckets_cover(&recording->buckets, recording->start_ns);
	const struct recording_stack *stack = &recording->stacks.items[sample.stack];
	struct cell cell = {.weight = weight_of(sample.weight), .count = 1, .node = sample.stack};
	if ((stack->blocked || stack->ready) && stack->leaf != RECORDING_NONE)
		buckets_add_wait(&recording->buckets, sample.time_ns, cell);
	else
		buckets_add(&recording->buckets, sample.time_ns, cell);
}

void recording_add_sample(struct recording *recording, struct recording_sample sample)
{
	if (sample.weight > UINT64_MAX - recording->total_weight) {
		recording_note(recording, "Samples were left out, because their weights would take "
					  "the total past 2^64.");
		return;
	}
	struct recording_stack *stack = &recording->stacks.items[sample.stack];
	stack->weight += sample.weight;
	stack->sample_count++;
	recording->total_weight += sample.weight;
	if (recording->keep_samples || recording->is_period)
		ARRAY_PUSH(&recording->samples, sample);
	else
		add_to_buckets(recording, sample);
	if (++recording->sample_count % NAMING_BATCH == 0)
		naming_start(recording->naming);
}

void recording_add_event(struct recording *recording, const struct event *event)
{
	if (!recording->keep_layouts)
		return;
	struct event kept = *event;
	if (kept.kind == EVENT_COMM)
		kept.comm.name = keep_label(recording, kept.comm.name);
	if (kept.kind == EVENT_MMAP)
		kept.mmap.path = keep_label(recording, kept.mmap.path);
	ARRAY_PUSH(&recording->history, kept);
}

void recording_clear_samples(struct recording *recording)
{
	for (size_t i = 0; i < recording->stacks.count; i++)
		recording->stacks.items[i].weight = recording->stacks.items[i].sample_count = 0;
	recording->samples.count = recording->history.count = 0;
	recording->sample_count = recording->total_weight = 0;
	buckets_release(&recording->buckets);
}

static int compare_samples(const void *left, const void *right)
{
	const struct recording_sample *a = left, *b = right;
	if (a->time_ns != b->time_ns)
		return a->time_ns < b->time_ns ? -1 : 1;
	return (a->stack > b->stack) - (a->stack < b->stack);
}

void recording_finish(struct recording *recording)
{
	if (!recording->is_period)
		naming_finish(recording->naming);
	struct recording_sample *samples = recording->samples.items;
	for (size_t i = 1; i < recording->samples.count; i++) {
		if (samples[i].time_ns < samples[i - 1].time_ns) {
			mem_sort(samples, recording->samples.count, sizeof *samples,
				 compare_samples);
			break;
		}
	}
}
