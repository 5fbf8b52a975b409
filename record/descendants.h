/* The children that a process already has, and theirs. A server's first process often leaves all
 * the work to them. */
#pragma once

#include "record/source.h"

/* Replaces `found`, with parents before their children. It leaves out the roots, and this process
 * and `caller` with all that they have started: the user may well attach to their own shell. */
void descendants_find(const struct pid_list *roots, pid_t caller, struct pid_list *found);
/* The same for a source; none for a command or with --no-children. */
void descendants_to_record(const struct source_context *context, struct pid_list *found);
/* Does nothing if there are none. `why` follows a colon, and ends the sentence. */
void descendants_note_left_out(struct recording *recording, const struct pid_list *pids,
			       const char *why);
