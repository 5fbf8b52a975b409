/* Turns a sample's call chain, registers and stack memory into frames of a recording. */
#pragma once

#include "record/model/tasks.h"

struct stack_builder;

/* Borrows the recording. */
struct stack_builder *stack_builder_new(struct recording *recording);
void stack_builder_free(struct stack_builder *builder);

/* The recording has numbered its frames anew. */
void stack_builder_start_anew(struct stack_builder *builder);
/* The module is about to be freed. */
void stack_builder_forget(struct stack_builder *builder, const struct module *module);

/* Fills `leaf`, `end` and `inferred_in`. */
struct recording_stack stack_builder_walk(struct stack_builder *builder, struct process *process,
					  const struct event *event);

/* The same in two steps. The first leaves the recording alone, unless the code is 32-bit, so
 * builders on other threads may take it. Its addresses are innermost first, and borrowed until the
 * next. */
struct stack_addresses {
	const struct recording_address *items;
	size_t count;
};

struct recording_stack stack_builder_unwind(struct stack_builder *builder, struct process *process,
					    const struct event *event,
					    struct stack_addresses *found);
/* Gives the `leaf`. */
uint32_t stack_builder_file(struct stack_builder *builder, struct stack_addresses addresses);

/* Runtime addresses: from where a copy of the stack ended to what the unwinder wanted next. */
struct stack_hole {
	uint64_t start, end;
};

/* Of the last walk. All zeros unless its copy ended early, and a full one would have led on. */
struct stack_hole stack_builder_hole(const struct stack_builder *builder);
