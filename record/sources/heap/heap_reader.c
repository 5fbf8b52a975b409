#include "record/sources/heap/heap_reader.h"

#include "core/base/hash.h"
#include "core/base/self.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#define FIRST_INTERVAL_BYTES 64u
#define FINAL_INTERVAL_BYTES (16u << 10)

/* A site with more than a few live samples holds memory, and is steered towards many samples a
 * round. Any other gets few, over a spell of rounds, so that it stays thinned between bursts. */
#define FEW_BLOCKS 8u
#define HOLDING_SITE_SAMPLES 16384u
#define BRIEF_SITE_SAMPLES 32u
#define ROUNDS_PER_SPELL 16u

/* A thinned sample stands for no more than a share of the peak, or else for the least amount. The
 * peak is found wherever such a sample happens to be live, and the total is made of them. */
static const struct {
	uint64_t share, least_bytes;
} thinning_limits[] = {
	[HEAP_LIVE] = {256, 1u << 20},
	[HEAP_PEAK] = {256, 256u << 10},
	[HEAP_TOTAL] = {4096, 64u << 10},
};

struct heap_reader {
	const struct record_options *options;
	struct heap_channel *channel;
	int channel_fd;
	char *preload_setting, *channel_setting;
	uint64_t read, position, limit;
	uint64_t round, round_bytes;
	bool damaged;

	/* The sites that were sampled lately, or are thinned. */
	ARRAY(uint32_t) busy_sites;
	bool is_busy[HEAP_SITE_COUNT];
	uint32_t site_samples[HEAP_SITE_COUNT];
};

