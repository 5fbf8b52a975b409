/* Records through sudo. See wire.h. */
#include "core/base/portable.h"
#include "core/base/self.h"
#include "record/model/naming.h"
#include "record/perfdata/encode.h"
#include "record/sources/root/wire.h"
#include "symbols/generated/jit.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define HELLO_MS 2000
/* How long we wait for the rest of a batch that has begun to arrive. */
#define BATCH_MS 100
/* Holes are hints, and must never fill the pipe to a helper that waits for us to read. */
#define MAX_HOLES_PER_BATCH 64

struct root_source {
	struct source_context *context;
	pid_t sudo;
	/* A pipe, since with anything else on its stdin sudo takes over the terminal. We keep its
	 * other end too, so that writing to a helper that has died is no SIGPIPE. */
	struct wire to_helper;
	int helper_stdin;
	struct wire helper_stdout, from_helper;
	unsigned hole_count;
	bool has_ended, is_done;
	struct error failure; /* empty unless the helper has given one */
};

static void *open_source(struct source_context *context, struct error *err)
{
	(void)err;
	struct root_source *source = mem_alloc(1, sizeof *source);
	*source = (struct root_source){context, .to_helper.fd = -1, .helper_stdin = -1,
				       .helper_stdout.fd = -1, .from_helper.fd = -1};
	return source;
}

static void close_source(void *state)
{
	struct root_source *source = state;
	wire_release(&source->to_helper);
	wire_release(&source->helper_stdout);
	wire_release(&source->from_helper);
	if (source->helper_stdin >= 0)
		close(source->helper_stdin);
	if (source->sudo)
		waitpid(source->sudo, NULL, 0);
	free(source);
}

/* sudo searches a PATH of its own, so the helper is named in full. The caller frees it. */
static char *helper_path(void)
{
	char self[PATH_MAX];
	ssize_t length = readlink("/proc/self/exe", self, sizeof self);
	struct span path = {self, length > 0 ? (size_t)length : 0};
	return mem_format("%.*sstackrecord", (int)(path.len - span_base_name(path).len), self);
}

/* Returns 0 or errno. */
static int spawn_sudo(struct root_source *source, int stdout_fd)
{
	char *flags = mem_strdup(source->context->options->sudo_flags), *helper = helper_path();
	ARRAY(char *) argv = {0};
	ARRAY_PUSH(&argv, "sudo");
	for (char *rest = flags, *word; (word = strsep(&rest, " "));)
		if (*word)
			ARRAY_PUSH(&argv, word);
	ARRAY_PUSH(&argv, helper);
	ARRAY_PUSH(&argv, ROOT_HELPER_FLAG);
	ARRAY_PUSH(&argv, NULL);

	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, source->helper_stdin, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, stdout_fd, STDOUT_FILENO);
	/* Ctrl-C must be able to end the question for a password. */
	posix_spawnattr_t attributes;
	sigset_t none;
	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	int failure =
		posix_spawnp(&source->sudo, "sudo", &actions, &attributes, argv.items, environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	free(argv.items);
	free(helper);
	free(flags);
	return failure;
}

static bool start_helper(struct root_source *source, struct error *err)
{
	int in[2], out[2];
	if (pipe2(in, O_CLOEXEC) != 0)
		return error_set_errno(err, errno, "--root: cannot run sudo");
	source->helper_stdin = in[0];
	source->to_helper.fd = in[1];
	if (pipe2(out, O_CLOEXEC) != 0)
		return error_set_errno(err, errno, "--root: cannot run sudo");
	source->helper_stdout.fd = out[0];
	int failure = spawn_sudo(source, out[1]);
	close(out[1]);
	if (failure)
		source->sudo = 0;
	return !failure || error_set_errno(err, failure, "--root: cannot run sudo");
}

