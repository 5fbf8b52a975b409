#include "record/sources/root/wire.h"

#include "core/base/portable.h"
#include "core/base/self.h"
#include "core/io/descriptor.h"
#include "record/perfdata/fields.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#define BATCH_BYTES (256u << 10)
#define MAX_BODY_BYTES (64u << 20)

struct header {
	uint16_t kind, has_fd;
	uint32_t size;
};

union fd_control {
	struct cmsghdr header;
	char room[CMSG_SPACE(sizeof(int))];
};

static size_t padded(size_t size)
{
	return (size + 7) & ~(size_t)7;
}

void wire_release(struct wire *wire)
{
	if (wire->fd >= 0)
		close(wire->fd);
	for (size_t i = 0; i < wire->arrived_fds.count; i++)
		if (wire->arrived_fds.items[i] >= 0)
			close(wire->arrived_fds.items[i]);
	free(wire->arrived_fds.items);
	buffer_release(&wire->bytes);
	*wire = (struct wire){.fd = -1};
}

/* Sending */

void wire_flush(struct wire *wire)
{
	wire->has_failed =
		wire->has_failed || !descriptor_write(wire->fd, buffer_span(&wire->bytes));
	wire->bytes.len = 0;
}

/* The descriptor travels with the first byte that waits, and so arrives before its message. False
 * if it could not be sent. */
static bool send_fd(struct wire *wire, int fd)
{
	union fd_control control = {{CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS}};
	memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
	struct msghdr message = {.msg_iov = &(struct iovec){wire->bytes.data, 1},
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = sizeof control};
	if (wire->has_failed || TEMP_FAILURE_RETRY(sendmsg(wire->fd, &message, MSG_NOSIGNAL)) != 1)
		return false;
	wire->has_failed = !descriptor_write(wire->fd, span_drop(buffer_span(&wire->bytes), 1));
	wire->bytes.len = 0;
	return true;
}

/* Gives room for the body. */
static void *begin_message(struct wire *wire, enum wire_kind kind, size_t size)
{
	struct header *header = (void *)buffer_reserve(&wire->bytes, sizeof *header + padded(size));
	*header = (struct header){kind, false, (uint32_t)size};
	memset((char *)(header + 1) + size, 0, padded(size) - size);
	wire->bytes.len += sizeof *header + padded(size);
	return header + 1;
}

static void end_message(struct wire *wire, void *body, int fd)
{
	struct header *header = (struct header *)body - 1;
	header->has_fd = fd >= 0;
	if (fd >= 0 && !send_fd(wire, fd))
		header->has_fd = false;
	if (wire->bytes.len >= BATCH_BYTES)
		wire_flush(wire);
}

void wire_send(struct wire *wire, enum wire_kind kind, struct span body, int fd)
{
	void *room = begin_message(wire, kind, body.len);
	if (body.len)
		memcpy(room, body.ptr, body.len);
	end_message(wire, room, fd);
}

void wire_send_words(struct wire *wire, enum wire_kind kind, const uint64_t *words, size_t count)
{
	wire_send(wire, kind, (struct span){(const char *)words, count * sizeof *words}, -1);
}

void wire_send_event(struct wire *wire, const struct event *event, int fd)
{
	void *room = begin_message(wire, WIRE_EVENT, event_packed_size(event));
	end_message(wire, event_pack(event, room), fd);
}

/* Receiving */

static ssize_t read_with_fd(struct wire *wire, void *into, size_t size)
{
	union fd_control control = {0};
	struct msghdr message = {.msg_iov = &(struct iovec){into, size},
				 .msg_iovlen = 1,
				 .msg_control = &control,
				 .msg_controllen = sizeof control};
	ssize_t count = recvmsg(wire->fd, &message, MSG_CMSG_CLOEXEC);
	if (count < 0 && errno == ENOTSOCK)
		return read(wire->fd, into, size);
	int fd = -1;
	if (count > 0 && message.msg_controllen >= CMSG_LEN(sizeof fd))
		memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
	/* One that we had no room for keeps its place in the order. */
	if (count > 0 && (fd >= 0 || message.msg_flags & MSG_CTRUNC))
		ARRAY_PUSH(&wire->arrived_fds, fd);
	return count;
}

static int take_fd(struct wire *wire)
{
	if (!wire->arrived_fds.count)
		return -1;
	int *fds = wire->arrived_fds.items, fd = fds[0];
	memmove(fds, fds + 1, --wire->arrived_fds.count * sizeof *fds);
	return fd;
}

