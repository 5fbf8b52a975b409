#include "core/io/process.h"

#include "core/base/bounds.h"
#include "core/base/memory.h"
#include "core/io/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define READ_BYTES (64u << 10)

char *process_find_program(const char *name)
{
	if (strchr(name, '/'))
		return mem_strdup(name);
	const char *folders = getenv("PATH");
	for (struct span rest = span_of(folders ? folders : "/bin:/usr/bin");;) {
		bool is_last = span_find_char(rest, ':') == SPAN_NONE;
		/* An empty entry, the last one too, is the current folder. */
		struct span folder = span_cut(&rest, ':');
		char *path = mem_format("%.*s%s%s", SPAN_ARG(folder), folder.len ? "/" : "", name);
		struct stat status;
		if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0)
			return path;
		free(path);
		if (is_last)
			return NULL;
	}
}

/* -1, with errno set, on failure. */
static int file_holding(struct span bytes)
{
	int fd = memfd_create("input", MFD_CLOEXEC);
	if (fd < 0 || (descriptor_write(fd, bytes) && lseek(fd, 0, SEEK_SET) == 0))
		return fd;
	int reason = errno;
	close(fd);
	errno = reason;
	return -1;
}

/* Returns 0 or errno, like the two functions after it. */
static int spawn(char *const *argv, int stdin_fd, int stdout_fd, pid_t *pid)
{
	posix_spawn_file_actions_t actions;
	if (posix_spawn_file_actions_init(&actions) ||
	    posix_spawn_file_actions_adddup2(&actions, stdin_fd, STDIN_FILENO) ||
	    posix_spawn_file_actions_adddup2(&actions, stdout_fd, STDOUT_FILENO))
		mem_exhausted();
	int failure = posix_spawnp(pid, argv[0], &actions, NULL, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	return failure;
}

static int start(char *const *argv, struct span input, pid_t *pid, int *output_fd)
{
	int stdin_fd = file_holding(input), ends[2];
	if (stdin_fd < 0)
		return errno;
	int failure = pipe2(ends, O_CLOEXEC) ? errno : 0;
	if (!failure) {
		failure = spawn(argv, stdin_fd, ends[1], pid);
		close(ends[1]);
		if (failure)
			close(ends[0]);
		else
			*output_fd = ends[0];
	}
	close(stdin_fd);
	return failure;
}

static int read_to_end(int fd, struct buffer *out)
{
	while (out->len <= MAX_DOCUMENT_BYTES) {
		ssize_t got = read(fd, buffer_reserve(out, READ_BYTES), READ_BYTES);
		if (got > 0)
			out->len += (size_t)got;
		else if (got == 0 || errno != EINTR)
			return got ? errno : 0;
	}
	return EFBIG;
}

bool process_capture(char *const *argv, struct span input, struct buffer *out, struct error *err)
{
	pid_t pid = -1;
	int fd = -1, status = 0;
	int failure = start(argv, input, &pid, &fd);
	if (failure)
		return error_set_errno(err, failure, "cannot run %s", argv[0]);
	failure = read_to_end(fd, out);
	close(fd);
	while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
	}
	if (failure)
		return error_set_errno(err, failure, "cannot read the output of %s", argv[0]);
	if (WIFSIGNALED(status))
		return error_set(err, "%s was ended by a signal: %s", argv[0],
				 strsignal(WTERMSIG(status)));
	return !status || error_set(err, "%s failed with status %d", argv[0], WEXITSTATUS(status));
}

bool process_launch(char *const *argv, struct error *err)
{
	pid_t pid;
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	int failure = null < 0 ? errno : spawn(argv, null, null, &pid);
	if (null >= 0)
		close(null);
	return !failure || error_set_errno(err, failure, "cannot run %s", argv[0]);
}
