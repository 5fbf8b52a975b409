#include "record/model/recording.h"

#include "core/base/intmap.h"
#include "record/model/naming.h"
#include "record/model/options.h"

/* How many samples may pass before their new addresses go to be named. */
#define NAMING_BATCH 64

/* Frames are keyed exactly. The rest are keyed by a hash, or by the next number that is free. */
struct recording_index {
	struct intmap addresses, frames, threads, stacks;
	struct names *strings;
};

struct recording *recording_new(const struct record_options *options, struct error *err)
{
	struct catalogue *catalogue = catalogue_new(&options->naming.symbols, err);
	if (!catalogue)
		return NULL;
	struct recording *recording = mem_zalloc(1, sizeof *recording);
	recording->options = options;
	recording->arch = arch_native();
	recording->catalogue = catalogue;
	recording->keep_samples = options->keep_samples || options->keep_timeline || options->save;
	recording->index = mem_zalloc(1, sizeof *recording->index);
	recording->index->strings = names_new();
	recording->naming = naming_new();
	return recording;
}

void recording_free(struct recording *recording)
{
	if (!recording)
		return;
	naming_free(recording->naming);
	catalogue_free(recording->catalogue);
	intmap_release(&recording->index->addresses);
	intmap_release(&recording->index->frames);
	intmap_release(&recording->index->threads);
	intmap_release(&recording->index->stacks);
	names_free(recording->index->strings);
	free(recording->index);
	free(recording->addresses.items);
	free(recording->frames.items);
	free(recording->threads.items);
	free(recording->stacks.items);
	free(recording->samples.items);
	free(recording->history.items);
	free(recording->notes.items);
	free(recording);
}

const char *recording_keep(struct recording *recording, struct span text)
{
	struct names *strings = recording->index->strings;
	return names_text(strings, names_intern(strings, text)).ptr;
}

void recording_note(struct recording *recording, const char *format, ...)
{
	struct buffer text = {0};
	va_list arguments;
	va_start(arguments, format);
	buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	const char *note = recording_keep(recording, buffer_span(&text));
	buffer_release(&text);
	for (size_t i = 0; i < recording->notes.count; i++)
		if (recording->notes.items[i] == note)
			return;
	ARRAY_PUSH(&recording->notes, note);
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
	if (!recording->keep_samples)
		address.runtime_addr = 0;
	struct intmap *map = &recording->index->addresses;
	uint64_t key =
		hash_three((uintptr_t)address.module, address.elf_vaddr, address.runtime_addr);
	uint32_t index;
	for (; (index = intmap_get(map, key)) != INTMAP_NONE; key++) {
		const struct recording_address *known = &recording->addresses.items[index];
		if (known->module == address.module && known->elf_vaddr == address.elf_vaddr &&
		    known->runtime_addr == address.runtime_addr)
			return index;
	}
	index = enter(map, key, recording->addresses.count);
	ARRAY_PUSH(&recording->addresses, address);
	naming_add(recording->naming, address.module, address.elf_vaddr);
	return index;
}

uint32_t recording_frame(struct recording *recording, uint32_t caller, uint32_t address)
{
	struct intmap *map = &recording->index->frames;
	uint32_t index = intmap_get(map, pair(caller, address));
	if (index == INTMAP_NONE) {
		index = enter(map, pair(caller, address), recording->frames.count);
		ARRAY_PUSH(&recording->frames, (struct recording_frame){caller, address});
	}
	return index;
}

uint32_t recording_thread(struct recording *recording, uint32_t pid, uint32_t tid, struct span name)
{
	if (!recording->keep_samples && !recording->options->naming.include_tid &&
	    !recording->options->naming.include_pid)
		pid = tid = 0;
	struct recording_thread thread = {pid, tid, recording_keep(recording, name)};
	struct intmap *map = &recording->index->threads;
	uint64_t key = hash_three((uintptr_t)thread.name, pid, tid);
	uint32_t index;
	for (; (index = intmap_get(map, key)) != INTMAP_NONE; key++) {
		const struct recording_thread *known = &recording->threads.items[index];
		if (known->pid == pid && known->tid == tid && known->name == thread.name)
			return index;
	}
	index = enter(map, key, recording->threads.count);
	ARRAY_PUSH(&recording->threads, thread);
	return index;
}

uint32_t recording_stack(struct recording *recording, struct recording_stack stack)
{
	struct intmap *map = &recording->index->stacks;
	uint64_t key = hash_three(pair(stack.thread, stack.leaf), (uintptr_t)stack.inferred_in,
				  pair(stack.end, stack.blocked));
	uint32_t index;
	for (; (index = intmap_get(map, key)) != INTMAP_NONE; key++) {
		const struct recording_stack *known = &recording->stacks.items[index];
		if (known->thread == stack.thread && known->leaf == stack.leaf &&
		    known->end == stack.end && known->blocked == stack.blocked &&
		    known->inferred_in == stack.inferred_in)
			return index;
	}
	index = enter(map, key, recording->stacks.count);
	stack.weight = stack.sample_count = 0;
	ARRAY_PUSH(&recording->stacks, stack);
	return index;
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
	if (recording->keep_samples)
		ARRAY_PUSH(&recording->samples, sample);
	if (++recording->sample_count % NAMING_BATCH == 0)
		naming_start(recording->naming);
}

void recording_clear_samples(struct recording *recording)
{
	for (size_t i = 0; i < recording->stacks.count; i++)
		recording->stacks.items[i].weight = recording->stacks.items[i].sample_count = 0;
	recording->samples.count = 0;
	recording->sample_count = recording->total_weight = 0;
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
