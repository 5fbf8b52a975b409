#include "symbols/search/trusted_open.h"

#include "core/base/memory.h"
#include "core/base/span.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#define MAX_LINKS 40
#define FOLDER_FLAGS (O_PATH | O_DIRECTORY | O_CLOEXEC)

bool owner_is_trusted(uid_t owner, uid_t target_owner)
{
	uint64_t sudo_uid;
	if (owner == 0 || owner == geteuid() || owner == target_owner)
		return true;
	return geteuid() == 0 && span_to_u64(span_of(getenv("SUDO_UID")), &sudo_uid) &&
	       owner == sudo_uid;
}

static int fail(int errno_value)
{
	errno = errno_value;
	return -1;
}

int regular_open(int folder_fd, const char *path, int flags, struct stat *status)
{
	if (fstatat(folder_fd, path, status, flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0) != 0)
		return -1;
	if (!S_ISREG(status->st_mode))
		return fail(S_ISLNK(status->st_mode) ? ELOOP : ENOENT);
	int fd = openat(folder_fd, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | flags);
	if (fd >= 0 && (fstat(fd, status) != 0 || !S_ISREG(status->st_mode))) {
		close(fd);
		return fail(ENOENT);
	}
	return fd;
}

/* A path being resolved one name at a time. */
struct walk {
	int root_fd, folder_fd;
	struct stat root;
	char *path;
	struct span rest; /* of `path` */
	unsigned link_count;
	uid_t target_owner;
};

static void move_to(struct walk *walk, int folder_fd)
{
	if (walk->folder_fd != walk->root_fd)
		close(walk->folder_fd);
	walk->folder_fd = folder_fd;
}

static bool is_at_root(const struct walk *walk)
{
	struct stat here;
	return fstat(walk->folder_fd, &here) != 0 ||
	       (here.st_dev == walk->root.st_dev && here.st_ino == walk->root.st_ino);
}

static int follow_link(struct walk *walk, int link_fd, uid_t owner)
{
	char target[PATH_MAX];
	if (geteuid() == 0 && !owner_is_trusted(owner, walk->target_owner))
		return EPERM;
	ssize_t len = readlinkat(link_fd, "", target, sizeof target);
	if (len <= 0 || ++walk->link_count > MAX_LINKS)
		return ELOOP;
	if (target[0] == '/')
		move_to(walk, walk->root_fd);
	char *path = mem_format("%.*s/%.*s", (int)len, target, SPAN_ARG(walk->rest));
	free(walk->path);
	walk->path = path;
	walk->rest = span_of(path);
	return 0;
}

/* Passes one name. Sets `*fd` if it is the file; returns an errno value. */
static int step(struct walk *walk, const char *name, int *fd, struct stat *status)
{
	if (!*name || (strcmp(name, "..") == 0 && is_at_root(walk)))
		return 0;
	int next = openat(walk->folder_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC), problem = 0;
	if (next < 0)
		return errno;
	if (fstat(next, status) != 0) {
		problem = errno;
	} else if (S_ISDIR(status->st_mode)) {
		move_to(walk, next);
		return 0;
	} else if (S_ISLNK(status->st_mode)) {
		problem = follow_link(walk, next, status->st_uid);
	} else if (walk->rest.len) {
		problem = ENOTDIR;
	} else {
		*fd = regular_open(walk->folder_fd, name, O_NOFOLLOW, status);
		problem = *fd < 0 ? errno : 0;
	}
	close(next);
	return problem;
}

static int walk_to_file(struct walk *walk, struct stat *status)
{
	int fd = -1, problem = 0;
	while (walk->rest.len && !problem) {
		struct span part = span_cut(&walk->rest, '/');
		char *name = mem_strndup(part.ptr, part.len);
		problem = step(walk, name, &fd, status);
		free(name);
	}
	return fd >= 0 ? fd : -(problem ? problem : ENOENT);
}

int trusted_open(const char *root, const char *path, uid_t target_owner, struct stat *status)
{
	if (!*root && geteuid() != 0)
		return regular_open(AT_FDCWD, path, 0, status);
	/* Most paths that we try do not exist. */
	if (!*root && stat(path, status) != 0)
		return -1;

	struct walk walk = {.target_owner = target_owner};
	walk.root_fd = open(*root ? root : "/", FOLDER_FLAGS);
	if (walk.root_fd < 0)
		return -1;
	walk.folder_fd = *root || path[0] == '/' ? walk.root_fd : open(".", FOLDER_FLAGS);
	walk.path = mem_strdup(path);
	walk.rest = span_of(walk.path);
	int result = fstat(walk.root_fd, &walk.root) == 0 ? walk_to_file(&walk, status) : -errno;
	move_to(&walk, walk.root_fd);
	close(walk.root_fd);
	free(walk.path);
	return result >= 0 ? result : fail(-result);
}
