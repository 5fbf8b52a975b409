/* Puts events in order of time. Each CPU has its own buffer, so a sample can be read before the
 * mmap event that explains it. One thread may add while another delivers. */
#pragma once

#include "record/process/event.h"

struct event_queue;

struct event_queue *event_queue_new(void);
void event_queue_free(struct event_queue *queue);

/* Copies the event and all that it points to. */
void event_queue_add(struct event_queue *queue, const struct event *event);
/* Copies the event alone: what it points to must last until it is delivered. */
void event_queue_add_borrowed(struct event_queue *queue, const struct event *event);
/* A sink that calls event_queue_add(). */
struct event_sink event_queue_sink(struct event_queue *queue);
/* Removes the events up to and including `until_ns` and hands them on, oldest first. Equal times
 * keep the order of arrival. */
void event_queue_deliver(struct event_queue *queue, uint64_t until_ns, struct event_sink sink);
/* The same in two steps, between which what the events point to stays. */
void event_queue_lend(struct event_queue *queue, uint64_t until_ns, struct event_sink sink);
void event_queue_reclaim(struct event_queue *queue);
/* The memory that waiting events take. */
size_t event_queue_bytes(struct event_queue *queue);
