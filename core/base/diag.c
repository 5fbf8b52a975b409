#include "core/base/diag.h"

#include "core/base/self.h"
#include "core/base/text.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define STATUS_DELAY_NS 500000000u
#define STATUS_INTERVAL_NS 100000000u
#define ERASE_LINE "\r\033[K"

static const char *program_name;
static enum diag_level current_level = DIAG_NORMAL;

static pthread_mutex_t status_lock = PTHREAD_MUTEX_INITIALIZER;
static bool status_shown;
static uint64_t status_due_ns;

void diag_set_program(const char *name)
{
	program_name = name;
	status_due_ns = self_now_ns() + STATUS_DELAY_NS;
}

void diag_set_level(enum diag_level level)
{
	current_level = level;
}

enum diag_level diag_level(void)
{
	return current_level;
}

/* Appends "PROGRAM: LABELmessage", indenting the message's later lines. */
__attribute__((format(printf, 3, 0))) static void compose(struct buffer *out, const char *label,
							  const char *format, va_list arguments)
{
	struct buffer message = {0};
	buffer_vprintf(&message, format, arguments);
	buffer_printf(out, "%s: %s", program_name ? program_name : program_invocation_short_name,
		      label);
	for (struct span rest = buffer_span(&message); rest.len;) {
		text_add_terminal(out, span_cut(&rest, '\n'));
		if (rest.len)
			buffer_add_string(out, "\n  ");
	}
	buffer_release(&message);
}

/* That nobody reads our messages any more is no reason to give up the result. */
static void print_without_sigpipe(const char *prefix, struct span text)
{
	sigset_t pipe_signal, before;
	sigemptyset(&pipe_signal);
	sigaddset(&pipe_signal, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &pipe_signal, &before);
	if (fprintf(stderr, "%s%.*s", prefix, SPAN_ARG(text)) < 0 && errno == EPIPE)
		sigtimedwait(&pipe_signal, NULL, &(struct timespec){0});
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static void replace_status(struct span text, bool is_status)
{
	pthread_mutex_lock(&status_lock);
	if (status_shown || text.len)
		print_without_sigpipe(status_shown ? ERASE_LINE : "", text);
	status_shown = is_status;
	pthread_mutex_unlock(&status_lock);
}

__attribute__((format(printf, 3, 0))) static void say(enum diag_level level, const char *label,
						      const char *format, va_list arguments)
{
	if (level > current_level)
		return;
	struct buffer line = {0};
	compose(&line, label, format, arguments);
	buffer_add_char(&line, '\n');
	replace_status(buffer_span(&line), false);
	buffer_release(&line);
}

#define DEFINE_MESSAGE(function, level, label)        \
	void function(const char *format, ...)        \
	{                                             \
		va_list arguments;                    \
		va_start(arguments, format);          \
		say(level, label, format, arguments); \
		va_end(arguments);                    \
	}

DEFINE_MESSAGE(diag_error, DIAG_QUIET, "error: ")
DEFINE_MESSAGE(diag_warn, DIAG_NORMAL, "warning: ")
DEFINE_MESSAGE(diag_info, DIAG_NORMAL, "")
DEFINE_MESSAGE(diag_detail, DIAG_VERBOSE, "")

int diag_fail(const struct error *err)
{
	diag_error("%s", err->message);
	return EXIT_FAILED;
}

static bool status_is_due(void)
{
	uint64_t now_ns = self_now_ns();
	pthread_mutex_lock(&status_lock);
	bool due = now_ns >= status_due_ns;
	if (due)
		status_due_ns = now_ns + STATUS_INTERVAL_NS;
	pthread_mutex_unlock(&status_lock);
	return due;
}

void diag_status(const char *format, ...)
{
	struct winsize window;
	if (current_level == DIAG_QUIET || !status_is_due() ||
	    ioctl(STDERR_FILENO, TIOCGWINSZ, &window) != 0 ||
	    span_is(span_of(getenv("TERM")), "dumb"))
		return;

	struct buffer line = {0};
	va_list arguments;
	va_start(arguments, format);
	compose(&line, "", format, arguments);
	va_end(arguments);
	/* A line that wrapped could not be erased. */
	struct span text = buffer_span(&line);
	replace_status(span_take(span_cut(&text, '\n'), window.ws_col ? window.ws_col - 1 : 79),
		       true);
	buffer_release(&line);
}

void diag_print(const char *text)
{
	replace_status(span_of(text), false);
}

void diag_status_clear(void)
{
	replace_status(SPAN(""), false);
}
