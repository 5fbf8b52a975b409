#include "core/io/input.h"

#include "core/base/bounds.h"
#include "core/base/memory.h"
#include "core/base/text.h"
#include "core/io/decoder.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_BYTES (64u << 10)
#define PIPE_BYTES (1 << 20)

/* An input reads from a descriptor, from memory, or through a decoder from an inner input. */
struct input {
	char *name;
	int fd;
	struct span memory;
	struct input *inner;
	const struct decoder *decoder;
	void *decoder_state;

	/* Bytes that were looked at but not yet consumed start at `start`. */
	struct buffer ahead;
	size_t start;
	bool ended;
	uint64_t fetched_bytes;
};

static bool fill(struct input *input, size_t size, struct error *err);

static struct span pending(const struct input *input)
{
	return span_drop(buffer_span(&input->ahead), input->start);
}

static bool fetch_from_fd(struct input *input, char *into, size_t size, size_t *got,
			  struct error *err)
{
	ssize_t count;
	while ((count = read(input->fd, into, size)) < 0) {
		if (errno == EAGAIN)
			poll(&(struct pollfd){.fd = input->fd, .events = POLLIN}, 1, -1);
		else if (errno != EINTR)
			return error_set_errno(err, errno, "%s", input->name);
	}
	*got = count;
	return true;
}

static bool fetch_decoded(struct input *input, char *into, size_t size, size_t *got,
			  struct error *err)
{
	struct input *inner = input->inner;
	for (;;) {
		struct span offered = pending(inner);
		struct decoding turn = {offered, inner->ended, into, size};
		if (!input->decoder->step(input->decoder_state, &turn, err))
			return error_set(err, "%s: %s", input->name, err->message);
		inner->start += offered.len - turn.from.len;
		*got = turn.produced;
		bool stuck = turn.from.len == offered.len;
		if (turn.produced || (stuck && turn.last))
			return true;
		if (stuck && !fill(inner, offered.len + 1, err))
			return false;
	}
}

/* Gets new bytes, past those in `ahead`. */
static bool fetch(struct input *input, char *into, size_t size, size_t *got, struct error *err)
{
	*got = 0;
	if (input->ended)
		return true;
	if (input->inner) {
		if (!fetch_decoded(input, into, size, got, err))
			return false;
	} else if (input->fd >= 0) {
		if (!fetch_from_fd(input, into, size, got, err))
			return false;
	} else if (input->memory.len) {
		*got = span_take(input->memory, size).len;
		memcpy(into, input->memory.ptr, *got);
		input->memory = span_drop(input->memory, *got);
	}
	input->ended = *got == 0;
	input->fetched_bytes += *got;
	return true;
}

/* Reads until `size` bytes are pending or the input ends. */
static bool fill(struct input *input, size_t size, struct error *err)
{
	struct buffer *ahead = &input->ahead;
	while (pending(input).len < size && !input->ended) {
		if (input->start) {
			ahead->len -= input->start;
			memmove(ahead->data, ahead->data + input->start, ahead->len);
			input->start = 0;
		}
		size_t got;
		if (!fetch(input, buffer_reserve(ahead, READ_BYTES), READ_BYTES, &got, err))
			return false;
		ahead->len += got;
	}
	return true;
}

static struct input *input_new(const char *name, int fd)
{
	struct input *input = mem_zalloc(1, sizeof *input);
	input->name = mem_strdup(name);
	input->fd = fd;
	return input;
}

static struct input *wrap(struct input *inner, const struct decoder *decoder)
{
	void *state = decoder->open(span_take(pending(inner), DECODER_HEAD_BYTES));
	if (!state)
		return inner;
	struct input *outer = input_new(inner->name, -1);
	outer->inner = inner;
	outer->decoder = decoder;
	outer->decoder_state = state;
	return outer;
}

