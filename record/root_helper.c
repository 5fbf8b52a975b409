#include "record/sources/root/root_helper.h"

#include "core/base/diag.h"
#include "core/io/descriptor.h"
#include "record/session.h"
#include "record/sources/root/transfer.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#define READ_BYTES (1u << 20)

bool root_send(int fd, enum root_message kind, struct span body)
{
	uint64_t header[] = {kind, body.len};
	return descriptor_write(fd, (struct span){(const char *)header, sizeof header}) &&
	       descriptor_write(fd, body);
}

static bool receive_bytes(int fd, struct buffer *into, uint64_t count)
{
	for (into->len = 0; into->len < count;) {
		size_t wanted = count - into->len < READ_BYTES ? count - into->len : READ_BYTES;
		ssize_t got = TEMP_FAILURE_RETRY(read(fd, buffer_reserve(into, wanted), wanted));
		if (got <= 0)
			return false;
		into->len += (size_t)got;
	}
	return true;
}

enum root_message root_receive(int fd, struct buffer *body)
{
	uint64_t header[2];
	if (!receive_bytes(fd, body, sizeof header))
		return ROOT_CLOSED;
	memcpy(header, body->data, sizeof header);
	return header[0] <= ROOT_FAILURE && receive_bytes(fd, body, header[1])
		       ? (enum root_message)header[0]
		       : ROOT_CLOSED;
}

bool root_has_message(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){fd, POLLIN, 0}, 1, timeout_ms) > 0;
}

static bool record_until_told(struct session *session, struct buffer *message, struct error *err)
{
	const struct recording *live = session->context.recording;
	root_send(STDOUT_FILENO, ROOT_READY, SPAN(""));
	while (!root_has_message(STDIN_FILENO, SOURCE_COLLECT_MS)) {
		session_collect(session);
		/* A caller that is stopped reads nothing, and must not hold us up. */
		uint64_t counts[] = {live->sample_count, live->lost_count};
		if (poll(&(struct pollfd){STDOUT_FILENO, POLLOUT, 0}, 1, 0) > 0)
			root_send(STDOUT_FILENO, ROOT_PROGRESS,
				  (struct span){(const char *)counts, sizeof counts});
	}
	uint64_t end_ns;
	if (root_receive(STDIN_FILENO, message) != ROOT_END || message->len != sizeof end_ns)
		return error_set(err, "the caller has gone");
	memcpy(&end_ns, message->data, sizeof end_ns);

	struct recording *recording = session_finish(session, end_ns, err);
	if (!recording)
		return false;
	message->len = 0;
	transfer_put_recording(message, recording);
	recording_free(recording);
	return root_send(STDOUT_FILENO, ROOT_RESULT, buffer_span(message));
}

int root_helper_serve(void)
{
	/* Ctrl-C reaches us too, but it is for the caller to say when to stop. */
	sigset_t set;
	sigemptyset(&set);
	static const int held[] = {SIGINT, SIGHUP, SIGTERM, SIGPIPE, SIGCHLD};
	for (size_t i = 0; i < COUNT_OF(held); i++)
		sigaddset(&set, held[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	diag_set_level(DIAG_QUIET);

	struct buffer request = {0}, message = {0};
	struct record_options options = {0};
	struct session session = {0};
	struct error err = {"no request"};
	struct transfer_origin origin = {0};
	bool ok = root_receive(STDIN_FILENO, &request) == ROOT_REQUEST &&
		  transfer_get_request(buffer_span(&request), &options, &origin, &err) &&
		  session_open(&session, &options, &err);
	for (size_t i = 0; ok && i < options.pids.count; i++)
		ARRAY_PUSH(&session.context.pids, options.pids.items[i]);
	session.context.launched = origin.launched;
	session.context.caller = origin.caller;
	ok = ok && session_attach(&session, &err) && record_until_told(&session, &message, &err);
	if (!ok)
		root_send(STDOUT_FILENO, ROOT_FAILURE, span_of(err.message));
	session_close(&session);
	naming_options_release(&options.naming);
	record_options_release(&options);
	buffer_release(&request);
	buffer_release(&message);
	return ok ? EXIT_OK : EXIT_FAILED;
}
