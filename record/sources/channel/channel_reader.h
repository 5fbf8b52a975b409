/* The recorder's end of the channel. A thread of its own copies the records out as they come, so
 * writers soon have their blocks back, and nothing that we look at can change under our eyes. The
 * other calls come from one thread at a time. */
#pragma once

#include "core/options/options.h"
#include "record/process/event.h"
#include "record/runtime/channel.h"
#include "record/sources/held_files.h"

struct channel_reader;

/* Takes over `fd`, an empty memory file that allows sealing, or makes one if that is -1. */
struct channel_reader *channel_reader_open(int fd, struct error *err);
/* Writers that are still running stop. */
void channel_reader_close(struct channel_reader *reader);
struct channel *channel_reader_memory(const struct channel_reader *reader);
/* Adds the settings that preload one of our modules and lead it here. They last as long as the
 * reader. */
bool channel_reader_add_environment(struct channel_reader *reader, const char *library,
				    struct string_list *settings, struct error *err);
/* Has the reader's thread open the programs and libraries that processes tell of, at once. Call it
 * before the first writer starts. `files` must outlast the reader. */
void channel_reader_hold_files(struct channel_reader *reader, struct held_files *files);

/* Records in their true order, for channel_next_record(). */
struct channel_batch {
	char *at, *end;
};

/* All that has been sent since the last call. It is the caller's to change, until the next call. */
struct channel_batch channel_reader_take(struct channel_reader *reader);
/* NULL at the end. The record has `size` bytes, at least those of a struct channel_record. */
struct channel_record *channel_next_record(struct channel_batch *batch);
/* Whether something overwrote the channel, which then gives nothing more. */
bool channel_reader_is_damaged(const struct channel_reader *reader);

/* What follows a record that has no fixed part of its own. */
struct span channel_record_text(const struct channel_record *record);
/* Sets the sample's registers and stack from a record whose fixed part ends with `stack`. It
 * borrows from the record. False if they do not fit in it. */
bool channel_record_stack(const struct channel_record *record, const struct channel_stack *stack,
			  struct event_sample *sample);
