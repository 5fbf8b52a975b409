#include "core/io/staged_file.h"

#include "core/base/memory.h"
#include "core/base/self.h"
#include "core/base/span.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

/* Where the file system allows, the file has no name until it is published, so that not even
 * SIGKILL leaves anything behind. Elsewhere it has a temporary name from the start. */
struct staged_file {
	char *path;
	char *temporary_path;
	bool has_temporary_name;
	int fd;
};

/* Temporary names that a fatal signal should take with it. */
static const char *_Atomic doomed_paths[8];

static void remove_and_die(int signal_number)
{
	for (size_t i = 0; i < COUNT_OF(doomed_paths); i++) {
		const char *path = doomed_paths[i];
		if (path)
			unlink(path);
	}
	raise(signal_number);
}

static void replace_doomed(const char *old_path, const char *new_path)
{
	for (size_t i = 0; i < COUNT_OF(doomed_paths); i++) {
		if (doomed_paths[i] == old_path) {
			doomed_paths[i] = new_path;
			return;
		}
	}
}

static void remove_on_signal(const char *path)
{
	static const int signals[] = {SIGHUP, SIGINT, SIGTERM, SIGPIPE};
	replace_doomed(NULL, path);
	for (size_t i = 0; i < COUNT_OF(signals); i++) {
		struct sigaction old,
			action = {.sa_handler = remove_and_die, .sa_flags = SA_RESETHAND};
		if (sigaction(signals[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
			sigaction(signals[i], &action, NULL);
	}
}

struct staged_file *staged_file_new(const char *path, mode_t mode)
{
	struct span folder = span_of(path);
	folder.len -= span_base_name(folder).len;
	struct staged_file *file = mem_zalloc(1, sizeof *file);
	file->path = mem_strdup(path);
	file->temporary_path = mem_format("%.*s.flamekit-%d-%" PRIx64, SPAN_ARG(folder),
					  (int)getpid(), self_now_ns());

	/* Naming the file later needs /proc. */
	char *here = mem_format("%.*s.", SPAN_ARG(folder));
	file->fd = access("/proc/self/fd", F_OK) == 0
			   ? open(here, O_TMPFILE | O_RDWR | O_CLOEXEC, mode)
			   : -1;
	free(here);
	if (file->fd >= 0)
		return file;

	file->fd = open(file->temporary_path, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
	if (file->fd < 0) {
		int cause = errno;
		staged_file_free(file);
		errno = cause;
		return NULL;
	}
	file->has_temporary_name = true;
	remove_on_signal(file->temporary_path);
	return file;
}

int staged_file_fd(const struct staged_file *file)
{
	return file->fd;
}

static int publish(struct staged_file *file, const char *old_path)
{
	char fd_path[32];
	snprintf(fd_path, sizeof fd_path, "/proc/self/fd/%d", file->fd);
	if (!file->has_temporary_name &&
	    linkat(AT_FDCWD, fd_path, AT_FDCWD, file->temporary_path, AT_SYMLINK_FOLLOW) != 0)
		return errno;
	file->has_temporary_name = true;

	/* Network file systems report a full disk only here. */
	int fd = file->fd;
	file->fd = -1;
	if (close(fd) != 0)
		return errno;
	if (old_path && rename(file->path, old_path) != 0 && errno != ENOENT)
		return errno;
	if (rename(file->temporary_path, file->path) != 0)
		return errno;
	file->has_temporary_name = false;
	return 0;
}

int staged_file_publish(struct staged_file *file, bool keep_old)
{
	char *old_path = keep_old ? mem_format("%s.old", file->path) : NULL;
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	int cause = publish(file, old_path);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	free(old_path);
	return cause;
}

void staged_file_free(struct staged_file *file)
{
	if (!file)
		return;
	if (file->has_temporary_name)
		unlink(file->temporary_path);
	replace_doomed(file->temporary_path, NULL);
	if (file->fd >= 0)
		close(file->fd);
	free(file->temporary_path);
	free(file->path);
	free(file);
}
