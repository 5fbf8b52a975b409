#include "record/sources/held_files.h"

#include "core/base/hash.h"
#include "core/base/memory.h"
#include "core/base/self.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_HELD 256
/* The rest of the descriptors are for sampling. */
#define DESCRIPTOR_SHARE 8
#define MAX_HOLD_NS 5000000000u

struct held_file {
	uint64_t key, since_ns;
	int fd;
	bool is_contained;
};

struct held_files {
	pthread_mutex_t lock;
	size_t most;
	ARRAY(struct held_file) held; /* oldest first */
};

struct held_files *held_files_new(void)
{
	struct held_files *files = mem_zalloc(1, sizeof *files);
	pthread_mutex_init(&files->lock, NULL);
	struct rlimit limit = {0};
	getrlimit(RLIMIT_NOFILE, &limit);
	files->most = limit.rlim_cur / DESCRIPTOR_SHARE;
	files->most = files->most < MAX_HELD ? files->most : MAX_HELD;
	return files;
}

void held_files_free(struct held_files *files)
{
	if (!files)
		return;
	for (size_t i = 0; i < files->held.count; i++)
		close(files->held.items[i].fd);
	free(files->held.items);
	pthread_mutex_destroy(&files->lock);
	free(files);
}

static uint64_t key_of(const struct event_mmap *map)
{
	return hash_bytes(map->path) ^ map->start;
}

static bool may_vanish(const struct event_mmap *map)
{
	return span_starts(map->path, "/") && !event_mmap_is_anonymous(map) &&
	       !span_starts(map->path, "/usr/") && !span_starts(map->path, "/lib");
}

/* Needs the lock. */
static int take(struct held_files *files, size_t index)
{
	struct held_file *held = &files->held.items[index];
	int fd = held->fd;
	memmove(held, held + 1, (--files->held.count - index) * sizeof *held);
	return fd;
}

/* Frees the path. */
static void hold(struct held_files *files, const struct event_mmap *map, char *path,
		 bool is_contained)
{
	/* Anything might have that path in our mount namespace, and O_PATH does not open it. */
	int fd = open(path, O_PATH | O_CLOEXEC);
	free(path);
	if (fd < 0)
		return;
	uint64_t now_ns = self_now_ns();
	pthread_mutex_lock(&files->lock);
	while (files->held.count && (files->held.count == files->most ||
				     files->held.items[0].since_ns + MAX_HOLD_NS < now_ns))
		close(take(files, 0));
	ARRAY_PUSH(&files->held, (struct held_file){key_of(map), now_ns, fd, is_contained});
	pthread_mutex_unlock(&files->lock);
}

void held_files_add(struct held_files *files, const struct event_mmap *map)
{
	if (may_vanish(map) && files->most >= 2)
		hold(files, map, mem_format("%.*s", SPAN_ARG(map->path)), false);
}

void held_files_add_contained(struct held_files *files, uint32_t pid, const struct event_mmap *map)
{
	if (!span_starts(map->path, "/") || event_mmap_is_anonymous(map) || files->most < 2)
		return;
	struct stat ours, theirs;
	char *root = mem_format("/proc/%u/root", pid);
	if (stat("/", &ours) == 0 && stat(root, &theirs) == 0 &&
	    (ours.st_dev != theirs.st_dev || ours.st_ino != theirs.st_ino))
		hold(files, map,
		     mem_format("/proc/%u/map_files/%" PRIx64 "-%" PRIx64, pid, map->start,
				map->end),
		     true);
	free(root);
}

/* Open for reading; or -1. */
static int take_if_out_of_reach(struct held_files *files, const struct event_mmap *map)
{
	uint64_t key = key_of(map);
	int held = -1, fd = -1;
	bool is_contained = false;
	pthread_mutex_lock(&files->lock);
	for (size_t i = 0; held < 0 && i < files->held.count; i++) {
		is_contained = files->held.items[i].is_contained;
		if (files->held.items[i].key == key)
			held = take(files, i);
	}
	pthread_mutex_unlock(&files->lock);
	if (held < 0)
		return -1;
	struct stat status;
	if (fstat(held, &status) == 0 && S_ISREG(status.st_mode) &&
	    (is_contained || !status.st_nlink) && (!map->inode || map->inode == status.st_ino)) {
		char *path = mem_format("/proc/self/fd/%d", held);
		fd = open(path, O_RDONLY | O_CLOEXEC);
		free(path);
	}
	close(held);
	return fd;
}

void held_files_pass_on(struct held_files *files, const struct event *event, struct event_sink sink)
{
	int fd = event->kind == EVENT_MMAP ? take_if_out_of_reach(files, &event->mmap) : -1;
	if (fd < 0) {
		event_emit(sink, event);
		return;
	}
	struct event with_file = *event;
	with_file.mmap.has_fd = true;
	with_file.mmap.fd = fd;
	event_emit(sink, &with_file);
	close(fd);
}
