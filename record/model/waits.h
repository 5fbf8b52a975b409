/* The time that threads spend off the processor, from their switches and samples. Part of the
 * pipeline. */
#pragma once

#include "record/model/tasks.h"

struct waits {
	struct recording *recording; /* borrowed */
	uint64_t start_ns, end_ns;   /* time outside these is left out */

	/* Private. */
	uint64_t ready_ns;
	double most_unseen_percent; /* of any one thread's waiting */
};

void waits_switch(struct waits *waits, struct task *task, const struct event *event);
/* For a SAMPLE_WAIT_BEGINS, whose stack this is. */
void waits_begin_at(struct waits *waits, struct task *task, const struct event *event,
		    uint32_t stack);
/* The task is in a wait, which that stack ends. */
void waits_wake(struct waits *waits, struct task *task, const struct event *event, uint32_t stack);
/* Counts any other sample, and the waiting that it tells of. */
void waits_count(struct waits *waits, struct task *task, const struct event *event, uint32_t stack);
/* Counts the task's wait, if it has one. */
void waits_end(struct waits *waits, struct task *task, uint64_t time_ns);
/* Counts a wait as far as the end of a period, and lets it go on. */
void waits_split(struct waits *waits, struct task *task, uint64_t time_ns);
/* The task exits, or the recording ends. */
void waits_settle(struct waits *waits, struct task *task, uint64_t time_ns);
/* Adds the notes on the whole recording. */
void waits_note(const struct waits *waits);
