/* Turns what the timer runtime sends from the command's processes into events. One thread at a
 * time. */
#pragma once

#include "record/sources/channel/roster.h"
#include "record/sources/source.h"

struct timer_feed;

/* Adds to the context's environment. It borrows the queue and the files. */
struct timer_feed *timer_feed_open(struct source_context *context, uint64_t interval_ns,
				   struct event_queue *queue, struct held_files *files,
				   struct error *err);
void timer_feed_close(struct timer_feed *feed);

/* Adds what has arrived to the queue. Returns the time up to which that is complete. */
uint64_t timer_feed_read(struct timer_feed *feed);
/* Whether the process's own timers sample it at present. */
bool timer_feed_samples(const struct timer_feed *feed, pid_t pid);
/* If the process gets timers later, the time that ptrace has sampled is not counted again. */
void timer_feed_set_traced(struct timer_feed *feed, pid_t pid, bool is_traced);
/* Whether a process has begun an exec or given up its timers, since the last call. */
bool timer_feed_take_news(struct timer_feed *feed);
struct roster *timer_feed_roster(const struct timer_feed *feed);
/* The CPU time that the samples stand for. */
uint64_t timer_feed_sampled_ns(const struct timer_feed *feed);
/* Tells the user of threads without a timer, and of a channel that was overwritten. */
void timer_feed_note_faults(const struct timer_feed *feed);
