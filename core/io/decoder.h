/* The decoders that core/io/input.c stacks on a file. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"

#define DECODER_HEAD_BYTES 4096u

/* One turn of a decoder, which consumes from `from` and appends to `into`. */
struct decoding {
	struct span from;
	bool last; /* nothing follows `from` */
	char *into;
	size_t room; /* at least DECODER_MIN_ROOM */
	size_t produced;
};

#define DECODER_MIN_ROOM 4u

struct decoder {
	/* Gives the state for an input that starts with `head`, or NULL if it is not ours. */
	void *(*open)(struct span head);
	/* A turn that neither consumes nor produces asks for more input, or is the end. */
	bool (*step)(void *state, struct decoding *turn, struct error *err);
	void (*close)(void *state);
};

extern const struct decoder decoder_gzip, decoder_zstd, decoder_utf16, decoder_lone_cr;
