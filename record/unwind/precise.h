/* In a precise sample from an x86 processor, `pc` is the instruction that has just retired, and the
 * other registers are those after it. Where it has moved the stack pointer, they do not fit. */
#pragma once

#include "record/unwind/unwind.h"

/* As unwinder_walk(). If `*lacks_leaf` is set, the sample's own frame is not in the result, which
 * starts at the instruction that it has returned to. */
struct unwind_result precise_walk(struct unwinder *unwinder, const struct unwind_sample *sample,
				  bool *lacks_leaf);
