/* The recorder's end of the heap's channel: it reads it, and steers how densely the command
 * samples. One thread at a time. */
#pragma once

#include "record/model/options.h"
#include "record/runtime/heap/heap_channel.h"
#include "record/sources/channel/roster.h"

struct heap_reader;

/* The readers of one recording. */
struct heap_readers {
	struct heap_feed {
		struct heap_reader *reader;
		bool is_used; /* some living process has its channel */
	} * items;
	size_t count, capacity;
};

/* Adds the settings that preload the library and lead it here. They last as long as the reader. */
struct heap_reader *heap_reader_open(const struct record_options *options,
				     struct string_list *environment, struct error *err);
/* Takes over an empty memory file that a process has made. */
struct heap_reader *heap_reader_adopt(const struct record_options *options, int fd,
				      struct error *err);
/* Of that file; 0 for a reader that was opened. */
uint64_t heap_reader_inode(const struct heap_reader *reader);
/* Whether a process has its channel, by the text of its maps file. */
bool heap_reader_is_in(const struct heap_reader *reader, struct span maps);
/* Writers that are still running stop sampling. */
void heap_reader_close(struct heap_reader *reader);
struct roster *heap_reader_roster(const struct heap_reader *reader);

/* A round of reading: begin, next until NULL, end. Records are borrowed until the end, and their
 * sizes have been checked. Beginning again instead of ending reads the same records again. */
void heap_reader_begin(struct heap_reader *reader);
const struct channel_record *heap_reader_next(struct heap_reader *reader);
void heap_reader_end(struct heap_reader *reader);
/* Whether the last round was so large that writers may have had to wait. */
bool heap_reader_is_behind(const struct heap_reader *reader);
/* Whether something overwrote the channel, which then gives nothing more. */
bool heap_reader_is_damaged(const struct heap_reader *reader);
/* Whether any memory has come from a #[global_allocator] that calls no other allocator. */
bool heap_reader_has_rust_allocator(const struct heap_reader *reader);
/* Whether a writer had to drop a record. */
bool heap_reader_has_lost(const struct heap_reader *reader);

/* After a round: thins the samples of busy sites that keep nothing, so that they cost little and
 * the rest can be sampled densely. `site_blocks` counts each site's live samples. */
void heap_reader_steer(struct heap_reader *reader, const uint32_t *site_blocks,
		       uint64_t peak_bytes);
void heap_reader_ask_for_mappings(struct heap_reader *reader);
/* Lets a process go on that has sent HEAP_STATIC_EXEC. */
void heap_reader_answer(struct heap_reader *reader, uint32_t pid);
