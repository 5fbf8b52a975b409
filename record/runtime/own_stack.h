/* The calling thread's registers and stack, for the recorder to unwind. */
#pragma once

#include "record/runtime/heap_channel.h"

#include <stddef.h>

/* What a thread knows of its stack: [low, top) is readable. */
struct own_stack {
	uintptr_t low, top;
};

void own_stack_init(struct own_stack *stack);
/* Fills in the allocation's registers, and copies the stack to the HEAP_MAX_STACK_BYTES after it.
 */
void own_stack_capture(struct own_stack *stack, struct heap_allocation *allocation);
