/* A signal frame takes kilobytes, which a coroutine or a thread near its stack's end does not have.
 * So each thread gets an alternate stack, unless the program has given it a roomy one. The program
 * sees only its own. */
#pragma once

#include <stddef.h>

#define SIGNAL_STACK_BYTES (128u << 10)

/* For the calling thread. `memory` has SIGNAL_STACK_BYTES, and must last until the end. */
void signal_stack_begin(void *memory);
void signal_stack_end(void);