static struct input *add_decoders(struct input *input, struct error *err)
{
	/* gzip comes twice because pprof files, which are gzipped, get packed again. */
	static const struct decoder *const decoders[] = {
		&decoder_gzip, &decoder_zstd, &decoder_gzip, &decoder_utf16, &decoder_lone_cr};
	bool readable = fill(input, DECODER_HEAD_BYTES, err);
	for (size_t i = 0; readable && i < COUNT_OF(decoders); i++) {
		input = wrap(input, decoders[i]);
		readable = fill(input, DECODER_HEAD_BYTES, err);
	}
	if (!readable) {
		input_close(input);
		return NULL;
	}
	while (span_starts(pending(input), TEXT_BYTE_ORDER_MARK))
		input->start += strlen(TEXT_BYTE_ORDER_MARK);
	return input;
}

struct input *input_open(const char *path, struct error *err)
{
	bool is_stdin = strcmp(path, "-") == 0;
	const char *name = is_stdin ? "stdin" : path;
	int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
			  : open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0) {
		error_format(err, errno, "%s", name);
		return NULL;
	}
	/* A larger pipe lets its writer run on while we parse. This fails harmlessly on a file. */
	fcntl(fd, F_SETPIPE_SZ, PIPE_BYTES);
	return add_decoders(input_new(name, fd), err);
}

struct input *input_from_memory(const char *name, struct span bytes, struct error *err)
{
	struct input *input = input_new(name, -1);
	input->memory = bytes;
	return add_decoders(input, err);
}

void input_close(struct input *input)
{
	while (input) {
		struct input *inner = input->inner;
		if (inner)
			input->decoder->close(input->decoder_state);
		if (input->fd >= 0)
			close(input->fd);
		buffer_release(&input->ahead);
		free(input->name);
		free(input);
		input = inner;
	}
}

const char *input_name(const struct input *input)
{
	return input->name;
}

bool input_peek(struct input *input, size_t size, struct span *head, struct error *err)
{
	if (!fill(input, size, err))
		return false;
	*head = span_take(pending(input), size);
	return true;
}

bool input_read(struct input *input, void *into, size_t size, size_t *got, struct error *err)
{
	if (!pending(input).len && size >= READ_BYTES / 4)
		return fetch(input, into, size, got, err);
	if (!fill(input, 1, err))
		return false;
	struct span bytes = span_take(pending(input), size);
	memcpy(into, bytes.ptr, bytes.len);
	input->start += bytes.len;
	*got = bytes.len;
	return true;
}

bool input_read_all(struct input *input, struct buffer *into, struct error *err)
{
	const struct input *source = input;
	while (source->inner)
		source = source->inner;
	for (size_t got = 1; got; into->len += got) {
		if (into->len > ANY_DOCUMENT_BYTES && source != input &&
		    into->len / MAX_DOCUMENT_GROWTH > source->fetched_bytes)
			return error_set(err,
					 "%s: unpacks to more than the limit of %u times its size; "
					 "if that is as it should be, unpack it first",
					 input->name, MAX_DOCUMENT_GROWTH);
		if (into->len > MAX_DOCUMENT_BYTES)
			return error_set(err, "%s: larger than the limit of %u MiB for this format",
					 input->name, MAX_DOCUMENT_BYTES >> 20);
		if (!input_read(input, buffer_reserve(into, READ_BYTES), READ_BYTES, &got, err))
			return false;
	}
	return true;
}

bool input_extent(const struct input *input, struct input_extent *extent)
{
	struct stat status;
	if (input->fd < 0 || fstat(input->fd, &status) != 0 || !S_ISREG(status.st_mode))
		return false;
	/* Files in /proc claim to be empty. */
	off_t position = lseek(input->fd, 0, SEEK_CUR);
	if (position < 0 || position > status.st_size)
		return false;
	uint64_t offset = position - pending(input).len;
	*extent = (struct input_extent){input->fd, offset, status.st_size - offset};
	return true;
}
