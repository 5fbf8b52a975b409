/* Lets another source hand over the processes that it cannot sample. The state goes to
 * source_ptrace's attach(), collect(), finish() and close(), and the context's processes are
 * ignored. Call the other two between attach() and finish(), from the thread that collects. */
#pragma once

#include "record/sources/source.h"

/* In place of open(). It leaves the recording's unit, event and frequency alone. */
void *source_ptrace_open_idle(struct source_context *context);
/* Samples the threads of the process from now on, but not its children. False if it may not. */
bool source_ptrace_adopt(void *source, pid_t pid);
/* Stops doing so, and does not report the process as having exited. */
void source_ptrace_dismiss(void *source, pid_t pid);
