/* Runs another program. No shell is involved. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"

/* The file that execvp() would run, for the caller to free; NULL if PATH has none. A name with a
 * slash stands for itself. */
char *process_find_program(const char *name);
/* Looks argv[0] up in PATH, appends its stdout to `out` and waits for it. Its stdin is a file
 * that holds `input`, and its stderr is ours. False unless it ends with status 0. */
bool process_capture(char *const *argv, struct span input, struct buffer *out, struct error *err);
/* Starts the program with no stdin or stdout, and leaves it running. */
bool process_launch(char *const *argv, struct error *err);
