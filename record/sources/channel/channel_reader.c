#include "record/sources/channel/channel_reader.h"

#include "core/base/buffer.h"
#include "core/base/hash.h"
#include "core/base/self.h"
#include "record/model/worker.h"
#include "record/process/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define RECORD_ALIGNMENT 16u
#define IDLE_NS 100000000
/* With so much waiting to be taken, records are left in the channel. */
#define MAX_BACKLOG_BYTES (128u << 20)
#define BEHIND_NS 2000000
/* High enough to be out of a program's way, and low enough to keep its table small. */
#define INHERITED_FD 249u

struct channel_reader {
	struct channel *channel;
	int fd;
	struct string_list settings; /* owned */
	struct worker drainer;
	_Atomic bool is_closing, is_damaged;
	struct buffer taken;

	pthread_mutex_t lock; /* guards the channel's list and all that follows */
	struct held_files *files;
	struct buffer backlog;
	ARRAY(uint32_t) firsts;
};

static size_t aligned(size_t size)
{
	return (size + RECORD_ALIGNMENT - 1) & ~(size_t)(RECORD_ALIGNMENT - 1);
}

static bool is_block(uint32_t block)
{
	return block - 1 < CHANNEL_BLOCK_COUNT;
}

static void hold_files(struct held_files *files, struct span maps)
{
	for (struct procfs_mapping mapping; procfs_next_mapping(&maps, &mapping);)
		if (mapping.executable)
			held_files_add(files, &mapping.map);
}

/* The size is checked in our copy, and that is the one that stays. */
static bool copy_record(struct channel_reader *reader, uint32_t block, uint32_t *freed_count)
{
	struct channel *channel = reader->channel;
	struct channel_record header;
	memcpy(&header, channel->blocks[block - 1], sizeof header);
	if (header.size < sizeof header || header.size > sizeof channel->blocks)
		return false;
	char *into = buffer_reserve(&reader->backlog, aligned(header.size));
	for (size_t done = 0; done < header.size; done += CHANNEL_BLOCK_BYTES) {
		if (!is_block(block) || ++*freed_count > CHANNEL_BLOCK_COUNT)
			return false;
		size_t left = header.size - done;
		memcpy(into + done, channel->blocks[block - 1],
		       left < CHANNEL_BLOCK_BYTES ? left : CHANNEL_BLOCK_BYTES);
		struct channel_link *link = &channel->links[block - 1];
		block = link->next;
		atomic_store_explicit(&link->is_claimed, 0, memory_order_release);
	}
	memcpy(into, &header, sizeof header);
	if (header.kind == CHANNEL_MAPPINGS && reader->files)
		hold_files(reader->files, channel_record_text((struct channel_record *)into));
	reader->backlog.len += aligned(header.size);
	return true;
}

/* Needs the lock. */
static void drain(struct channel_reader *reader)
{
	struct channel *channel = reader->channel;
	uint32_t block = reader->is_damaged ? 0 : atomic_exchange(&channel->newest, 0);
	if (!block)
		return;
	for (reader->firsts.count = 0;
	     is_block(block) && reader->firsts.count < CHANNEL_BLOCK_COUNT;
	     block = channel->links[block - 1].earlier)
		ARRAY_PUSH(&reader->firsts, block);
	bool is_sound = !block;
	uint32_t freed_count = 0;
	for (size_t i = reader->firsts.count; is_sound && i-- > 0;)
		is_sound = copy_record(reader, reader->firsts.items[i], &freed_count);
	if (!is_sound) {
		reader->is_damaged = true;
		channel->listener = 0;
	}
	/* Starting over keeps writers to the pages that they have touched already. */
	channel->cursor = 0;
	channel->claimed_count -= freed_count;
	channel->heartbeat++;
}

/* This thread takes no robust mutex, so the kernel's list of those is free for `listener`. */
static void drain_until_closed(void *context)
{
	static _Thread_local struct robust_list_head head;
	static _Thread_local struct robust_list entry;
	struct channel_reader *reader = context;
	struct channel *channel = reader->channel;
	entry.next = &head.list;
	head = (struct robust_list_head){
		{&entry}, (long)((uintptr_t)&channel->listener - (uintptr_t)&entry), NULL};
	syscall(SYS_set_robust_list, &head, sizeof head);
	channel->listener = (uint32_t)syscall(SYS_gettid);
	syscall(SYS_futex, &channel->listener, FUTEX_WAKE, 1, NULL, NULL, 0);
	worker_hurry();
	while (!reader->is_closing) {
		uint32_t rings = channel->doorbell;
		pthread_mutex_lock(&reader->lock);
		bool is_behind = reader->backlog.len > MAX_BACKLOG_BYTES;
		if (is_behind)
			channel->heartbeat++;
		else
			drain(reader);
		pthread_mutex_unlock(&reader->lock);
		if (is_behind)
			nanosleep(&(struct timespec){0, BEHIND_NS}, NULL);
		else if (!reader->is_closing)
			syscall(SYS_futex, &channel->doorbell, FUTEX_WAIT, rings,
				&(struct timespec){0, IDLE_NS}, NULL, 0);
	}
	channel->listener = 0;
}

