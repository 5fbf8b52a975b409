/* The children that a process already has, and theirs. A server's first process often leaves all
 * the work to them. */
#pragma once

#include "record/process/pid_list.h"

/* Replaces `found`, with parents before their children. It leaves out the roots, and this process
 * and `caller` with all that they have started: the user may well attach to their own shell. */
void descendants_find(const struct pid_list *roots, pid_t caller, struct pid_list *found);
