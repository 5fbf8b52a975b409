/* Cuts an input into runs of whole records, for collapse/text/chunks.h. */
#pragma once

#include "core/io/input.h"

struct chunk_source {
	struct input *input;
	size_t (*last_boundary)(struct span text);
	size_t chunk_bytes;
	uint64_t bytes_taken;
	bool ended;

	/* Private. */
	bool is_file;
	struct input_extent rest;
	struct buffer carry; /* of a stream: read, but not yet handed out */
};

/* A chunk that has been claimed. A file's is read afterwards, so that threads read at once. */
struct chunk_claim {
	uint64_t file_offset;
	size_t unread_bytes;
};

void chunk_source_init(struct chunk_source *source, struct input *input, size_t chunk_bytes,
		       size_t (*last_boundary)(struct span text));
void chunk_source_release(struct chunk_source *source);

/* Claims the next chunk, unless `ended`. One thread at a time. */
bool chunk_source_claim(struct chunk_source *source, struct buffer *text, struct chunk_claim *claim,
			struct error *err);
/* Completes `text`, which is then empty or ends in LF. From any thread. */
bool chunk_source_fill(const struct chunk_source *source, struct buffer *text,
		       struct chunk_claim claim, struct error *err);
