/* The one way that files and pipes are read. gzip and zstd are unpacked, UTF-16 becomes UTF-8,
 * a byte order mark is dropped and lone CR line ends become LF, all detected from the content.
 * Other bytes arrive as they are, so binary formats come through here too. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"

struct input;

/* "-" is stdin. NULL on failure. */
struct input *input_open(const char *path, struct error *err);
/* Borrows `bytes` until input_close(). */
struct input *input_from_memory(const char *name, struct span bytes, struct error *err);
void input_close(struct input *input);

/* For messages: the path, or "stdin". */
const char *input_name(const struct input *input);

/* The next `size` bytes, or all that remain, without consuming them. Borrowed until the next
 * call on this input. */
bool input_peek(struct input *input, size_t size, struct span *head, struct error *err);
/* Reads at least one byte, or none at the end. Compressed data that stops short is an error. */
bool input_read(struct input *input, void *into, size_t size, size_t *got, struct error *err);
/* Appends all that remains, within the limits of core/base/bounds.h for a document. */
bool input_read_all(struct input *input, struct buffer *into, struct error *err);

/* Where the remaining bytes lie, if they are a regular file's and need no decoding. */
struct input_extent {
	int fd; /* borrowed; for pread() */
	uint64_t offset;
	uint64_t size;
};

bool input_extent(const struct input *input, struct input_extent *extent);
