/* Who writes to the channel: each writer's process as we know it, whatever PID namespace it is in,
 * and the programs that were started but never heard from. One thread at a time. */
#pragma once

#include "core/base/intmap.h"
#include "record/model/recording.h"
#include "record/sources/channel/channel_reader.h"

/* Above any pid or tid that the kernel gives. */
#define ROSTER_FIRST_MADE_UP_ID (1u << 23)

struct roster;

struct roster *roster_new(void);
void roster_free(struct roster *roster);

/* Call it once for each batch, as soon as it is taken. The records' pids and tids become ours, and
 * so does the `value` of a CHANNEL_START, which is then the parent's pid or 0. A process that was
 * gone too soon to be found has a number that no process can have. A record from an unknown writer
 * gets the pid 0. Times are moved between the last batch's and now, if they are far from there. */
void roster_translate(struct roster *roster, struct channel_batch batch);
/* Call it when the process has gone. */
void roster_forget(struct roster *roster, uint32_t pid);
/* Appends the names of the programs that have not written, with commas. False if there is none.
 * `is_excused`, which may be NULL, is asked about each one's pid. */
bool roster_list_absent(struct roster *roster, bool (*is_excused)(void *context, uint32_t pid),
			void *context, struct buffer *names);

/* The code that a process has been said to have. All zeros is none. */
struct known_mappings {
	struct names *lines;
};

/* Emits the code in the text of a maps file that is not known yet. If the text is empty, since the
 * process cannot see /proc, it is read from outside. */
void known_mappings_update(struct known_mappings *known, uint32_t pid, struct span maps,
			   uint64_t time_ns, struct event_sink sink);
void known_mappings_release(struct known_mappings *known);
