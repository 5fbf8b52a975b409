/* Test runners and configure scripts delete a program milliseconds after they start it, long before
 * its events are looked at. So a thread that hears of a mapping at once opens the file, and it is
 * held until the event comes by. Any thread may call anything. */
#pragma once

#include "record/process/event.h"

struct held_files;

struct held_files *held_files_new(void);
void held_files_free(struct held_files *files);

void held_files_add(struct held_files *files, const struct event_mmap *map);
/* Emits any event, and a mapping with its file if that has been deleted meanwhile. */
void held_files_pass_on(struct held_files *files, const struct event *event,
			struct event_sink sink);
