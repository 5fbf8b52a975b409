/* Test runners and configure scripts delete a program milliseconds after they start it, long before
 * its events are looked at. So a thread that hears of a mapping at once opens the file, and it is
 * held until the event comes by. Any thread may call anything. */
#pragma once

#include "record/process/event.h"

struct held_files;

struct held_files *held_files_new(void);
void held_files_free(struct held_files *files);

void held_files_add(struct held_files *files, const struct event_mmap *map);
/* For a process with a root of its own, as in a container, whose files go out of reach when it
 * exits. It needs privilege, and does nothing for any other process. */
void held_files_add_contained(struct held_files *files, uint32_t pid, const struct event_mmap *map);
/* Emits any event, and a mapping with its file if that has been deleted meanwhile or was
 * contained. */
void held_files_pass_on(struct held_files *files, const struct event *event,
			struct event_sink sink);
