#include "record/session/privileged.h"

#include "core/base/diag.h"
#include "core/base/self.h"
#include "record/perfdata/encode.h"
#include "record/session/session.h"
#include "record/sources/root/opener.h"
#include "record/sources/root/relay.h"
#include "symbols/search/handover.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#define COLLECT_NS (SOURCE_COLLECT_MS * UINT64_C(1000000))

struct helper {
	struct session session;
	struct wire in, out;
	struct opener opener;
	size_t sent_note_count;
};

static void send_description(struct helper *helper)
{
	const struct recording *recording = helper->session.context.recording;
	struct buffer description = {0};
	wire_put_description(&description, recording);
	wire_send(&helper->out, WIRE_DESCRIPTION, buffer_span(&description), -1);
	buffer_release(&description);
	for (; helper->sent_note_count < recording->notes.count; helper->sent_note_count++)
		wire_send(&helper->out, WIRE_NOTE,
			  span_of(recording->notes.items[helper->sent_note_count]), -1);
}

static void send_kernel(struct helper *helper)
{
	uint64_t anchor_addr = perf_data_running_kernel_anchor();
	int fd = module_kernel_names_fd();
	wire_send(&helper->out, WIRE_KERNEL,
		  (struct span){(const char *)&anchor_addr, sizeof anchor_addr}, fd);
	if (fd >= 0)
		close(fd);
}

static void collect(struct helper *helper)
{
	uint64_t settled_ns = self_now_ns();
	helper->session.kind->collect(helper->session.source);
	opener_look(&helper->opener, false);
	send_description(helper);
	wire_send_words(&helper->out, WIRE_SETTLED, &settled_ns, 1);
	wire_flush(&helper->out);
}

static void relay(struct helper *helper)
{
	struct recording *period =
		pipeline_cut(helper->session.context.pipeline, self_now_ns(), true);
	relay_period(period, opener_sink(&helper->opener));
	send_description(helper);
	wire_send_words(&helper->out, WIRE_RELAYED,
			&(uint64_t){period->sample_count - period->samples.count}, 1);
	wire_flush(&helper->out);
	recording_free(period);
}

static bool record_until_told(struct helper *helper, struct error *err)
{
	struct source_context *context = &helper->session.context;
	send_description(helper);
	wire_send(&helper->out, WIRE_READY, SPAN(""), -1);
	wire_flush(&helper->out);
	/* Holes come in bursts. Were one read in each round, both sides could end up waiting to
	 * write. */
	bool in_burst = false;
	for (uint64_t due_ns = self_now_ns() + COLLECT_NS;;) {
		uint64_t now_ns = self_now_ns();
		if (now_ns >= due_ns && !in_burst) {
			collect(helper);
			due_ns = now_ns + COLLECT_NS;
		}
		struct wire_message message = wire_receive(
			&helper->in, now_ns < due_ns ? (int)((due_ns - now_ns) / 1000000 + 1) : 0);
		in_burst = message.kind == WIRE_HOLE;
		if (message.kind == WIRE_CLOSED || helper->out.has_failed)
			return error_set(err, "the caller has gone");
		if (message.kind == WIRE_HOLE)
			pipeline_tell_hole(context->pipeline, (pid_t)wire_word(message, 0),
					   wire_word(message, 1), wire_word(message, 2));
		if (message.kind == WIRE_SNAPSHOT && helper->session.kind->snapshot) {
			context->snapshot_is_routine = wire_word(message, 0);
			helper->session.kind->snapshot(helper->session.source);
			relay(helper);
		}
		if (message.kind == WIRE_END) {
			context->interrupted = wire_word(message, 1);
			context->end_ns = wire_word(message, 0);
			return helper->session.kind->finish(helper->session.source, err);
		}
	}
}

static bool connect_to_caller(struct helper *helper, const struct wire_request *request,
			      struct error *err)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || request->address.sun_path[0] ||
	    connect(fd, (const struct sockaddr *)&request->address, request->address_size) != 0) {
		error_format(err, errno, "--root: the privileged part cannot reach the recorder");
		if (fd >= 0)
			close(fd);
		return false;
	}
	helper->out.fd = fd;
	wire_send(&helper->out, WIRE_HELLO, (struct span){request->secret, sizeof request->secret},
		  -1);
	wire_flush(&helper->out);
	return true;
}

static bool serve(struct helper *helper, struct span bytes, struct record_options *options,
		  struct error *err)
{
	struct session *session = &helper->session;
	struct wire_request request;
	if (!wire_get_request(bytes, &request, options, err) ||
	    !connect_to_caller(helper, &request, err) ||
	    !session_open(session, options, request.caller, err))
		return false;
	for (size_t i = 0; i < options->pids.count; i++)
		ARRAY_PUSH(&session->context.pids, options->pids.items[i]);
	session->context.launched = request.launched;
	if (options->heap) {
		session->context.recording->keep_layouts =
			session->context.recording->keep_samples = true;
	} else {
		pipeline_forward(session->context.pipeline, opener_sink(&helper->opener));
		send_kernel(helper);
	}
	if (!session_attach(session, err) || !record_until_told(helper, err))
		return false;
	if (options->heap)
		relay(helper);
	opener_look(&helper->opener, true);
	send_description(helper);
	return true;
}

/* Ctrl-C reaches us too, but it is for the caller to say when to stop. */
static void hold_signals(void)
{
	static const int held[] = {SIGINT, SIGQUIT, SIGHUP, SIGTERM, SIGUSR1, SIGPIPE, SIGCHLD};
	sigset_t set;
	sigemptyset(&set);
	for (size_t i = 0; i < COUNT_OF(held); i++)
		sigaddset(&set, held[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
}

int privileged_serve(void)
{
	hold_signals();
	/* Until there is a socket, a failure goes to stdout. */
	struct helper helper = {.in.fd = STDIN_FILENO, .out.fd = STDOUT_FILENO};
	helper.opener.wire = &helper.out;
	struct record_options options = {0};
	struct error err = {"no request"};
	struct buffer request = {0};
	struct wire_message message = wire_receive(&helper.in, -1);
	buffer_add(&request, message.body);
	bool ok = message.kind == WIRE_REQUEST &&
		  serve(&helper, buffer_span(&request), &options, &err);
	wire_send(&helper.out, ok ? WIRE_DONE : WIRE_FAILURE, span_of(ok ? "" : err.message), -1);
	wire_flush(&helper.out);
	session_close(&helper.session);
	opener_release(&helper.opener);
	wire_release(&helper.in);
	wire_release(&helper.out);
	record_options_release(&options);
	buffer_release(&request);
	return ok ? EXIT_OK : EXIT_FAILED;
}
