#include "symbols/elf/file_map.h"

#include "core/base/memory.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

/* The signal handler walks the list without a lock, so items are reused and never freed. */
struct file_map {
	struct file_map *next, *next_unused;
	char *_Atomic bytes;
	_Atomic size_t size;
	atomic_bool has_shrunk;
};

static struct file_map *_Atomic all_maps;
static struct file_map *unused_maps;
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t handler_once = PTHREAD_ONCE_INIT;
static struct sigaction previous_action;
static size_t page_size;

static void *map_zeros(void *at, size_t size, int flags)
{
	return mmap(at, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
	for (struct file_map *map = all_maps; map && info->si_code > 0; map = map->next) {
		size_t offset = (uintptr_t)info->si_addr - (uintptr_t)map->bytes;
		if (offset >= map->size)
			continue;
		offset -= offset % page_size;
		map->has_shrunk = true;
		if (map_zeros(map->bytes + offset, map->size - offset, MAP_FIXED) != MAP_FAILED)
			return;
	}
	if (previous_action.sa_flags & SA_SIGINFO) {
		previous_action.sa_sigaction(number, info, context);
		return;
	}
	sigaction(number, &previous_action, NULL);
	raise(number);
}

static void install_handler(void)
{
	struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
	page_size = sysconf(_SC_PAGESIZE);
	sigaction(SIGBUS, &action, &previous_action);
}

static struct file_map *take_item(void)
{
	pthread_mutex_lock(&list_lock);
	struct file_map *map = unused_maps;
	if (map) {
		unused_maps = map->next_unused;
	} else {
		map = mem_zalloc(1, sizeof *map);
		map->next = all_maps;
		all_maps = map;
	}
	pthread_mutex_unlock(&list_lock);
	return map;
}

struct file_map *file_map_new(int fd, size_t size)
{
	pthread_once(&handler_once, install_handler);
	char *bytes = map_zeros(NULL, size + page_size, 0);
	if (bytes == MAP_FAILED)
		return NULL;
	if (size && mmap(bytes, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, fd, 0) == MAP_FAILED) {
		munmap(bytes, size + page_size);
		return NULL;
	}
	/* A handler on a thread that blocks the signal would never run. */
	sigset_t bus_error;
	sigemptyset(&bus_error);
	sigaddset(&bus_error, SIGBUS);
	pthread_sigmask(SIG_UNBLOCK, &bus_error, NULL);

	struct file_map *map = take_item();
	map->has_shrunk = false;
	map->bytes = bytes;
	map->size = size;
	return map;
}

void file_map_free(struct file_map *map)
{
	if (!map)
		return;
	size_t size = atomic_exchange(&map->size, 0);
	munmap(map->bytes, size + page_size);
	pthread_mutex_lock(&list_lock);
	map->next_unused = unused_maps;
	unused_maps = map;
	pthread_mutex_unlock(&list_lock);
}

struct span file_map_bytes(const struct file_map *map)
{
	return (struct span){map->bytes, map->size};
}

bool file_map_has_shrunk(const struct file_map *map)
{
	return map->has_shrunk;
}

void file_map_drop_pages(const struct file_map *map)
{
	madvise(map->bytes, map->size, MADV_DONTNEED);
}
