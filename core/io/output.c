#include "core/io/output.h"

#include "core/base/memory.h"
#include "core/base/text.h"
#include "core/io/descriptor.h"
#include "core/io/staged_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

/* Small enough to stay in the processor's cache between being filled and being written. */
#define DRAIN_BYTES (128u << 10)
#define PIPE_BYTES (1 << 20)
#define MAX_SYMLINKS 40

struct output {
	char *name;
	unsigned flags;
	int fd; /* -1 when collecting in memory */
	struct staged_file *staged;
	struct buffer *buffer;
	struct buffer own_buffer;
	int write_errno;
	bool escapes;
};

static struct output *output_new(const char *name, unsigned flags)
{
	struct output *output = mem_zalloc(1, sizeof *output);
	output->name = mem_strdup(name);
	output->flags = flags;
	output->fd = -1;
	output->buffer = &output->own_buffer;
	return output;
}

/* The links in /proc stand for open files, and nobody can plant one. */
static bool is_in_proc(const struct stat *status)
{
	struct stat proc;
	return lstat("/proc/self", &proc) == 0 && proc.st_dev == status->st_dev;
}

/* The length of the link's target, or 0 if there is no link to follow. Owner and target come from
 * one descriptor, so that the link cannot be exchanged between the two. */
static size_t read_link(const char *path, char target[PATH_MAX], uid_t *owner)
{
	int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0)
		return 0;
	struct stat status;
	ssize_t len = 0;
	if (fstat(fd, &status) == 0 && S_ISLNK(status.st_mode) && !is_in_proc(&status)) {
		*owner = status.st_uid;
		len = readlinkat(fd, "", target, PATH_MAX);
	}
	close(fd);
	return len > 0 ? (size_t)len : 0;
}

/* Follows the last part of `*path` while it is a symbolic link, so that the link survives and the
 * file is replaced. */
static bool follow_links(char **path, struct error *err)
{
	for (int hops = 0; hops < MAX_SYMLINKS; hops++) {
		char target[PATH_MAX];
		uid_t owner = 0;
		size_t len = read_link(*path, target, &owner);
		if (!len)
			return true;
		if (geteuid() == 0 && owner != 0)
			return error_set(
				err,
				"%s is another user's symbolic link, which root does not follow",
				*path);
		struct span folder = span_of(*path);
		folder.len = target[0] == '/' ? 0 : folder.len - span_base_name(folder).len;
		char *next = mem_format("%.*s%.*s", SPAN_ARG(folder), (int)len, target);
		free(*path);
		*path = next;
	}
	return error_set_errno(err, ELOOP, "%s", *path);
}

/* Returns 0 or errno. */
static int open_file(struct output *output, const char *path)
{
	struct stat old;
	bool exists = lstat(path, &old) == 0;
	if (!exists && (errno != ENOENT || !*path))
		return errno;
	if (exists && !S_ISREG(old.st_mode)) {
		/* Any other link has appeared since follow_links() looked. */
		int following = S_ISLNK(old.st_mode) && is_in_proc(&old) ? 0 : O_NOFOLLOW;
		output->fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | following);
		return output->fd < 0 ? errno : 0;
	}
	if (exists && !(output->flags & OUTPUT_KEEP_OLD) && access(path, W_OK) != 0)
		return errno;

	output->staged = staged_file_new(path, output->flags & OUTPUT_PRIVATE ? 0600 : 0666);
	if (!output->staged)
		return errno;
	output->fd = staged_file_fd(output->staged);
	if (exists && !(output->flags & OUTPUT_PRIVATE))
		fchmod(output->fd, old.st_mode & 0777);
	return 0;
}

static struct output *open_stdout(struct error *err)
{
	struct output *output = output_new("stdout", 0);
	output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (output->fd < 0) {
		error_format(err, errno, "cannot write to stdout");
		output_discard(output);
		return NULL;
	}
	/* This fails harmlessly unless it is a pipe. */
	fcntl(output->fd, F_SETPIPE_SZ, PIPE_BYTES);
	return output;
}

static void do_nothing(int signal_number)
{
	(void)signal_number;
}

/* So that passing `ulimit -f` is an error with a message. Unlike SIG_IGN, a handler is not handed
 * down to the programs that we run. */
static void survive_size_limit(void)
{
	struct sigaction old;
	if (sigaction(SIGXFSZ, NULL, &old) == 0 && old.sa_handler == SIG_DFL)
		sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = do_nothing}, NULL);
}

struct output *output_open(const char *path, unsigned flags, struct error *err)
{
	survive_size_limit();
	if (!path || strcmp(path, "-") == 0)
		return open_stdout(err);

	struct output *output = output_new(path, flags);
	char *target = mem_strdup(path);
	bool opened = follow_links(&target, err);
	int cause = opened ? open_file(output, target) : 0;
	if (cause)
		opened = error_set_errno(err, cause, "cannot write to %s", path);
	free(target);
	if (opened)
		return output;
	output_discard(output);
	return NULL;
}

struct output *output_to_buffer(struct buffer *into)
{
	struct output *output = output_new("memory", 0);
	output->buffer = into;
	return output;
}

static void write_now(struct output *output, struct span bytes)
{
	if (!output->write_errno && !descriptor_write(output->fd, bytes))
		output->write_errno = errno;
}

void output_guard_terminal(struct output *output)
{
	output->escapes = output->fd >= 0 && isatty(output->fd);
}

static void escape_lines(struct buffer *text)
{
	struct buffer escaped = {0};
	for (struct span rest = buffer_span(text); rest.len;) {
		bool ends = span_find_char(rest, '\n') != SPAN_NONE;
		text_add_terminal(&escaped, span_cut(&rest, '\n'));
		if (ends)
			buffer_add_char(&escaped, '\n');
	}
	buffer_release(text);
	*text = escaped;
}

bool output_flush(struct output *output)
{
	if (output->fd >= 0) {
		if (output->escapes)
			escape_lines(output->buffer);
		write_now(output, buffer_span(output->buffer));
		output->buffer->len = 0;
	}
	return !output->write_errno;
}

void output_drain(struct output *output)
{
	if (output->buffer->len >= DRAIN_BYTES)
		output_flush(output);
}

void output_write(struct output *output, struct span bytes)
{
	if (output->fd >= 0 && !output->escapes && bytes.len >= DRAIN_BYTES / 2) {
		output_flush(output);
		write_now(output, bytes);
	} else {
		buffer_add(output->buffer, bytes);
		output_drain(output);
	}
}

struct buffer *output_buffer(struct output *output)
{
	return output->buffer;
}

bool output_commit(struct output *output, struct error *err)
{
	output_flush(output);
	int cause = output->write_errno;
	if (!cause && output->staged)
		cause = staged_file_publish(output->staged, output->flags & OUTPUT_KEEP_OLD);
	if (cause)
		error_format(err, cause, "cannot write to %s", output->name);
	output_discard(output);
	return !cause;
}

void output_discard(struct output *output)
{
	if (!output)
		return;
	if (output->staged)
		staged_file_free(output->staged);
	else if (output->fd >= 0)
		close(output->fd);
	buffer_release(&output->own_buffer);
	free(output->name);
	free(output);
}
