#include "record/runtime/writer.h"

#include "record/runtime/raw.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>

#define WAIT_FOR_ROOM_NS 500000
/* A recorder whose heart has not beaten for so many waits is taken to be stopped. */
#define MAX_WAITS 2000
#define MAX_PATH_BYTES 64

/* It lies in a page that the kernel clears in a child, however that was forked. */
struct identity {
	_Atomic uint64_t number_and_pid;
	/* Set at a fork. The first to write may be the child of a vfork(), with another pid. */
	_Atomic uint32_t forked_pid;
};

static struct channel *channel;
static struct identity *identity;
static bool identity_is_inherited; /* before Linux 4.14 */
static uint32_t last_number;
static _Atomic uint32_t mapping_changes, sent_changes;
static _Atomic uint32_t mappings_wanted;
static struct {
	uint64_t fd;
	char path[MAX_PATH_BYTES];
} way;

/* Connecting */

static bool is_channel_file(long directory, const char *path, int flags)
{
	struct stat status = {0};
	return RAW(SYS_newfstatat, directory, path, &status, flags) == 0 &&
	       S_ISREG(status.st_mode) && status.st_size == sizeof *channel;
}

static long open_path(void)
{
	return is_channel_file(AT_FDCWD, way.path, 0)
		       ? RAW(SYS_openat, AT_FDCWD, way.path, O_RDWR | O_CLOEXEC)
		       : -1;
}

static struct channel *map_channel(long fd, uint64_t key)
{
	long at =
		fd >= 0 && is_channel_file(fd, "", AT_EMPTY_PATH)
			? RAW(SYS_mmap, 0, sizeof *channel, PROT_READ | PROT_WRITE, MAP_SHARED, fd)
			: -1;
	if (raw_failed(at))
		return NULL;
	struct channel *found = (struct channel *)at;
	if (found->key == key)
		return found;
	RAW(SYS_munmap, at, sizeof *channel);
	return NULL;
}

static uint64_t cut_number(const char **text)
{
	uint64_t number = 0;
	for (; **text && **text != ':'; ++*text)
		number = number * 16 + (uint64_t)(**text <= '9' ? **text - '0' : **text - 'a' + 10);
	*text += **text == ':';
	return number;
}

struct channel *writer_connect(char *const *environment)
{
	static const char prefix[] = CHANNEL_VARIABLE "=";
	const char *text = environment ? environment[raw_find_setting(environment, prefix)] : NULL;
	if (!text)
		return NULL;
	text += sizeof prefix - 1;
	uint64_t key = cut_number(&text);
	way.fd = cut_number(&text);
	if (strlen(text) >= sizeof way.path)
		return NULL;
	memcpy(way.path, text, strlen(text) + 1);
	long fd = open_path();
	struct channel *found = map_channel(fd, key);
	if (fd >= 0)
		RAW(SYS_close, fd);
	if (!found)
		found = map_channel((long)way.fd, key);
	return found ? writer_adopt(found) : NULL;
}

struct channel *writer_adopt(struct channel *mapped)
{
	if (!identity)
		identity = raw_allocate(RAW_PAGE_BYTES);
	if (!identity || mapped->version != CHANNEL_VERSION)
		return NULL;
	identity_is_inherited = RAW(SYS_madvise, identity, RAW_PAGE_BYTES, MADV_WIPEONFORK) != 0;
	RAW(SYS_madvise, mapped, sizeof *mapped, MADV_DONTDUMP);
	identity->number_and_pid = last_number = 0;
	identity->forked_pid = 0;
	mappings_wanted = mapped->mappings_wanted;
	return channel = mapped;
}

bool writer_is_open(void)
{
	return channel && channel->listener & FUTEX_TID_MASK;
}

void writer_keep_way_open(void)
{
	long fd = writer_is_open() && RAW(SYS_fcntl, way.fd, F_GETFD) < 0 ? open_path() : -1;
	if (fd < 0)
		return;
	long copy = RAW(SYS_fcntl, fd, F_DUPFD, way.fd);
	if (copy >= 0 && copy != (long)way.fd)
		RAW(SYS_close, copy);
	RAW(SYS_close, fd);
}