/* The kernel picks a name that is in no file system. Returns the socket, or -1. */
static int listen_for_helper(struct wire_request *request)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct sockaddr *address = (struct sockaddr *)&request->address;
	socklen_t size = sizeof request->address;
	request->address.sun_family = AF_UNIX;
	bool ok = fd >= 0 && bind(fd, address, sizeof(sa_family_t)) == 0 && listen(fd, 8) == 0 &&
		  getsockname(fd, address, &size) == 0 &&
		  getrandom(request->secret, sizeof request->secret, 0) == sizeof request->secret;
	request->address_size = size;
	if (!ok && fd >= 0)
		close(fd);
	return ok ? fd : -1;
}

/* Anyone may connect, but only the helper has read the request. False if it ends instead. */
static bool accept_helper(struct root_source *source, int listener,
			  const struct wire_request *request)
{
	for (;;) {
		struct pollfd fds[] = {{listener, POLLIN, 0},
				       {source->helper_stdout.fd, POLLIN, 0}};
		if (TEMP_FAILURE_RETRY(poll(fds, COUNT_OF(fds), -1)) < 0 || !fds[0].revents ||
		    (source->from_helper.fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) < 0)
			return false;
		struct wire_message hello = wire_receive(&source->from_helper, HELLO_MS);
		if (hello.fd >= 0)
			close(hello.fd);
		if (hello.kind == WIRE_HELLO && hello.body.len == sizeof request->secret &&
		    memcmp(hello.body.ptr, request->secret, sizeof request->secret) == 0)
			return true;
		wire_release(&source->from_helper);
	}
}

static void take_event(struct root_source *source, struct wire_message message)
{
	struct event *event = (struct event *)message.body.ptr;
	if (!event_unpack(event, message.body.len))
		return;
	/* The helper's recording began a moment before ours, and the heap is wanted whole. */
	const struct source_context *context = source->context;
	if (context->options->heap && event->time_ns < context->start_ns)
		event->time_ns = context->start_ns;
	if (context->options->heap && context->end_ns && event->time_ns > context->end_ns)
		event->time_ns = context->end_ns;
	if (event->kind == EVENT_MMAP) {
		event->mmap.has_fd = message.fd >= 0;
		event->mmap.fd = message.fd;
	}
	pipeline_push(source->context->pipeline, event);
}

/* The catalogue keeps the module, and gives it to whoever asks for this kernel later. */
static void take_kernel(struct root_source *source, struct wire_message message)
{
	struct recording *recording = source->context->recording;
	recording->kernel.anchor_addr = wire_word(message, 0);
	recording->kernel.anchor = recording->kernel.anchor_addr ? PERF_DATA_KERNEL_ANCHOR : NULL;
	struct kernel_request request = recording->kernel;
	request.has_fd = message.fd >= 0;
	request.fd = message.fd;
	naming_prepare(recording->naming, catalogue_kernel(recording->catalogue, &request));
}

static void take_jit_file(struct root_source *source, struct wire_message *message)
{
	struct module *jit = pipeline_jit(source->context->pipeline, (pid_t)wire_word(*message, 0));
	if (!jit || message->fd < 0)
		return;
	jit_adopt_file(jit, message->fd, wire_word(*message, 1));
	message->fd = -1;
}

static enum wire_kind take_message(struct root_source *source, struct wire *wire, int timeout_ms)
{
	struct source_context *context = source->context;
	struct wire_message message = wire_receive(wire, timeout_ms);
	switch (message.kind) {
	case WIRE_EVENT:
		take_event(source, message);
		break;
	case WIRE_KERNEL:
		take_kernel(source, message);
		break;
	case WIRE_JIT_FILE:
		take_jit_file(source, &message);
		break;
	case WIRE_DESCRIPTION:
		wire_get_description(message.body, context->recording);
		break;
	case WIRE_NOTE:
		recording_note(context->recording, "%.*s", SPAN_ARG(message.body));
		break;
	case WIRE_SETTLED:
		context->settled_ns = wire_word(message, 0);
		source->hole_count = 0;
		break;
	case WIRE_RELAYED:
		context->recording->sample_count += wire_word(message, 0);
		break;
	case WIRE_FAILURE:
		error_format(&source->failure, 0, "%.*s", SPAN_ARG(message.body));
		source->has_ended = true;
		break;
	case WIRE_DONE:
	case WIRE_CLOSED:
		source->is_done = message.kind == WIRE_DONE;
		source->has_ended = true;
		break;
	default:
		break;
	}
	if (message.fd >= 0)
		close(message.fd);
	return message.kind;
}

