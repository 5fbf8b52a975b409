#include "record/sources/heap/heap_reader.h"

#include "record/process/procfs.h"

#include <sys/mman.h>
#include <sys/stat.h>

#define LARGE_ROUND_BYTES (8u << 20)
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
	struct channel_reader *channel;
	struct heap_settings *settings;
	uint64_t inode;
	bool is_adopted;
	struct roster *roster;
	struct channel_batch batch, unread; /* the first is empty between rounds */
	struct buffer held;		    /* holds the batch of a round that was begun again */
	uint64_t round, round_bytes;

	/* The sites that were sampled lately, or are thinned. */
	ARRAY(uint32_t) busy_sites;
	bool is_busy[HEAP_SITE_COUNT];
	uint32_t site_samples[HEAP_SITE_COUNT];
};

struct heap_reader *heap_reader_adopt(const struct record_options *options, int fd,
				      struct error *err)
{
	struct stat status;
	struct heap_reader *reader = mem_zalloc(1, sizeof *reader);
	reader->options = options;
	reader->is_adopted = true;
	reader->inode = fd >= 0 && fstat(fd, &status) == 0 ? status.st_ino : 0;
	reader->roster = roster_new();
	reader->channel = channel_reader_open(fd, err);
	if (!reader->channel) {
		heap_reader_close(reader);
		return NULL;
	}
	uint64_t chosen = options->heap_sample_bytes;
	reader->settings = (struct heap_settings *)channel_reader_memory(reader->channel)->settings;
	reader->settings->wants_releases = options->heap != HEAP_TOTAL;
	reader->settings->wants_static_programs = !options->no_children;
	reader->settings->interval = chosen ? chosen : FIRST_INTERVAL_BYTES;
	reader->settings->final_interval = chosen ? chosen : FINAL_INTERVAL_BYTES;
	return reader;
}

struct heap_reader *heap_reader_open(const struct record_options *options,
				     struct string_list *environment, struct error *err)
{
	struct heap_reader *reader = heap_reader_adopt(
		options, memfd_create(CHANNEL_FILE_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING), err);
	if (reader)
		reader->is_adopted = false;
	if (!reader ||
	    channel_reader_add_environment(reader->channel, HEAP_LIBRARY, environment, err))
		return reader;
	heap_reader_close(reader);
	return NULL;
}

uint64_t heap_reader_inode(const struct heap_reader *reader)
{
	return reader->is_adopted ? reader->inode : 0;
}

bool heap_reader_is_in(const struct heap_reader *reader, struct span maps)
{
	for (struct procfs_mapping mapping; procfs_next_mapping(&maps, &mapping);)
		if (mapping.map.inode == reader->inode &&
		    span_contains(mapping.map.path, CHANNEL_FILE_NAME))
			return true;
	return false;
}

void heap_reader_close(struct heap_reader *reader)
{
	if (!reader)
		return;
	channel_reader_close(reader->channel);
	roster_free(reader->roster);
	buffer_release(&reader->held);
	free(reader->busy_sites.items);
	free(reader);
}

struct roster *heap_reader_roster(const struct heap_reader *reader)
{
	return reader->roster;
}

static void add_batch(struct buffer *buffer, struct channel_batch batch)
{
	buffer_add_bytes(buffer, batch.at, batch.at ? (size_t)(batch.end - batch.at) : 0);
}

void heap_reader_begin(struct heap_reader *reader)
{
	if (!reader->held.len)
		add_batch(&reader->held, reader->batch);
	reader->batch = channel_reader_take(reader->channel);
	roster_translate(reader->roster, reader->batch);
	if (reader->held.len) {
		add_batch(&reader->held, reader->batch);
		reader->batch = (struct channel_batch){reader->held.data,
						       reader->held.data + reader->held.len};
	}
	reader->unread = reader->batch;
}

static void count_sample(struct heap_reader *reader, uint32_t site)
{
	reader->site_samples[site]++;
	if (!reader->is_busy[site])
		ARRAY_PUSH(&reader->busy_sites, site);
	reader->is_busy[site] = true;
}

const struct channel_record *heap_reader_next(struct heap_reader *reader)
{
	for (const struct channel_record *record;
	     (record = channel_next_record(&reader->unread));) {
		const struct heap_allocation *allocation = (const struct heap_allocation *)record;
		struct event_sample sample;
		if (record->kind != HEAP_ALLOCATION)
			return record;
		if (channel_record_stack(record, &allocation->stack, &sample)) {
			count_sample(reader, allocation->site % HEAP_SITE_COUNT);
			return record;
		}
	}
	return NULL;
}

void heap_reader_end(struct heap_reader *reader)
{
	reader->round_bytes =
		reader->batch.at ? (uint64_t)(reader->batch.end - reader->batch.at) : 0;
	reader->batch = (struct channel_batch){0};
	buffer_release(&reader->held);
}

bool heap_reader_is_damaged(const struct heap_reader *reader)
{
	return channel_reader_is_damaged(reader->channel);
}

bool heap_reader_has_rust_allocator(const struct heap_reader *reader)
{
	/* The target may have written anything there. */
	return *(const volatile char *)&reader->settings->has_rust_allocator;
}

bool heap_reader_has_lost(const struct heap_reader *reader)
{
	return reader->settings->unmarked_count ||
	       channel_reader_memory(reader->channel)->lost_count;
}

/* False once the site needs no more steering. */
static bool steer_site(struct heap_reader *reader, uint32_t site, bool holds, uint8_t most_log2)
{
	uint64_t wanted = holds ? HOLDING_SITE_SAMPLES : BRIEF_SITE_SAMPLES;
	uint64_t samples = reader->site_samples[site];
	uint8_t log2 = reader->settings->thinning_log2[site];
	for (; samples > wanted && log2 < most_log2; samples /= 2)
		log2++;
	if (holds || reader->round % ROUNDS_PER_SPELL == 0) {
		for (samples++; samples <= wanted / 4 && log2; samples *= 2)
			log2--;
		samples = 0;
	}
	reader->settings->thinning_log2[site] = log2;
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
	reader->settings->max_thinned_bytes = limit;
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
	return reader->round_bytes > LARGE_ROUND_BYTES;
}

void heap_reader_ask_for_mappings(struct heap_reader *reader)
{
	channel_reader_memory(reader->channel)->mappings_wanted++;
}

void heap_reader_answer(struct heap_reader *reader, uint32_t pid)
{
	reader->settings->answered_pids[pid % HEAP_ANSWER_COUNT] = pid;
}