/* Blocks */

static struct channel_link *link_of(uint32_t block)
{
	return &channel->links[(block - 1) % CHANNEL_BLOCK_COUNT];
}

void writer_wake_recorder(void)
{
	channel->doorbell++;
	RAW(SYS_futex, &channel->doorbell, FUTEX_WAKE, 1);
}

static bool wait_for_room(uint32_t limit)
{
	uint32_t heartbeat = channel->heartbeat;
	writer_wake_recorder();
	for (int i = 0; writer_is_open() && channel->last_stall != heartbeat; i++) {
		RAW(SYS_nanosleep, (&(struct timespec){0, WAIT_FOR_ROOM_NS}));
		if (channel->heartbeat != heartbeat || channel->claimed_count < limit)
			return true;
		if (i == MAX_WAITS)
			channel->last_stall = heartbeat;
	}
	return false;
}

/* A writer waits only while it holds no block, so writers cannot keep each other waiting. Records
 * that have been begun may therefore go some way into the reserve. */
static bool reserve_block(const struct message *message)
{
	uint32_t limit = CHANNEL_BLOCK_COUNT;
	if (message->urgency != MESSAGE_VITAL)
		limit -= message->first ? CHANNEL_RESERVED_BLOCKS : 2 * CHANNEL_RESERVED_BLOCKS;
	for (;;) {
		uint32_t count = ++channel->claimed_count;
		if (count == CHANNEL_WAKING_BLOCKS)
			writer_wake_recorder();
		if (count <= limit)
			return true;
		channel->claimed_count--;
		if (message->first || message->urgency == MESSAGE_SAMPLE || !wait_for_room(limit))
			return false;
	}
}

static bool add_block(struct message *message)
{
	if (message->has_failed || (message->has_failed = !reserve_block(message)))
		return false;
	for (uint32_t tries = 0; tries < 4 * CHANNEL_BLOCK_COUNT; tries++) {
		uint32_t block = channel->cursor++ % CHANNEL_BLOCK_COUNT + 1;
		if (link_of(block)->is_claimed || atomic_exchange(&link_of(block)->is_claimed, 1))
			continue;
		if (message->first)
			atomic_store_explicit(&link_of(message->last)->next, block,
					      memory_order_relaxed);
		else
			message->first = block;
		message->last = block;
		message->block_count++;
		return true;
	}
	channel->claimed_count--;
	message->has_failed = true;
	return false;
}

/* Records */

static void *begin_as(struct message *message, struct channel_record record, size_t fixed_bytes,
		      enum message_urgency urgency)
{
	*message = (struct message){.urgency = urgency, .size = (uint32_t)fixed_bytes};
	if (!add_block(message)) {
		channel->lost_count++;
		return NULL;
	}
	message->record = (struct channel_record *)channel->blocks[message->first - 1];
	record.time_ns = raw_now_ns();
	*message->record = record;
	return message->record;
}

static bool send_start(uint32_t number, uint32_t pid)
{
	struct stat status = {0};
	RAW(SYS_newfstatat, AT_FDCWD, "/proc/self/ns/pid", &status);
	struct message message;
	struct channel_record record = {CHANNEL_START, .writer = number, pid, .value = last_number};
	struct channel_start *start = begin_as(&message, record, sizeof *start, MESSAGE_VITAL);
	if (start)
		start->pid_namespace = status.st_ino;
	return start && message_send(&message);
}

/* 0 if there is none. */
static uint64_t find_identity(void)
{
	if (!writer_is_open())
		return 0;
	uint64_t known = identity->number_and_pid;
	if (known && (!identity_is_inherited || (uint32_t)known == RAW(SYS_getpid)))
		return known;
	uint32_t number = ++channel->writer_count;
	uint32_t pid = identity->forked_pid ? identity->forked_pid : (uint32_t)RAW(SYS_getpid);
	uint64_t fresh = (uint64_t)number << 32 | pid;
	if (!atomic_compare_exchange_strong(&identity->number_and_pid, &known, fresh))
		return known;
	if (!send_start(number, pid)) {
		identity->number_and_pid = 0;
		return 0;
	}
	last_number = number;
	mapping_changes++;
	return fresh;
}

