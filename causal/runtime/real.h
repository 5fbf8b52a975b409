/* The C library's own versions of the functions that the runtime wraps. */
#pragma once

#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

/* Looks `name` up in the libraries after ours, and keeps it in `*slot`. */
void *real_find(void *_Atomic *slot, const char *name);

/* Begins the definition of a wrapper, in which REAL(name) is the function that it stands for.
 * That is looked up when we are loaded, since a first call may come from a signal handler, or on
 * use if that is earlier. The C name differs so as not to meet the headers' inline versions. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists. */
#define WRAPPER(type, name, parameters)                            \
	static void *_Atomic real_##name;                          \
	__attribute__((constructor)) static void find_##name(void) \
	{                                                          \
		real_find(&real_##name, #name);                    \
	}                                                          \
	EXPORT type wrap_##name parameters __asm__(#name);         \
	type wrap_##name parameters
/* NOLINTEND(bugprone-macro-parentheses) */

#define REAL(name) \
	((__typeof__(&wrap_##name))(real_##name ? real_##name : real_find(&real_##name, #name)))

/* For the runtime's own use: it is not accounted for, and is no cancellation point. */
long real_call(long number, long a, long b, long c, long d, long e, long f);
