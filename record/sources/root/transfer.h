/* A request to record, and a finished recording, as bytes for another process of the same version
 * on this machine. They are never stored. */
#pragma once

#include "record/sources/source.h"

/* As in struct source_context. */
struct transfer_origin {
	bool launched;
	pid_t caller;
};

void transfer_put_request(struct buffer *out, const struct source_context *context);
/* The options borrow their strings from `bytes`, and have the processes in `pids`. */
bool transfer_get_request(struct span bytes, struct record_options *options,
			  struct transfer_origin *origin, struct error *err);

/* It goes with its names and its notes on quality, which the receiver could not work out. */
void transfer_put_recording(struct buffer *out, struct recording *recording);
/* Fills a recording that has no stacks yet. False if the bytes are not whole. */
bool transfer_get_recording(struct span bytes, struct recording *recording);
