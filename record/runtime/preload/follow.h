/* Keeps a preloaded runtime with the command, by standing in front of the functions that start
 * programs or enter sandboxes. The recorder is told of each program, so it knows which are missing.
 */
#pragma once

#include "record/runtime/channel.h"

/* Each is optional. */
struct follow_hooks {
	/* Around an exec by the calling thread, and not in the child of a vfork(). */
	void (*before_exec)(void);
	void (*after_failed_exec)(void);
	/* A seccomp filter is about to be set, under which any system call of ours may be fatal.
	 * If this is set, we leave such a process and its descendants alone. */
	void (*before_filter)(void);
	/* In the child. */
	void (*after_fork)(void);
	/* For a call through syscall(). True, with the kernel's kind of result, if it is done. */
	bool (*takes_call)(long number, const long *arguments, long *result);
};

/* Connects to the recorder; NULL if there is none. `wanted` must last, and may be NULL. */
struct channel *follow_start(const struct follow_hooks *wanted);
/* Takes what we have added out of `environ`. Starting does so too. */
void follow_hide_settings(void);
/* Call it after a change of user or root. It takes our library out of the environment if the loader
 * could no longer read it, and would say so on stderr. */
void follow_check_library(void);
/* Call it in a child that was forked without the C library's knowledge. */
void follow_after_fork(void);
/* Those that were given; all zeros before that. */
const struct follow_hooks *follow_hooks(void);
/* Calls before_filter(), if there is one, and ends what is done here. */
void follow_stop_for_filter(void);
/* False if there is no recorder, or after that. */
bool follow_is_active(void);