struct wire_message wire_receive(struct wire *wire, int timeout_ms)
{
	while (!wire->has_failed) {
		struct span rest = span_drop(buffer_span(&wire->bytes), wire->taken);
		struct header header = {0};
		if (rest.len >= sizeof header)
			memcpy(&header, rest.ptr, sizeof header);
		if (header.size > MAX_BODY_BYTES)
			break;
		if (rest.len >= sizeof header + padded(header.size)) {
			wire->taken += sizeof header + padded(header.size);
			return (struct wire_message){header.kind,
						     {rest.ptr + sizeof header, header.size},
						     header.has_fd ? take_fd(wire) : -1};
		}
		if (wire->taken)
			memmove(wire->bytes.data, rest.ptr, rest.len);
		wire->bytes.len = rest.len;
		wire->taken = 0;
		if (!TEMP_FAILURE_RETRY(poll(&(struct pollfd){wire->fd, POLLIN, 0}, 1, timeout_ms)))
			return (struct wire_message){WIRE_NOTHING, .fd = -1};
		ssize_t count =
			read_with_fd(wire, buffer_reserve(&wire->bytes, BATCH_BYTES), BATCH_BYTES);
		if (count <= 0)
			break;
		wire->bytes.len += (size_t)count;
	}
	wire->has_failed = true;
	return (struct wire_message){WIRE_CLOSED, .fd = -1};
}

uint64_t wire_word(struct wire_message message, size_t index)
{
	struct fields fields = {span_drop(message.body, index * sizeof(uint64_t)), false};
	return fields_u64(&fields);
}

/* Requests */

struct shared_option {
	size_t offset, size;
	bool is_string;
};

#define VALUE(name)                                                                                \
	{                                                                                          \
		offsetof(struct record_options, name), sizeof(((struct record_options *)0)->name), \
			false                                                                      \
	}
#define STRING(name)                                                              \
	{                                                                         \
		offsetof(struct record_options, name), sizeof(const char *), true \
	}

/* All that a source may look at. */
static const struct shared_option shared_options[] = {
	VALUE(heap),	 VALUE(heap_sample_bytes), VALUE(all_cpus),  STRING(cpus),
	STRING(cgroup),	 VALUE(no_children),	   VALUE(frequency), STRING(event),
	VALUE(delay_ns), VALUE(off_cpu),	   VALUE(wall),	     VALUE(wakers),
	VALUE(sampler),
};

static void put(struct buffer *out, uint64_t value)
{
	buffer_add_bytes(out, &value, sizeof value);
}

/* With its NUL, so that NULL is told from an empty string. */
static void put_string(struct buffer *out, const char *string)
{
	size_t size = string ? strlen(string) + 1 : 0;
	put(out, size);
	buffer_add_bytes(out, string, size);
}

static const char *get_string(struct fields *in)
{
	struct span bytes = fields_items(in, fields_u64(in), 1);
	return bytes.len && !bytes.ptr[bytes.len - 1] ? bytes.ptr : NULL;
}

void wire_put_request(struct buffer *out, const struct wire_request *request,
		      const struct source_context *context)
{
	put_string(out, self_version());
	buffer_add_bytes(out, request, sizeof *request);
	put(out, context->pids.count);
	for (size_t i = 0; i < context->pids.count; i++)
		put(out, (uint64_t)context->pids.items[i]);
	for (size_t i = 0; i < COUNT_OF(shared_options); i++) {
		const void *field = (const char *)context->options + shared_options[i].offset;
		if (shared_options[i].is_string)
			put_string(out, *(const char *const *)field);
		else
			buffer_add_bytes(out, field, shared_options[i].size);
	}
}

bool wire_get_request(struct span bytes, struct wire_request *request,
		      struct record_options *options, struct error *err)
{
	struct fields in = {bytes, false};
	if (!span_is(span_of(get_string(&in)), self_version()))
		return error_set(err, "stackrecord is of another version, %s", self_version());
	fields_into(&in, request, sizeof *request);
	for (uint64_t left = fields_u64(&in); left && !in.overrun; left--)
		ARRAY_PUSH(&options->pids, (pid_t)fields_u64(&in));
	for (size_t i = 0; i < COUNT_OF(shared_options); i++) {
		void *field = (char *)options + shared_options[i].offset;
		if (shared_options[i].is_string)
			*(const char **)field = get_string(&in);
		else
			fields_into(&in, field, shared_options[i].size);
	}
	return (!in.overrun && !in.rest.len && request->address_size <= sizeof request->address) ||
	       error_set(err, "the request is damaged");
}

void wire_put_description(struct buffer *out, const struct recording *recording)
{
	put(out, recording->unit);
	put(out, recording->frequency);
	put(out, recording->processor_count);
	put_string(out, recording->event);
}

void wire_get_description(struct span bytes, struct recording *recording)
{
	struct fields in = {bytes, false};
	recording->unit = (enum weight_unit)fields_u64(&in);
	recording->frequency = (unsigned)fields_u64(&in);
	recording->processor_count = (unsigned)fields_u64(&in);
	const char *event = get_string(&in);
	recording->event = event ? recording_keep(recording, span_of(event)) : NULL;
}
