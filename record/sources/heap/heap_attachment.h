/* Follows the processes that preloading does not reach: those that were running already, a static
 * command, and the programs that either of them starts. Each gets a runtime and a channel of its
 * own, which the children that it forks share. One thread at a time. */
#pragma once

#include "record/sources/heap/heap_reader.h"
#include "record/sources/source.h"

struct heap_attachment;

/* Adds a reader to the list for each process that it enters. They are the caller's to close. */
struct heap_attachment *heap_attachment_new(struct source_context *context,
					    struct heap_readers *readers, struct error *err);
/* Leaves all that it has entered. Close the readers first. */
void heap_attachment_free(struct heap_attachment *attachment);

/* Enters the context's processes, or makes ready to enter its command if that is static. */
bool heap_attachment_begin(struct heap_attachment *attachment, struct error *err);
/* For a process that is waiting to execute a static program: enters that as it starts. */
void heap_attachment_meet(struct heap_attachment *attachment, struct heap_reader *reader, pid_t pid,
			  const char *path);
/* Call it often. Now and then it looks at all the processes and enters new programs; it then
 * returns true, and has set each reader's `is_used`. The last time it looks at once, and enters
 * none. */
bool heap_attachment_look(struct heap_attachment *attachment, bool is_last);
/* Tells it of a process that writes to one of its channels, and so has hooks to take off. */
void heap_attachment_add(struct heap_attachment *attachment, pid_t pid);
/* Whether it has entered the process, or has said why not. */
bool heap_attachment_has_tried(const struct heap_attachment *attachment, pid_t pid);
/* Just after a look: whether the process still has its hooks, and so has not started a program. */
bool heap_attachment_has(const struct heap_attachment *attachment, pid_t pid);
/* Restores the processes' code. Close the readers first. */
void heap_attachment_end(struct heap_attachment *attachment);
