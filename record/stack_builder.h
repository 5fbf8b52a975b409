/* Turns a sample's call chain, registers and stack memory into frames of a recording. */
#pragma once

#include "record/tasks.h"

struct stack_builder;

/* Borrows the recording. */
struct stack_builder *stack_builder_new(struct recording *recording);
void stack_builder_free(struct stack_builder *builder);

/* Fills `leaf`, `end` and `inferred_in`. */
struct recording_stack stack_builder_walk(struct stack_builder *builder, struct process *process,
					  const struct event_sample *sample);
