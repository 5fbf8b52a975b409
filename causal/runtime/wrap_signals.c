/* Keeps SAMPLE_SIGNAL ours without the program noticing: it cannot be blocked, and a handler that
 * the program sets for it is called for those that a process sends. Other signals are untouched. */
#include "causal/runtime/runtime.h"

static bool installed;
static struct sigaction programs_action;

static bool install(int more_flags, struct sigaction *old);

WRAPPER(int, sigaction, (int number, const struct sigaction *action, struct sigaction *old))
{
	if (number != SAMPLE_SIGNAL || !installed)
		return REAL(sigaction)(number, action, old);
	struct sigaction previous = programs_action;
	if (action)
		programs_action = *action;
	/* A runtime with small stacks of its own, as Go has, says so by this flag. */
	if (action && (action->sa_flags & SA_ONSTACK))
		install(SA_ONSTACK, NULL);
	if (old)
		*old = previous;
	return 0;
}

WRAPPER(sighandler_t, signal, (int number, sighandler_t handler))
{
	if (number != SAMPLE_SIGNAL || !installed)
		return REAL(signal)(number, handler);
	sighandler_t previous = programs_action.sa_handler;
	programs_action = (struct sigaction){.sa_handler = handler};
	return previous;
}

static const sigset_t *without_ours(int how, const sigset_t *set, sigset_t *copy)
{
	if (!installed || !set || how == SIG_UNBLOCK)
		return set;
	*copy = *set;
	sigdelset(copy, SAMPLE_SIGNAL);
	return copy;
}

WRAPPER(int, sigprocmask, (int how, const sigset_t *set, sigset_t *old))
{
	sigset_t copy;
	return REAL(sigprocmask)(how, without_ours(how, set, &copy), old);
}

WRAPPER(int, pthread_sigmask, (int how, const sigset_t *set, sigset_t *old))
{
	sigset_t copy;
	return REAL(pthread_sigmask)(how, without_ours(how, set, &copy), old);
}

static void handle(int number, siginfo_t *info, void *context)
{
	bool sent =
		info->si_code == SI_USER || info->si_code == SI_TKILL || info->si_code == SI_QUEUE;
	if (!sent) {
		sampler_take(context);
	} else if (programs_action.sa_handler == SIG_DFL) {
		REAL(sigaction)(number, &programs_action, NULL);
		raise(number);
	} else if (programs_action.sa_handler == SIG_IGN) {
		return;
	} else if (programs_action.sa_flags & SA_SIGINFO) {
		programs_action.sa_sigaction(number, info, context);
	} else {
		programs_action.sa_handler(number);
	}
}

/* The handler runs on the thread's own stack, since an alternate one is often too small. It holds
 * off other signals, so that none of the program's handlers can jump out of it. */
static bool install(int more_flags, struct sigaction *old)
{
	struct sigaction action = {.sa_sigaction = handle,
				   .sa_flags = SA_SIGINFO | SA_RESTART | more_flags};
	sigfillset(&action.sa_mask);
	return REAL(sigaction)(SAMPLE_SIGNAL, &action, old) == 0;
}

void signals_install(void)
{
	installed = install(0, &programs_action);
}

void signals_unblock(void)
{
	sigset_t ours;
	sigemptyset(&ours);
	sigaddset(&ours, SAMPLE_SIGNAL);
	REAL(pthread_sigmask)(SIG_UNBLOCK, &ours, NULL);
}
