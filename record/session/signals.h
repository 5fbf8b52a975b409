/* The signals that end a recording or ask for a snapshot. None of them costs the result. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/signalfd.h>

struct signals {
	int fd; /* readable while one is pending */
	sigset_t old_mask;
};

/* Call it before starting any thread. Sets errno on failure; restore them even then. */
bool signals_catch(struct signals *signals);
/* False if none is pending. */
bool signals_take(struct signals *signals, struct signalfd_siginfo *signal);
/* From here on only SIGINT and SIGTERM end the program, which has yet to write its output. */
void signals_restore(struct signals *signals);
