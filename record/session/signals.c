#include "record/session/signals.h"

#include "core/base/memory.h"

#include <errno.h>
#include <unistd.h>

/* These may come again: the kernel repeats SIGXCPU every second, and a script its SIGUSR1. */
static const int lingering[] = {SIGUSR1, SIGXCPU, SIGQUIT, SIGHUP};

static bool has_action(int signal, void (*handler)(int))
{
	struct sigaction action;
	return sigaction(signal, NULL, &action) == 0 && action.sa_handler == handler;
}

bool signals_catch(struct signals *signals)
{
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	for (size_t i = 0; i < COUNT_OF(lingering); i++)
		sigaddset(&set, lingering[i]);
	if (has_action(SIGHUP, SIG_IGN)) /* nohup */
		sigdelset(&set, SIGHUP);
	signals->fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	int failure = errno;
	/* For a tracing thread to wait on. */
	sigaddset(&set, SIGCHLD);
	pthread_sigmask(SIG_BLOCK, &set, &signals->old_mask);
	errno = signals->fd < 0 ? failure : errno;
	return signals->fd >= 0;
}

bool signals_take(struct signals *signals, struct signalfd_siginfo *signal)
{
	return read(signals->fd, signal, sizeof *signal) == sizeof *signal;
}

/* Unlike SIG_IGN, a handler is not handed down to the programs that we run. */
static void do_nothing(int signal)
{
	(void)signal;
}

void signals_restore(struct signals *signals)
{
	struct sigaction harmless = {.sa_handler = do_nothing, .sa_flags = SA_RESTART};
	for (size_t i = 0; i < COUNT_OF(lingering); i++)
		if (has_action(lingering[i], SIG_DFL))
			sigaction(lingering[i], &harmless, NULL);
	if (signals->fd >= 0) {
		for (struct signalfd_siginfo signal; signals_take(signals, &signal);)
			continue;
		close(signals->fd);
	}
	pthread_sigmask(SIG_SETMASK, &signals->old_mask, NULL);
}
