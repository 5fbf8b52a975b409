/* A process's end of the channel to the recorder. Nothing here allocates or is a point of
 * cancellation, but errno may change. */
#pragma once

#include "record/runtime/heap_channel.h"

#include <stddef.h>

/* Finds the recorder through the environment; NULL if there is none. Call it once. */
struct heap_channel *writer_open(void);

/* False, without the lock, if the recorder has gone. The first record of a process, also of one
 * that was forked, is sent from here. */
bool writer_lock(void);
void writer_unlock(void);

/* The rest need the lock. */

/* Room for `size` bytes that start with a record; NULL if the recorder has gone. */
struct heap_record *writer_begin(enum heap_record_kind kind, uint64_t value, size_t size);
/* `size` is what was used of the room. */
void writer_commit(struct heap_record *record, size_t size);
void writer_send(enum heap_record_kind kind, uint64_t value);
/* Sends the file's text, and then a record of this kind. */
void writer_send_file(enum heap_record_kind kind, const char *path);
/* Sends the process's mappings, if they may have changed. */
void writer_send_mappings(void);

/* Needs no lock. */
void writer_mappings_changed(void);
