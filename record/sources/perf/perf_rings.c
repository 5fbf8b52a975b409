#include "record/sources/perf/perf_rings.h"

#include "record/sources/perf/perf_plan.h"

#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define MAX_RECORD_BYTES (64u << 10)
#define ROOMY_RING_BYTES (4 * MAX_RECORD_BYTES)
#define MIN_RING_BYTES (8u << 10)
#define MAX_TOTAL_BYTES (256u << 20)

static size_t page_bytes(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

static void close_all(struct perf_rings *rings)
{
	for (size_t i = 0; i < rings->all.count; i++) {
		munmap(rings->all.items[i].page, page_bytes() + rings->data_bytes);
		close(rings->all.items[i].fd);
	}
	rings->all.count = 0;
}

/* Returns 0 or errno. */
static int open_one(struct perf_rings *rings, int cpu)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.disabled = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
		.watermark = 1,
		.wakeup_watermark = rings->wakes_at_once ? 1 : (uint32_t)(rings->data_bytes / 8),
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
	};
	int fd = perf_counter_open(&attr, 0, cpu);
	if (fd < 0)
		return errno;
	void *page = mmap(NULL, page_bytes() + rings->data_bytes, PROT_READ | PROT_WRITE,
			  MAP_SHARED, fd, 0);
	if (page == MAP_FAILED) {
		int failure = errno;
		close(fd);
		return failure;
	}
	ARRAY_PUSH(&rings->all, (struct perf_ring){fd, page});
	return 0;
}

bool perf_rings_open(struct perf_rings *rings, const struct perf_placements *placements,
		     size_t wanted_bytes, struct error *err)
{
	rings->scratch = mem_alloc(1, MAX_RECORD_BYTES);
	rings->polled = mem_alloc(placements->count + 1, sizeof *rings->polled);
	rings->data_bytes = wanted_bytes;
	while (rings->data_bytes > ROOMY_RING_BYTES &&
	       rings->data_bytes * placements->count > MAX_TOTAL_BYTES)
		rings->data_bytes /= 2;
	while (rings->all.count < placements->count) {
		int failure = open_one(rings, placements->items[rings->all.count].cpu);
		if (!failure)
			continue;
		close_all(rings);
		if (failure == EMFILE)
			return error_set(err, "too few file descriptors for the sample buffers; "
					      "raise the limit with `ulimit -n`");
		if (failure != EPERM && failure != ENOMEM)
			return error_set_errno(err, failure, "cannot make the sample buffers");
		if (rings->data_bytes <= MIN_RING_BYTES || rings->data_bytes <= page_bytes())
			return error_set(err,
					 "cannot lock memory for the sample buffers; end other "
					 "recordings, or raise `ulimit -l`");
		rings->data_bytes /= 2;
	}
	return true;
}

bool perf_rings_would_be_roomy(void)
{
	struct rlimit limit;
	if (geteuid() == 0 || getrlimit(RLIMIT_MEMLOCK, &limit) != 0)
		return true;
	setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){limit.rlim_max, limit.rlim_max});
	struct perf_rings trial = {.data_bytes = ROOMY_RING_BYTES};
	int failure = 0;
	for (long left = sysconf(_SC_NPROCESSORS_ONLN); left > 0 && !failure; left--)
		failure = open_one(&trial, -1);
	perf_rings_release(&trial);
	setrlimit(RLIMIT_MEMLOCK, &limit);
	return failure != EPERM && failure != ENOMEM;
}

void perf_rings_release(struct perf_rings *rings)
{
	close_all(rings);
	free(rings->all.items);
	free(rings->scratch);
	free(rings->polled);
	*rings = (struct perf_rings){0};
}

bool perf_rings_wait(struct perf_rings *rings, int stop_fd, const struct timespec *timeout)
{
	size_t count = rings->all.count;
	for (size_t i = 0; i <= count; i++)
		rings->polled[i] =
			(struct pollfd){i < count ? rings->all.items[i].fd : stop_fd, POLLIN, 0};
	ppoll(rings->polled, count + 1, timeout, NULL);
	return !rings->polled[count].revents;
}

/* Records are aligned to 8 bytes, so a header is never split by the end of the ring. */
static struct span record_at(struct perf_rings *rings, const char *data, uint64_t position)
{
	size_t offset = position & (rings->data_bytes - 1), before_end = rings->data_bytes - offset;
	struct perf_event_header header;
	memcpy(&header, data + offset, sizeof header);
	if (header.size <= before_end)
		return (struct span){data + offset, header.size};
	char *joined = (char *)rings->scratch;
	memcpy(joined, data + offset, before_end);
	memcpy(joined + before_end, data, header.size - before_end);
	return (struct span){joined, header.size};
}

void perf_rings_drain(struct perf_rings *rings, void (*take)(void *context, struct span record),
		      void *context)
{
	for (size_t i = 0; i < rings->all.count; i++) {
		struct perf_event_mmap_page *page = rings->all.items[i].page;
		const char *data = (const char *)page + page_bytes();
		uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
		for (uint64_t tail = page->data_tail; tail < head;) {
			struct span record = record_at(rings, data, tail);
			take(context, record);
			tail = record.len ? tail + record.len : head;
			__atomic_store_n(&page->data_tail, tail, __ATOMIC_RELEASE);
		}
	}
}
