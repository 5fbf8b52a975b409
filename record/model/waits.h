/* The time that threads spend off the processor, from their switches and samples. Part of the
 * pipeline. */
#pragma once

#include "record/model/tasks.h"

struct waits {
	struct recording *recording; /* borrowed */
	uint64_t start_ns, end_ns;   /* time outside these is left out */
	/* Time that threads spent ready to run, and in waits whose stack was not seen. */
	uint64_t ready_ns, unplaced_ns;
};

void waits_switch(struct waits *waits, struct task *task, const struct event *event);
/* For a SAMPLE_WAIT_BEGINS. */
void waits_begin_at(struct waits *waits, struct task *task, uint64_t time_ns, uint32_t stack);
/* Counts the task's wait, if it has one. */
void waits_end(struct waits *waits, struct task *task, uint64_t time_ns);
/* Counts a wait as far as the end of a period, and lets it go on. */
void waits_split(struct waits *waits, struct task *task, uint64_t time_ns);
/* The task exits, or the recording ends. */
void waits_settle(struct waits *waits, struct task *task, uint64_t time_ns);
/* Adds the notes on the whole recording. */
void waits_note(const struct waits *waits);
