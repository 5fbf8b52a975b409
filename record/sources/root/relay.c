#include "record/sources/root/relay.h"

#include "core/base/intmap.h"
#include "record/model/placing.h"

struct relay {
	const struct recording *period;
	struct event_sink sink;
	struct intmap told; /* by pid: a stack whose layout the caller has */
	ARRAY(uint64_t) chain;
};

static void relay_layout(struct relay *relay, const struct event *sample, uint32_t stack)
{
	const struct recording_stack *stacks = relay->period->stacks.items;
	uint32_t told = intmap_get(&relay->told, sample->pid);
	if (told != INTMAP_NONE && stacks[told].layout == stacks[stack].layout)
		return;
	intmap_put(&relay->told, sample->pid, stack);
	struct address_space space = layout_view(stacks[stack].layout);
	struct buffer path = {0};
	for (size_t i = 0; i < space.mappings.count; i++)
		event_emit(
			relay->sink,
			&(struct event){EVENT_MMAP, sample->pid, sample->pid, sample->time_ns,
					.mmap = placing_describe(&space.mappings.items[i], &path)});
	buffer_release(&path);
}

static void make_chain(struct relay *relay, const struct recording_stack *stack)
{
	const struct recording *period = relay->period;
	struct address_space space = layout_view(stack->layout);
	relay->chain.count = 0;
	for (uint32_t at = stack->leaf; at != RECORDING_NONE;
	     at = period->frames.items[at].caller) {
		const struct recording_address *address =
			&period->addresses.items[period->frames.items[at].address];
		const struct mapping *mapping;
		uint64_t instruction = placing_runtime_addr(
			&space, (struct unwind_place){address->module, address->elf_vaddr},
			&mapping);
		/* All but the first are taken for return addresses. */
		instruction += at != stack->leaf;
		ARRAY_PUSH(&relay->chain, instruction);
	}
}

void relay_period(const struct recording *period, struct event_sink sink)
{
	struct relay relay = {period, sink};
	for (size_t i = 0; i < period->samples.count; i++) {
		const struct recording_sample *sample = &period->samples.items[i];
		const struct recording_stack *stack = &period->stacks.items[sample->stack];
		const struct recording_thread *thread = &period->threads.items[stack->thread];
		make_chain(&relay, stack);
		struct event event = {EVENT_SAMPLE, thread->pid, thread->tid, sample->time_ns,
				      .sample = {sample->weight, .chain = relay.chain.items,
						 .chain_length = relay.chain.count,
						 .truncated = (uint8_t)stack->end}};
		relay_layout(&relay, &event, sample->stack);
		event_emit(sink, &(struct event){EVENT_COMM, event.pid, event.tid, event.time_ns,
						 .comm.name = span_of(thread->name)});
		event_emit(sink, &event);
	}
	intmap_release(&relay.told);
	free(relay.chain.items);
}