static void relay_hole(void *state, pid_t tid, uint64_t start, uint64_t end)
{
	struct root_source *source = state;
	if (source->hole_count++ >= MAX_HOLES_PER_BATCH)
		return;
	wire_send_words(&source->to_helper, WIRE_HOLE, (uint64_t[]){(uint64_t)tid, start, end}, 3);
	wire_flush(&source->to_helper);
}

static bool attach(void *state, struct error *err)
{
	struct root_source *source = state;
	struct source_context *context = source->context;
	struct wire_request request = {.launched = context->launched, .caller = getpid()};
	int listener = listen_for_helper(&request);
	if (listener < 0)
		return error_set_errno(err, errno, "--root: cannot make a socket");
	bool has_started = start_helper(source, err), is_there = false;
	if (has_started) {
		struct buffer bytes = {0};
		wire_put_request(&bytes, &request, context);
		wire_send(&source->to_helper, WIRE_REQUEST, buffer_span(&bytes), -1);
		wire_flush(&source->to_helper);
		buffer_release(&bytes);
		is_there = accept_helper(source, listener, &request);
	}
	close(listener);
	if (!has_started)
		return false;

	struct wire *wire = is_there ? &source->from_helper : &source->helper_stdout;
	while (!source->has_ended && take_message(source, wire, is_there ? -1 : 0) != WIRE_READY)
		source->has_ended |= !is_there;
	context->settled_ns = self_now_ns();
	pipeline_relay_holes(context->pipeline, (struct hole_sink){relay_hole, source});
	return !source->has_ended ||
	       error_set(err, "%s",
			 source->failure.message[0] ? source->failure.message
						    : "--root: sudo did not start the recorder");
}

static void notice_breakdown(struct root_source *source)
{
	struct source_context *context = source->context;
	if (!source->has_ended || source->is_done || context->has_broken_down)
		return;
	uint64_t length_ns = context->settled_ns > context->start_ns
				     ? context->settled_ns - context->start_ns
				     : 0;
	recording_warn(context->recording,
		       "The privileged part of --root %s%s after %.1f s, so what happened later is "
		       "not recorded.",
		       source->failure.message[0] ? "failed: " : "was killed",
		       source->failure.message, (double)length_ns / 1e9);
	context->has_broken_down = true;
}

static void collect(void *state)
{
	struct root_source *source = state;
	uint64_t began_ns = self_now_ns();
	for (int timeout_ms = 0; !source->has_ended && source->context->settled_ns < began_ns;) {
		enum wire_kind kind = take_message(source, &source->from_helper, timeout_ms);
		if (kind == WIRE_NOTHING)
			break;
		timeout_ms = kind == WIRE_SETTLED ? 0 : BATCH_MS;
	}
	notice_breakdown(source);
}

static bool finish(void *state, struct error *err)
{
	(void)err;
	struct root_source *source = state;
	wire_send_words(&source->to_helper, WIRE_END,
			(uint64_t[]){source->context->end_ns, source->context->interrupted}, 2);
	wire_flush(&source->to_helper);
	while (!source->has_ended)
		take_message(source, &source->from_helper, -1);
	notice_breakdown(source);
	return true;
}

const struct source_kind source_root = {open_source, attach, collect, finish, close_source};

static void snapshot(void *state)
{
	struct root_source *source = state;
	wire_send_words(&source->to_helper, WIRE_SNAPSHOT,
			&(uint64_t){source->context->snapshot_is_routine}, 1);
	wire_flush(&source->to_helper);
	while (!source->has_ended && take_message(source, &source->from_helper, -1) != WIRE_RELAYED)
		continue;
	notice_breakdown(source);
}

const struct source_kind source_root_heap = {open_source, attach,	collect,
					     finish,	  close_source, snapshot};
