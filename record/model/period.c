#include "record/model/period.h"

/* With fewer samples in a period, a thread is not worth a label of its own when those run short. */
#define MINOR_THREAD_SAMPLES 8

struct importer importer_new(struct recording *into, const struct recording *from)
{
	struct importer importer = {
		.into = into,
		.from = from,
		.addresses = mem_zalloc(from->addresses.count, sizeof(uint32_t)),
		.frames = mem_zalloc(from->frames.count, sizeof(uint32_t)),
		.threads = mem_zalloc(from->threads.count, sizeof(uint32_t)),
		.stacks = mem_zalloc(from->stacks.count, sizeof(uint32_t)),
		.samples_of_thread = mem_zalloc(from->threads.count, sizeof(uint32_t)),
	};
	for (size_t i = 0; i < from->samples.count; i++)
		importer.samples_of_thread[from->stacks.items[from->samples.items[i].stack]
						   .thread]++;
	return importer;
}

void importer_release(struct importer *importer)
{
	free(importer->addresses);
	free(importer->frames);
	free(importer->threads);
	free(importer->stacks);
	free(importer->samples_of_thread);
	free(importer->path.items);
}

static uint32_t import_address(struct importer *importer, uint32_t address)
{
	if (!importer->addresses[address])
		importer->addresses[address] =
			1 +
			recording_address(importer->into, importer->from->addresses.items[address]);
	return importer->addresses[address] - 1;
}

static uint32_t import_frames(struct importer *importer, uint32_t leaf)
{
	const struct recording_frame *frames = importer->from->frames.items;
	uint32_t at = leaf;
	for (; at != RECORDING_NONE && !importer->frames[at]; at = frames[at].caller)
		ARRAY_PUSH(&importer->path, at);
	uint32_t frame = at == RECORDING_NONE ? RECORDING_NONE : importer->frames[at] - 1;
	while (importer->path.count) {
		at = importer->path.items[--importer->path.count];
		frame = recording_frame(importer->into, frame,
					import_address(importer, frames[at].address));
		importer->frames[at] = frame + 1;
	}
	return frame;
}

static uint32_t import_thread(struct importer *importer, uint32_t thread)
{
	bool is_minor = importer->samples_of_thread[thread] < MINOR_THREAD_SAMPLES;
	if (!importer->threads[thread])
		importer->threads[thread] =
			1 + recording_labels(importer->into, importer->from->threads.items[thread],
					     is_minor);
	return importer->threads[thread] - 1;
}

/* Its `waker` has been imported already. */
static uint32_t import_stack(struct importer *importer, uint32_t stack, uint32_t waker)
{
	if (!importer->stacks[stack]) {
		struct recording_stack copy = importer->from->stacks.items[stack];
		copy.thread = import_thread(importer, copy.thread);
		copy.leaf = import_frames(importer, copy.leaf);
		copy.waker = waker;
		importer->stacks[stack] = 1 + recording_stack(importer->into, copy);
	}
	return importer->stacks[stack] - 1;
}

uint32_t importer_stack(struct importer *importer, uint32_t stack)
{
	if (stack == RECORDING_NONE)
		return stack;
	uint32_t waker = importer->from->stacks.items[stack].waker;
	return import_stack(importer, stack, waker ? 1 + import_stack(importer, waker - 1, 0) : 0);
}

static void import_samples(struct recording *into, const struct recording *from)
{
	struct importer importer = importer_new(into, from);
	for (size_t i = 0; i < from->samples.count; i++) {
		struct recording_sample sample = from->samples.items[i];
		sample.stack = importer_stack(&importer, sample.stack);
		recording_add_sample(into, sample);
	}
	importer_release(&importer);
	/* A source may add many samples of one stack as one. */
	into->sample_count += from->sample_count - from->samples.count;
	for (size_t i = 0; i < from->history.count; i++)
		recording_add_event(into, &from->history.items[i]);
}

static struct recording *period_new(struct recording *open, uint64_t end_ns)
{
	struct recording *period = recording_new_like(open, RECORDING_PERIOD);
	period->start_ns = open->start_ns;
	period->duration_ns = end_ns > open->start_ns ? end_ns - open->start_ns : 0;
	period->lost_count = open->lost_count;
	open->start_ns += period->duration_ns;
	open->lost_count = 0;
	return period;
}

static void count_as_earlier(struct recording *open, const struct recording *period)
{
	open->earlier.sample_count += period->sample_count;
	open->earlier.total_weight += period->total_weight;
	open->earlier.lost_count += period->lost_count;
}

static void give_back_later_samples(struct recording *period, struct recording *open,
				    uint64_t end_ns)
{
	struct importer importer = importer_new(open, period);
	size_t kept = 0;
	for (size_t i = 0; i < period->samples.count; i++) {
		struct recording_sample sample = period->samples.items[i];
		if (sample.time_ns < end_ns) {
			period->samples.items[kept++] = sample;
			continue;
		}
		period->stacks.items[sample.stack].weight -= sample.weight;
		period->stacks.items[sample.stack].sample_count--;
		period->total_weight -= sample.weight;
		period->sample_count--;
		sample.stack = importer_stack(&importer, sample.stack);
		recording_add_sample(open, sample);
	}
	period->samples.count = kept;
	importer_release(&importer);

	kept = 0;
	for (size_t i = 0; i < period->history.count; i++) {
		if (period->history.items[i].time_ns < end_ns)
			period->history.items[kept++] = period->history.items[i];
		else
			recording_add_event(open, &period->history.items[i]);
	}
	period->history.count = kept;
}

struct recording *period_cut(struct recording *open, uint64_t end_ns)
{
	struct recording *period = period_new(open, end_ns);
	recording_swap_content(period, open);
	give_back_later_samples(period, open, end_ns);
	count_as_earlier(open, period);
	return period;
}

struct recording *period_copy(struct recording *open, uint64_t end_ns)
{
	struct recording *period = period_new(open, end_ns);
	import_samples(period, open);
	recording_clear_samples(open);
	count_as_earlier(open, period);
	return period;
}

void period_merge(struct recording *into, const struct recording *period)
{
	if (period->is_state)
		recording_clear_samples(into);
	recording_describe_like(into, period);
	if (!into->start_ns)
		into->start_ns = period->start_ns;
	into->duration_ns = period->start_ns + period->duration_ns - into->start_ns;
	into->lost_count += period->lost_count;
	import_samples(into, period);
}
