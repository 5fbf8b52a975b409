/* What programs say on stderr. Control bytes in a message are escaped, so names, paths and
 * lines of input can be passed as they are. Safe from any thread. */
#pragma once

#include "core/base/error.h"

enum exit_status {
	EXIT_OK = 0,
	EXIT_FAILED = 1, /* bad input, an I/O error, nothing to show */
	EXIT_USAGE = 2,
	EXIT_CANNOT_RUN = 126, /* the command after `--` cannot be executed */
	EXIT_NOT_FOUND = 127,
};

enum diag_level {
	DIAG_QUIET,
	DIAG_NORMAL,
	DIAG_VERBOSE
};

/* options_parse() calls both setters, for the program's name and for -q and -v. */
void diag_set_program(const char *name);
void diag_set_level(enum diag_level level);
enum diag_level diag_level(void);

/* Each prints "PROGRAM: ..." and a newline. -q leaves only errors; details need -v. */
void diag_error(const char *format, ...) __attribute__((format(printf, 1, 2)));
void diag_warn(const char *format, ...) __attribute__((format(printf, 1, 2)));
void diag_info(const char *format, ...) __attribute__((format(printf, 1, 2)));
void diag_detail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Prints text that is ready for a terminal, as it is. */
void diag_print(const char *text);

/* Prints the error and returns EXIT_FAILED, for `return diag_fail(&err);` in main(). */
int diag_fail(const struct error *err);

/* Redraws a one-line status, if stderr is a terminal and -q is not set. Call it as often as is
 * convenient: it draws ten times a second at most, and not in a program's first half second.
 * Any other message erases the line first. */
void diag_status(const char *format, ...) __attribute__((format(printf, 1, 2)));
void diag_status_clear(void);
