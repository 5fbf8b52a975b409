/* Output that appears whole or not at all.
 *
 * A regular file is written without a name or under a temporary one, and takes its place in
 * output_commit(); until then an old file stays as it is. Stdout, devices and FIFOs are written
 * directly. A write error is remembered and reported by output_commit(), so writers need not
 * check each call. A closed pipe ends the program quietly, by SIGPIPE. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"

enum output_flags {
	OUTPUT_PRIVATE = 1,  /* readable by the owner alone */
	OUTPUT_KEEP_OLD = 2, /* an existing file becomes PATH.old */
};

struct output;

/* NULL or "-" is stdout. Open before long work, to fail early. Close-on-exec. */
struct output *output_open(const char *path, unsigned flags, struct error *err);
/* Everything that is written collects in `into`. */
struct output *output_to_buffer(struct buffer *into);

/* For text that holds a profile's names: if the output is a terminal, control characters other than
 * line ends are spelled out there. Each flush must end at a whole character. */
void output_guard_terminal(struct output *output);

void output_write(struct output *output, struct span bytes);
/* Writers may also append to this buffer, and call output_drain() now and then, which passes its
 * content on once there is enough. */
struct buffer *output_buffer(struct output *output);
void output_drain(struct output *output);
/* Passes everything on now. False once a write has failed. */
bool output_flush(struct output *output);

/* Each frees the output. output_discard() accepts NULL. */
bool output_commit(struct output *output, struct error *err);
void output_discard(struct output *output);
