#include "symbols/generated/jit_source.h"

#include "core/base/memory.h"
#include "core/base/span.h"
#include "symbols/search/trusted_open.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define STAT_FIELDS_BEFORE_START_TIME 19 /* counted from the one after the name */
#define CLOCK_SLACK_SECONDS 2
#define MAX_HELD_FOLDERS 16

/* Java writes its map as it exits, and /proc leads to a container's /tmp only until then. So a few
 * such folders are kept open, each once for all its processes and no longer than they live. */
static struct held_folder {
	dev_t device;
	ino_t inode;
	int fd;
	size_t user_count;
} held_folders[MAX_HELD_FOLDERS];
static pthread_mutex_t folders_lock = PTHREAD_MUTEX_INITIALIZER;

static int open_tmp(int pid)
{
	char path[64];
	snprintf(path, sizeof path, "/proc/%d/root/tmp", pid);
	return open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Takes over `fd`. NULL if too many are held. */
static struct held_folder *hold_folder(int fd, const struct stat *status)
{
	struct held_folder *found = NULL;
	pthread_mutex_lock(&folders_lock);
	for (size_t i = 0; i < MAX_HELD_FOLDERS; i++) {
		struct held_folder *next = &held_folders[i];
		if (next->user_count
			    ? next->device == status->st_dev && next->inode == status->st_ino
			    : !found)
			found = next;
	}
	if (found && !found->user_count)
		*found = (struct held_folder){status->st_dev, status->st_ino, fd};
	else
		close(fd);
	if (found)
		found->user_count++;
	pthread_mutex_unlock(&folders_lock);
	return found;
}

void jit_source_release(struct jit_source *source)
{
	pthread_mutex_lock(&folders_lock);
	if (source->tmp && !--source->tmp->user_count)
		close(source->tmp->fd);
	pthread_mutex_unlock(&folders_lock);
	source->tmp = NULL;
}

static struct span read_proc_file(int pid, const char *name, char *into, size_t size)
{
	snprintf(into, size, "/proc/%d/%s", pid, name);
	int fd = open(into, O_RDONLY | O_CLOEXEC);
	ssize_t len = fd >= 0 ? read(fd, into, size) : 0;
	if (fd >= 0)
		close(fd);
	return (struct span){into, len > 0 ? len : 0};
}

static time_t start_time(int pid)
{
	char text[1024];
	struct span fields = read_proc_file(pid, "stat", text, sizeof text);
	fields = span_drop(fields, span_find_last_char(fields, ')') + 1);
	for (int i = 0; i < STAT_FIELDS_BEFORE_START_TIME; i++)
		span_cut_word(&fields);
	uint64_t ticks;
	struct timespec uptime;
	if (!span_to_u64(span_cut_word(&fields), &ticks) || clock_gettime(CLOCK_BOOTTIME, &uptime))
		return 0;
	return time(NULL) - uptime.tv_sec + ticks / sysconf(_SC_CLK_TCK);
}

void jit_source_init(struct jit_source *source, int pid, bool live)
{
	*source = (struct jit_source){pid, pid, OWNER_UNKNOWN, .is_live = live};
	if (!live)
		return;
	char text[8192];
	uint64_t number;
	for (struct span rest = read_proc_file(pid, "status", text, sizeof text); rest.len;) {
		struct span line = span_cut(&rest, '\n');
		if (span_eat(&line, "NSpid:") && span_to_u64(span_cut_last_word(&line), &number))
			source->own_pid = (int)number;
		/* The last of the four is the one that owns new files. */
		if (span_eat(&line, "Uid:") && span_to_u64(span_cut_last_word(&line), &number))
			source->owner = number;
	}
	source->started = start_time(pid);

	struct stat ours, theirs;
	int fd = open_tmp(pid);
	source->has_own_tmp = fd >= 0 && fstat(fd, &theirs) == 0 &&
			      (stat("/tmp", &ours) != 0 || ours.st_dev != theirs.st_dev ||
			       ours.st_ino != theirs.st_ino);
	if (source->has_own_tmp)
		source->tmp = hold_folder(fd, &theirs);
	else if (fd >= 0)
		close(fd);
}

/* Anyone may write to /tmp, so the owner is checked. */
static int check(struct jit_source *source, int fd, const struct stat *status)
{
	if (fd < 0) {
		if (errno == ELOOP || errno == EACCES)
			source->refusal =
				errno == ELOOP ? "it is a symbolic link" : "we may not read it";
		return -1;
	}
	if (!owner_is_trusted(status->st_uid, source->owner))
		source->refusal = "it belongs to another user";
	else if (status->st_mtime + CLOCK_SLACK_SECONDS < source->started)
		source->refusal = "it was left by an earlier process with the same id";
	if (source->refusal)
		close(fd);
	return source->refusal ? -1 : fd;
}

int jit_source_open_map(struct jit_source *source, const char *symfs, struct stat *status)
{
	char path[64];
	snprintf(path, sizeof path, "/tmp/perf-%d.map", source->pid);
	source->refusal = NULL;
	int fd = symfs ? trusted_open(symfs, path, source->owner, status) : -1;
	if (fd >= 0)
		return fd;
	snprintf(path, sizeof path, "%sperf-%d.map", source->has_own_tmp ? "" : "/tmp/",
		 source->own_pid);
	int folder_fd = source->tmp	      ? source->tmp->fd
			: source->has_own_tmp ? open_tmp(source->pid)
					      : AT_FDCWD;
	fd = check(source, regular_open(folder_fd, path, O_NOFOLLOW, status), status);
	if (!source->tmp && folder_fd >= 0)
		close(folder_fd);
	return fd;
}

int jit_source_open_dump(struct jit_source *source, const char *symfs, const char *path,
			 struct stat *status)
{
	char root[32];
	snprintf(root, sizeof root, "/proc/%d/root", source->pid);
	source->refusal = NULL;
	int fd = symfs ? trusted_open(symfs, path, source->owner, status) : -1;
	if (fd >= 0)
		return fd;
	if (source->is_live)
		fd = trusted_open(root, path, source->owner, status);
	if (fd < 0 && source->tmp && span_is(span_folder(span_of(path)), "/tmp"))
		fd = regular_open(source->tmp->fd, span_base_name(span_of(path)).ptr, O_NOFOLLOW,
				  status);
	else if (fd < 0)
		fd = trusted_open("", path, source->owner, status);
	return check(source, fd, status);
}

bool jit_source_is_dump(const char *path)
{
	struct span name = span_base_name(span_of(path));
	return span_eat(&name, "jit-") && span_eat_end(&name, ".dump") && name.len &&
	       char_is_digit(name.ptr[0]);
}
