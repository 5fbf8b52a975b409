#include "record/runtime/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define TEXT_PIECE_BYTES 8192
#define WAIT_FOR_ROOM_NS 500000

/* It lies in a page that the kernel clears in a child, however that was forked. */
struct identity {
	uint32_t pid;
};

static struct heap_channel *channel;
static struct identity *identity;
static enum heap_origin next_origin = HEAP_EXECUTED;
static _Atomic bool mappings_are_stale;
static uint32_t mappings_wanted;

static void forget_identity(void)
{
	identity->pid = 0;
}

static void *map_channel(const char *path, uint64_t key)
{
	struct stat status;
	if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
	    status.st_size != sizeof *channel)
		return MAP_FAILED;
	int fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC);
	if (fd < 0)
		return MAP_FAILED;
	struct heap_channel *found =
		mmap(NULL, sizeof *found, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	syscall(SYS_close, fd);
	if (found == MAP_FAILED ||
	    (found->header.version == HEAP_CHANNEL_VERSION && found->header.key == key))
		return found;
	munmap(found, sizeof *found);
	return MAP_FAILED;
}

struct heap_channel *writer_open(void)
{
	const char *setting = secure_getenv(HEAP_CHANNEL_VARIABLE);
	char *rest;
	uint64_t key = strtoull(setting ? setting : "", &rest, 16);
	void *shared = *rest == ':' ? map_channel(rest + 1, key) : MAP_FAILED;
	if (shared == MAP_FAILED)
		return NULL;
	identity = mmap(NULL, sizeof *identity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			-1, 0);
	if (identity == MAP_FAILED)
		return NULL;
	/* Kernels before 4.14 lack it. */
	if (madvise(identity, sizeof *identity, MADV_WIPEONFORK) != 0)
		pthread_atfork(NULL, NULL, forget_identity);
	return channel = shared;
}

bool writer_lock(void)
{
	if (!channel || channel->closed)
		return false;
	/* A writer that died left at most a record that it had not committed. */
	int failure = pthread_mutex_lock(&channel->writer_lock);
	if (failure == EOWNERDEAD)
		failure = pthread_mutex_consistent(&channel->writer_lock);
	if (failure)
		return false;
	if (!identity->pid) {
		identity->pid = (uint32_t)getpid();
		writer_send(HEAP_START, next_origin);
		next_origin = HEAP_FORKED;
		mappings_are_stale = true;
	}
	return true;
}

void writer_unlock(void)
{
	pthread_mutex_unlock(&channel->writer_lock);
}

static bool wait_for_room(size_t size)
{
	while (channel->written + size - channel->read > HEAP_RING_BYTES && !channel->closed) {
		if (pthread_mutex_trylock(&channel->recorder_lock) == EBUSY) {
			syscall(SYS_nanosleep, &(struct timespec){0, WAIT_FOR_ROOM_NS}, NULL);
		} else {
			channel->closed = true;
			pthread_mutex_unlock(&channel->recorder_lock);
		}
	}
	return !channel->closed;
}

static size_t aligned(size_t size)
{
	return (size + HEAP_RECORD_ALIGNMENT - 1) & ~(size_t)(HEAP_RECORD_ALIGNMENT - 1);
}

void writer_commit(struct heap_record *record, size_t size)
{
	record->size = (uint32_t)aligned(size);
	atomic_store_explicit(&channel->written, channel->written + record->size,
			      memory_order_release);
}

static struct heap_record *next_record(void)
{
	return (struct heap_record *)(channel->ring + channel->written % HEAP_RING_BYTES);
}

struct heap_record *writer_begin(enum heap_record_kind kind, uint64_t value, size_t size)
{
	size_t until_end = HEAP_RING_BYTES - channel->written % HEAP_RING_BYTES;
	size_t padding = aligned(size) > until_end ? until_end : 0;
	if (!wait_for_room(padding + aligned(size)))
		return NULL;
	if (padding) {
		next_record()->kind = HEAP_PADDING;
		writer_commit(next_record(), padding);
	}
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	struct heap_record *record = next_record();
	*record = (struct heap_record){
		.kind = kind,
		.pid = identity->pid,
		.time_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec,
		.value = value,
	};
	return record;
}

void writer_send(enum heap_record_kind kind, uint64_t value)
{
	struct heap_record *record = writer_begin(kind, value, sizeof *record);
	if (record)
		writer_commit(record, sizeof *record);
}

void writer_send_file(enum heap_record_kind kind, const char *path)
{
	int fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	struct heap_record *record;
	while (fd >= 0 &&
	       (record = writer_begin(HEAP_TEXT, 0, sizeof *record + TEXT_PIECE_BYTES))) {
		long got = syscall(SYS_read, fd, record + 1, TEXT_PIECE_BYTES);
		if (got <= 0)
			break;
		record->value = (uint64_t)got;
		writer_commit(record, sizeof *record + (size_t)got);
	}
	if (fd >= 0)
		syscall(SYS_close, fd);
	writer_send(kind, 0);
}

void writer_mappings_changed(void)
{
	mappings_are_stale = true;
}

void writer_send_mappings(void)
{
	if (!mappings_are_stale && mappings_wanted == channel->mappings_wanted)
		return;
	mappings_are_stale = false;
	mappings_wanted = channel->mappings_wanted;
	/* /proc/self/maps is empty once the first thread has exited. */
	writer_send_file(HEAP_MAPPINGS, "/proc/thread-self/maps");
}