static void init_shared_lock(pthread_mutex_t *lock)
{
	pthread_mutexattr_t how;
	pthread_mutexattr_init(&how);
	pthread_mutexattr_setpshared(&how, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&how, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(lock, &how);
	pthread_mutexattr_destroy(&how);
}

/* Processes open it through our /proc entry, so it survives their exec() and their closing every
 * descriptor, and leaves no file behind. */
static bool create_channel(struct heap_reader *reader, struct error *err)
{
	int fd = reader->channel_fd =
		memfd_create("flamekit-heap", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	struct heap_channel *channel = MAP_FAILED;
	if (fd >= 0 && ftruncate(fd, sizeof *channel) == 0 &&
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0)
		channel = mmap(NULL, sizeof *channel, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (channel == MAP_FAILED)
		return error_set_errno(err, errno, "cannot create the shared memory for --heap");

	uint64_t chosen = reader->options->heap_sample_bytes;
	channel->header =
		(struct heap_channel_header){HEAP_CHANNEL_VERSION, hash_u64(self_now_ns())};
	channel->wants_releases = reader->options->heap != HEAP_TOTAL;
	channel->interval = chosen ? chosen : FIRST_INTERVAL_BYTES;
	channel->final_interval = chosen ? chosen : FINAL_INTERVAL_BYTES;
	init_shared_lock(&channel->writer_lock);
	init_shared_lock(&channel->recorder_lock);
	pthread_mutex_lock(&channel->recorder_lock);
	reader->channel = channel;
	reader->channel_setting = mem_format(HEAP_CHANNEL_VARIABLE "=%" PRIx64 ":/proc/%d/fd/%d",
					     channel->header.key, getpid(), fd);
	return true;
}

struct heap_reader *heap_reader_open(const struct record_options *options, struct error *err)
{
	struct heap_reader *reader = mem_zalloc(1, sizeof *reader);
	reader->options = options;
	reader->channel_fd = -1;
	reader->preload_setting = self_preload_setting(HEAP_LIBRARY, err);
	if (reader->preload_setting && create_channel(reader, err))
		return reader;
	heap_reader_close(reader);
	return NULL;
}

void heap_reader_close(struct heap_reader *reader)
{
	if (!reader)
		return;
	if (reader->channel) {
		reader->channel->closed = true;
		pthread_mutex_unlock(&reader->channel->recorder_lock);
		munmap(reader->channel, sizeof *reader->channel);
	}
	if (reader->channel_fd >= 0)
		close(reader->channel_fd);
	free(reader->preload_setting);
	free(reader->channel_setting);
	free(reader->busy_sites.items);
	free(reader);
}

void heap_reader_add_environment(const struct heap_reader *reader, struct string_list *settings)
{
	ARRAY_PUSH(settings, reader->preload_setting);
	ARRAY_PUSH(settings, reader->channel_setting);
}

void heap_reader_begin(struct heap_reader *reader)
{
	reader->position = reader->read;
	reader->limit = reader->channel->written;
	reader->damaged |= reader->limit - reader->position > HEAP_RING_BYTES;
}

static bool is_sound(const struct heap_record *record, uint64_t room)
{
	const struct heap_allocation *allocation = (const struct heap_allocation *)record;
	uint32_t size = record->size;
	if (!size || size % HEAP_RECORD_ALIGNMENT || size > room)
		return false;
	if (record->kind == HEAP_ALLOCATION)
		return size >= sizeof *allocation &&
		       allocation->stack_bytes <= size - sizeof *allocation &&
		       __builtin_popcountll(allocation->register_mask) <= HEAP_MAX_REGISTERS;
	return record->kind == HEAP_PADDING ||
	       (size >= sizeof *record &&
		(record->kind != HEAP_TEXT || record->value <= size - sizeof *record));
}

static void count_sample(struct heap_reader *reader, uint32_t site)
{
	reader->site_samples[site]++;
	if (!reader->is_busy[site])
		ARRAY_PUSH(&reader->busy_sites, site);
	reader->is_busy[site] = true;
}

const struct heap_record *heap_reader_next(struct heap_reader *reader)
{
	while (!reader->damaged && reader->position != reader->limit) {
		uint64_t offset = reader->position % HEAP_RING_BYTES;
		uint64_t until_end = HEAP_RING_BYTES - offset,
			 left = reader->limit - reader->position;
		const struct heap_record *record = (const void *)(reader->channel->ring + offset);
		if ((reader->damaged = !is_sound(record, left < until_end ? left : until_end)))
			break;
		reader->position += record->size;
		if (record->kind == HEAP_ALLOCATION)
			count_sample(reader, ((const struct heap_allocation *)record)->site %
						     HEAP_SITE_COUNT);
		if (record->kind != HEAP_PADDING)
			return record;
	}
	return NULL;
}

void heap_reader_end(struct heap_reader *reader)
{
	reader->round_bytes = reader->position - reader->read;
	reader->channel->read = reader->read = reader->position;
	if (reader->damaged)
		reader->channel->closed = true;
}

bool heap_reader_is_damaged(const struct heap_reader *reader)
{
	return reader->damaged;
}

bool heap_reader_has_lost(const struct heap_reader *reader)
{
	return reader->channel->lost_count;
}

/* False once the site needs no more steering. */
static bool steer_site(struct heap_reader *reader, uint32_t site, bool holds, uint8_t most_log2)
{
	uint64_t wanted = holds ? HOLDING_SITE_SAMPLES : BRIEF_SITE_SAMPLES;
	uint64_t samples = reader->site_samples[site];
	uint8_t log2 = reader->channel->thinning_log2[site];
	for (; samples > wanted && log2 < most_log2; samples /= 2)
		log2++;
	if (holds || reader->round % ROUNDS_PER_SPELL == 0) {
		for (samples++; samples <= wanted / 4 && log2; samples *= 2)
			log2--;
		samples = 0;
	}
	reader->channel->thinning_log2[site] = log2;
	reader->site_samples[site] = (uint32_t)samples;
	return log2 || samples;
}

void heap_reader_steer(struct heap_reader *reader, const uint32_t *site_blocks, uint64_t peak_bytes)
{
	if (reader->options->heap_sample_bytes)
		return;
	uint64_t least = thinning_limits[reader->options->heap].least_bytes;
	uint64_t share = peak_bytes / thinning_limits[reader->options->heap].share;
	uint64_t limit = share > least ? share : least;
	reader->channel->max_thinned_bytes = limit;
	/* Thinning beyond the limit has no effect, and would only be slow to undo. */
	uint8_t most_log2 = (uint8_t)(64 - __builtin_clzll(limit / FINAL_INTERVAL_BYTES));
	most_log2 = most_log2 < HEAP_MAX_THINNING_LOG2 ? most_log2 : HEAP_MAX_THINNING_LOG2;

	size_t kept = 0;
	reader->round++;
	for (size_t i = 0; i < reader->busy_sites.count; i++) {
		uint32_t site = reader->busy_sites.items[i];
		reader->is_busy[site] =
			steer_site(reader, site, site_blocks[site] > FEW_BLOCKS, most_log2);
		if (reader->is_busy[site])
			reader->busy_sites.items[kept++] = site;
	}
	reader->busy_sites.count = kept;
}

bool heap_reader_is_behind(const struct heap_reader *reader)
{
	return reader->round_bytes > HEAP_RING_BYTES / 2;
}

void heap_reader_ask_for_mappings(struct heap_reader *reader)
{
	reader->channel->mappings_wanted++;
}
