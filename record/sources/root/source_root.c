/* Records through sudo. See root_helper.h. */
#include "record/sources/root/root_helper.h"
#include "record/sources/root/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

struct root_source {
	struct source_context *context;
	pid_t sudo;
	/* Pipes, since with anything else on its stdin sudo takes over the terminal. We keep both
	 * ends of the first, so that writing to a helper that has died is no SIGPIPE. */
	int to_helper[2], from_helper;
	/* The last message that was not progress. */
	enum root_message kind;
	struct buffer message;
};

static void *open_source(struct source_context *context, struct error *err)
{
	(void)err;
	struct root_source *source = mem_alloc(1, sizeof *source);
	*source =
		(struct root_source){.context = context, .to_helper = {-1, -1}, .from_helper = -1};
	return source;
}

static void close_source(void *state)
{
	struct root_source *source = state;
	const int fds[] = {source->to_helper[0], source->to_helper[1], source->from_helper};
	for (size_t i = 0; i < COUNT_OF(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
	if (source->sudo)
		waitpid(source->sudo, NULL, 0);
	buffer_release(&source->message);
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
	posix_spawn_file_actions_adddup2(&actions, source->to_helper[0], STDIN_FILENO);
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

static bool explain_failure(const struct root_source *source, const char *if_silent,
			    struct error *err)
{
	if (source->kind == ROOT_FAILURE)
		return error_set(err, "%.*s", SPAN_ARG(buffer_span(&source->message)));
	return error_set(err, "--root: %s", if_silent);
}

static bool attach(void *state, struct error *err)
{
	struct root_source *source = state;
	int fds[2];
	if (pipe2(source->to_helper, O_CLOEXEC) != 0 || pipe2(fds, O_CLOEXEC) != 0)
		return error_set_errno(err, errno, "--root: cannot run sudo");
	source->from_helper = fds[0];
	int failure = spawn_sudo(source, fds[1]);
	close(fds[1]);
	if (failure) {
		source->sudo = 0;
		return error_set_errno(err, failure, "--root: cannot run sudo");
	}
	transfer_put_request(&source->message, source->context);
	root_send(source->to_helper[1], ROOT_REQUEST, buffer_span(&source->message));
	source->kind = root_receive(source->from_helper, &source->message);
	return source->kind == ROOT_READY ||
	       explain_failure(source, "sudo did not start the recorder", err);
}

static void take_message(struct root_source *source)
{
	struct recording *recording = source->context->recording;
	enum root_message kind = root_receive(source->from_helper, &source->message);
	uint64_t counts[2];
	if (kind != ROOT_PROGRESS || source->message.len != sizeof counts) {
		source->kind = kind;
		return;
	}
	memcpy(counts, source->message.data, sizeof counts);
	recording->sample_count = counts[0];
	recording->lost_count = counts[1];
}

static void collect(void *state)
{
	struct root_source *source = state;
	while (source->kind == ROOT_READY && root_has_message(source->from_helper, 0))
		take_message(source);
}

static bool finish(void *state, struct error *err)
{
	struct root_source *source = state;
	struct recording *recording = source->context->recording;
	uint64_t end_ns = source->context->end_ns;
	root_send(source->to_helper[1], ROOT_END,
		  (struct span){(const char *)&end_ns, sizeof end_ns});
	while (source->kind == ROOT_READY)
		take_message(source);
	return (source->kind == ROOT_RESULT &&
		transfer_get_recording(buffer_span(&source->message), recording)) ||
	       explain_failure(source, "the recorder ended without a result", err);
}

const struct source_kind source_root = {open_source, attach, collect, finish, close_source};