uint32_t writer_number(void)
{
	return (uint32_t)(find_identity() >> 32);
}

void writer_note_fork(void)
{
	if (identity && !identity_is_inherited)
		identity->forked_pid = (uint32_t)RAW(SYS_getpid);
}

bool writer_is_borrowed(void)
{
	if (!identity)
		return false;
	uint32_t pid = (uint32_t)identity->number_and_pid;
	if (!pid)
		pid = identity->forked_pid;
	return pid && pid != RAW(SYS_getpid);
}

void *message_begin(struct message *message, uint32_t kind, uint64_t value, size_t fixed_bytes,
		    enum message_urgency urgency)
{
	uint64_t known = find_identity();
	struct channel_record record = {kind, .writer = (uint32_t)(known >> 32), (uint32_t)known,
					.value = value};
	return known ? begin_as(message, record, fixed_bytes, urgency) : NULL;
}

char *message_room(struct message *message, size_t *size)
{
	if (message->size == message->block_count * CHANNEL_BLOCK_BYTES && !add_block(message))
		return NULL;
	*size = message->block_count * CHANNEL_BLOCK_BYTES - message->size;
	return channel->blocks[message->last - 1] + (CHANNEL_BLOCK_BYTES - *size);
}

void message_advance(struct message *message, size_t size)
{
	message->size += (uint32_t)size;
}

void message_add(struct message *message, const void *bytes, size_t size)
{
	size_t room;
	for (char *to; size && (to = message_room(message, &room)); size -= room) {
		room = room < size ? room : size;
		memcpy(to, bytes, room);
		bytes = (const char *)bytes + room;
		message_advance(message, room);
	}
}

bool message_send(struct message *message)
{
	if (message->has_failed) {
		for (uint32_t i = 0, block = message->first; i < message->block_count; i++) {
			struct channel_link *link = link_of(block);
			block = link->next;
			link->is_claimed = 0;
		}
		channel->claimed_count -= message->block_count;
		channel->lost_count++;
		return false;
	}
	message->record->size = message->size;
	link_of(message->last)->next = 0;
	uint32_t newest = channel->newest;
	do
		atomic_store_explicit(&link_of(message->first)->earlier, newest,
				      memory_order_relaxed);
	while (!atomic_compare_exchange_weak(&channel->newest, &newest, message->first));
	return true;
}

void writer_send(uint32_t kind, uint64_t value, const char *text)
{
	struct message message;
	if (!message_begin(&message, kind, value, sizeof *message.record, MESSAGE_VITAL))
		return;
	if (text)
		message_add(&message, text, strlen(text));
	message_send(&message);
}

void writer_send_file(uint32_t kind, const char *path)
{
	struct message message;
	if (!message_begin(&message, kind, 0, sizeof *message.record, MESSAGE_VITAL))
		return;
	long fd = RAW(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC), got;
	size_t room;
	char *to;
	while (fd >= 0 && (to = message_room(&message, &room)) &&
	       (got = RAW(SYS_read, fd, to, room)) > 0)
		message_advance(&message, (size_t)got);
	if (fd >= 0)
		RAW(SYS_close, fd);
	message_send(&message);
}

void writer_mappings_changed(void)
{
	mapping_changes++;
}

/* They count as sent only afterwards, so that no other thread's sample overtakes them. */
void writer_send_mappings(void)
{
	if (!find_identity())
		return;
	uint32_t wanted = channel->mappings_wanted, changes = mapping_changes;
	if (changes == sent_changes && mappings_wanted == wanted)
		return;
	mappings_wanted = wanted;
	/* /proc/self/maps is empty once the first thread has exited. */
	writer_send_file(CHANNEL_MAPPINGS, "/proc/thread-self/maps");
	sent_changes = changes;
}

void writer_send_wanted_mappings(void)
{
	if (channel && mappings_wanted != channel->mappings_wanted)
		writer_send_mappings();
}
