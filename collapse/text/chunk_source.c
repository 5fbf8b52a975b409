#include "collapse/text/chunk_source.h"

#include "core/base/bounds.h"

#include <errno.h>
#include <unistd.h>

/* How much of a file is read at first, to find where a chunk may end. */
#define PROBE_BYTES (8u << 10)

void chunk_source_init(struct chunk_source *source, struct input *input, size_t chunk_bytes,
		       size_t (*last_boundary)(struct span text))
{
	*source = (struct chunk_source){input, last_boundary, chunk_bytes};
	source->is_file = input_extent(input, &source->rest);
}

void chunk_source_release(struct chunk_source *source)
{
	buffer_release(&source->carry);
}

/* `text` starts with a line, and may stop anywhere. */
static size_t boundary_in(const struct chunk_source *source, struct span text)
{
	size_t last = span_find_last_char(text, '\n');
	return last == SPAN_NONE ? 0 : source->last_boundary(span_take(text, last + 1));
}

static bool refuse_length(const struct chunk_source *source, struct error *err)
{
	return error_set(err, "%s: a line or a sample is longer than the limit of %u MiB",
			 input_name(source->input), MAX_LINE_BYTES >> 20);
}

static bool read_range(const struct chunk_source *source, struct buffer *text, uint64_t offset,
		       size_t size, struct error *err)
{
	text->len = 0;
	buffer_reserve(text, size);
	while (text->len < size) {
		ssize_t got = pread(source->rest.fd, text->data + text->len, size - text->len,
				    (off_t)(offset + text->len));
		if (got == 0)
			return error_set(err, "%s shrank while it was being read",
					 input_name(source->input));
		if (got < 0 && errno != EINTR)
			return error_set_errno(err, errno, "cannot read %s",
					       input_name(source->input));
		text->len += got > 0 ? (size_t)got : 0;
	}
	return true;
}

/* Looks for a boundary in a window after the usual length, which widens until it holds one. */
static bool measure_chunk(const struct chunk_source *source, struct buffer *scratch, size_t *size,
			  struct error *err)
{
	size_t start = source->chunk_bytes;
	for (size_t window = start < PROBE_BYTES ? start : PROBE_BYTES;; window *= 2) {
		if (window > MAX_LINE_BYTES)
			return refuse_length(source, err);
		if (start + window >= source->rest.size) {
			*size = source->rest.size;
			return true;
		}
		if (!read_range(source, scratch, source->rest.offset + start, window, err))
			return false;
		struct span lines = buffer_span(scratch);
		span_cut(&lines, '\n');
		size_t boundary = boundary_in(source, lines);
		if (boundary) {
			*size = start + window - lines.len + boundary;
			return true;
		}
	}
}

static bool claim_of_file(struct chunk_source *source, struct buffer *text,
			  struct chunk_claim *claim, struct error *err)
{
	if (!measure_chunk(source, text, &claim->unread_bytes, err))
		return false;
	text->len = 0;
	claim->file_offset = source->rest.offset;
	source->rest.offset += claim->unread_bytes;
	source->rest.size -= claim->unread_bytes;
	source->ended = !source->rest.size;
	return true;
}

static bool claim_of_stream(struct chunk_source *source, struct buffer *text, struct error *err)
{
	buffer_add(text, buffer_span(&source->carry));
	source->carry.len = 0;
	for (size_t wanted = text->len + source->chunk_bytes;; wanted *= 2) {
		wanted = wanted < MAX_LINE_BYTES ? wanted : MAX_LINE_BYTES;
		while (text->len < wanted) {
			size_t room = wanted - text->len, got;
			if (!input_read(source->input, buffer_reserve(text, room), room, &got, err))
				return false;
			text->len += got;
			source->ended = !got;
			if (source->ended)
				return true;
		}
		size_t boundary = boundary_in(source, buffer_span(text));
		if (boundary) {
			buffer_add(&source->carry, span_drop(buffer_span(text), boundary));
			text->len = boundary;
			return true;
		}
		if (wanted == MAX_LINE_BYTES)
			return refuse_length(source, err);
	}
}

bool chunk_source_claim(struct chunk_source *source, struct buffer *text, struct chunk_claim *claim,
			struct error *err)
{
	text->len = 0;
	/* At once, since the buffer would double for a chunk that is a little longer than the last.
	 */
	buffer_reserve(text, source->chunk_bytes + 2 * (size_t)PROBE_BYTES);
	*claim = (struct chunk_claim){0};
	bool ok = source->is_file ? claim_of_file(source, text, claim, err)
				  : claim_of_stream(source, text, err);
	source->bytes_taken += text->len + claim->unread_bytes;
	return ok;
}

bool chunk_source_fill(const struct chunk_source *source, struct buffer *text,
		       struct chunk_claim claim, struct error *err)
{
	if (claim.unread_bytes &&
	    !read_range(source, text, claim.file_offset, claim.unread_bytes, err))
		return false;
	if (text->len && text->data[text->len - 1] != '\n')
		buffer_add_char(text, '\n');
	return true;
}