struct channel_reader *channel_reader_open(int fd, struct error *err)
{
	struct channel_reader *reader = mem_zalloc(1, sizeof *reader);
	pthread_mutex_init(&reader->lock, NULL);
	if (fd < 0)
		fd = memfd_create(CHANNEL_FILE_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	reader->fd = fd;
	struct channel *channel = MAP_FAILED;
	if (fd >= 0 && ftruncate(fd, sizeof *channel) == 0 &&
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0)
		channel = mmap(NULL, sizeof *channel, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (channel == MAP_FAILED) {
		error_format(err, errno, "cannot create memory to share with the program");
	} else {
		reader->channel = channel;
		channel->version = CHANNEL_VERSION;
		channel->key = hash_u64(self_now_ns());
		channel->heartbeat = 1;
		if (worker_start(&reader->drainer, "drain", drain_until_closed, reader, err)) {
			/* From then on, writers would learn of our death. */
			while (!channel->listener)
				syscall(SYS_futex, &channel->listener, FUTEX_WAIT, 0, NULL, NULL,
					0);
			return reader;
		}
	}
	channel_reader_close(reader);
	return NULL;
}

void channel_reader_close(struct channel_reader *reader)
{
	if (!reader)
		return;
	reader->is_closing = true;
	if (reader->channel) {
		reader->channel->doorbell++;
		syscall(SYS_futex, &reader->channel->doorbell, FUTEX_WAKE, 1, NULL, NULL, 0);
		worker_join(&reader->drainer);
		munmap(reader->channel, sizeof *reader->channel);
	}
	if (reader->fd >= 0)
		close(reader->fd);
	for (size_t i = 0; i < reader->settings.count; i++)
		free((char *)reader->settings.items[i]);
	free(reader->settings.items);
	buffer_release(&reader->taken);
	buffer_release(&reader->backlog);
	free(reader->firsts.items);
	pthread_mutex_destroy(&reader->lock);
	free(reader);
}

struct channel *channel_reader_memory(const struct channel_reader *reader)
{
	return reader->channel;
}

/* Processes open the memory through our entry in /proc, so it survives their exec() and their
 * closing every descriptor, and leaves no file behind. */
bool channel_reader_add_environment(struct channel_reader *reader, const char *library,
				    struct string_list *settings, struct error *err)
{
	char *preload = self_preload_setting(library, err);
	if (!preload)
		return false;
	struct rlimit limit = {0};
	getrlimit(RLIMIT_NOFILE, &limit);
	uint64_t inherited_fd = limit.rlim_cur > INHERITED_FD ? INHERITED_FD : limit.rlim_cur - 1;
	ARRAY_PUSH(&reader->settings, preload);
	ARRAY_PUSH(&reader->settings, self_sanitizer_setting());
	ARRAY_PUSH(&reader->settings,
		   mem_format(CHANNEL_VARIABLE "=%" PRIx64 ":%" PRIx64 ":/proc/%d/fd/%d",
			      reader->channel->key, inherited_fd, getpid(), reader->fd));
	for (size_t i = 0; i < reader->settings.count; i++)
		ARRAY_PUSH(settings, reader->settings.items[i]);
	return true;
}

void channel_reader_hold_files(struct channel_reader *reader, struct held_files *files)
{
	pthread_mutex_lock(&reader->lock);
	reader->files = files;
	pthread_mutex_unlock(&reader->lock);
}

struct channel_batch channel_reader_take(struct channel_reader *reader)
{
	pthread_mutex_lock(&reader->lock);
	drain(reader);
	struct buffer full = reader->backlog;
	reader->backlog = reader->taken;
	reader->backlog.len = 0;
	reader->taken = full;
	pthread_mutex_unlock(&reader->lock);
	return (struct channel_batch){full.data, full.len ? full.data + full.len : full.data};
}

struct channel_record *channel_next_record(struct channel_batch *batch)
{
	if (batch->at == batch->end)
		return NULL;
	struct channel_record *record = (struct channel_record *)batch->at;
	batch->at += aligned(record->size);
	return record;
}

bool channel_reader_is_damaged(const struct channel_reader *reader)
{
	return reader->is_damaged;
}

struct span channel_record_text(const struct channel_record *record)
{
	return (struct span){(const char *)(record + 1), record->size - sizeof *record};
}

_Static_assert(sizeof(struct channel_piece) == sizeof(struct event_piece), "they must be alike");

bool channel_record_stack(const struct channel_record *record, const struct channel_stack *stack,
			  struct event_sample *sample)
{
	const char *bytes = (const char *)(stack + 1);
	size_t fixed_bytes = (size_t)(bytes - (const char *)record);
	if (record->size < fixed_bytes || stack->piece_count > CHANNEL_MAX_PIECES ||
	    __builtin_popcountll(stack->register_mask) > CHANNEL_MAX_REGISTERS)
		return false;
	size_t left = record->size - fixed_bytes;
	for (uint32_t i = 0; i < stack->piece_count; left -= stack->pieces[i++].size)
		if (stack->pieces[i].size > left)
			return false;
	sample->register_mask = stack->register_mask;
	sample->registers = stack->registers;
	sample->stack = (struct span){bytes, stack->piece_count ? stack->pieces[0].size : 0};
	sample->stack_is_cut = stack->is_cut;
	if (stack->piece_count > 1) {
		sample->pieces = (const struct event_piece *)&stack->pieces[1];
		sample->piece_count = stack->piece_count - 1;
		sample->piece_bytes =
			(struct span){bytes + sample->stack.len,
				      record->size - fixed_bytes - left - sample->stack.len};
	}
	return true;
}
