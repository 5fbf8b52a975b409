#include "record/sources/heap/graft.h"

#include "record/process/procfs.h"
#include "record/runtime/heap/heap_channel.h"
#include "record/runtime/heap/heap_runtime.h"
#include "record/runtime/heap/marks.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

/* A region is the channel, a struct region_record, the count of samplers, which a forked child
 * finds empty, and the runtime. Each has pages of its own. */
#define ALIGNMENT (UINT64_C(64) << 10)
#define RECORD_OFFSET ((sizeof(struct channel) + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT)
#define SAMPLERS_OFFSET (RECORD_OFFSET + ALIGNMENT)
#define RUNTIME_OFFSET (SAMPLERS_OFFSET + ALIGNMENT)
#define CALL(errand, err, ...) \
	errand_call(errand, (struct system_call)SYSTEM_CALL(__VA_ARGS__), err)

struct region_record {
	uint64_t runtime_hash; /* written once the runtime is whole */
	struct live_hooks_list hooks;
};

struct region {
	const struct standstill *standstill;
	uint64_t addr; /* 0 if the process has none for this build of the runtime */
	uint64_t runtime_addr;
	struct heap_runtime runtime;
	bool has_listener;
};

/* All that the runtime and the errand's way back ask of the kernel. */
static const struct system_call runtime_calls[] = {
	SYSTEM_CALL(mmap, 0, ALIGNMENT, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, UINT64_MAX),
	SYSTEM_CALL(rt_sigprocmask, UINT64_MAX, 1, 0, sizeof(uint64_t)),
	SYSTEM_CALL(rt_sigprocmask, SIG_SETMASK, 1, 0, sizeof(uint64_t)),
	SYSTEM_CALL(rt_sigreturn, 0),
	SYSTEM_CALL(getpid, 0),
	SYSTEM_CALL(gettid, 0),
	SYSTEM_CALL(clock_gettime, CLOCK_MONOTONIC),
	SYSTEM_CALL(futex, 1, FUTEX_WAKE, 1),
	SYSTEM_CALL(nanosleep, 1),
	SYSTEM_CALL(read, 0),
	SYSTEM_CALL(close, 0),
	OPTIONAL_CALL(munmap, 0),
	OPTIONAL_CALL(madvise, 0, 0, MADV_WIPEONFORK),
	OPTIONAL_CALL(madvise, 0, 0, MADV_DONTDUMP),
	OPTIONAL_CALL(madvise, 0, 0, MADV_NOHUGEPAGE),
	OPTIONAL_CALL(prctl, PR_GET_NAME),
	OPTIONAL_CALL(openat, (uint64_t)AT_FDCWD, 1, O_RDONLY | O_CLOEXEC),
	OPTIONAL_CALL(newfstatat, (uint64_t)AT_FDCWD),
	OPTIONAL_CALL(process_vm_readv, 0),
	OPTIONAL_CALL(tgkill, 0),
};

static bool next_channel(struct span *maps, struct event_mmap *found)
{
	for (struct procfs_mapping mapping; procfs_next_mapping(maps, &mapping);) {
		*found = mapping.map;
		if (!found->file_offset &&
		    span_is(found->path, "/memfd:" GRAFT_FILE_NAME " (deleted)"))
			return true;
	}
	return false;
}

uint64_t graft_next_channel(struct span *maps)
{
	struct event_mmap found;
	return next_channel(maps, &found) ? found.inode : 0;
}

static bool read_runtime(struct region *region, const struct library_copy *runtime, uint64_t addr)
{
	region->addr = addr;
	region->runtime_addr =
		addr + RUNTIME_OFFSET + library_copy_symbol(runtime, HEAP_RUNTIME_SYMBOL);
	return standstill_read(region->standstill, region->runtime_addr, &region->runtime,
			       sizeof region->runtime);
}

static bool is_listened_to(const struct standstill *standstill, uint64_t channel_addr)
{
	uint32_t listener = 0;
	standstill_read(standstill, channel_addr + offsetof(struct channel, listener), &listener,
			sizeof listener);
	return listener & FUTEX_TID_MASK;
}

/* Hooks on top of a preloaded runtime's would spoil that one's stacks. */
static bool is_recorded_command(const struct standstill *standstill)
{
	struct span maps = buffer_span(&standstill->maps);
	if (!span_contains(maps, "/" HEAP_LIBRARY))
		return false;
	for (struct procfs_mapping mapping; procfs_next_mapping(&maps, &mapping);)
		if (span_contains(mapping.map.path, CHANNEL_FILE_NAME " ") &&
		    is_listened_to(standstill, mapping.map.start))
			return true;
	return false;
}

static struct region find_region(const struct standstill *standstill,
				 const struct library_copy *runtime)
{
	struct region region = {standstill};
	struct span maps = buffer_span(&standstill->maps);
	for (struct event_mmap found; next_channel(&maps, &found);) {
		uint64_t hash = 0;
		standstill_read(standstill, found.start + RECORD_OFFSET, &hash, sizeof hash);
		region.has_listener |= is_listened_to(standstill, found.start);
		if (hash == library_copy_hash(runtime) &&
		    !read_runtime(&region, runtime, found.start))
			region.addr = 0;
	}
	return region;
}

static struct live_hooks hooks_of(const struct region *region)
{
	return (struct live_hooks){region->standstill,
				   region->addr + RECORD_OFFSET +
					   offsetof(struct region_record, hooks)};
}

static bool set_state(struct region *region, enum heap_runtime_state state)
{
	region->runtime.state = state;
	return standstill_write(region->standstill, region->runtime_addr, &region->runtime,
				sizeof region->runtime);
}

/* False while a thread is still at work on a sample. */
static bool put_to_rest(struct region *region, struct error *err)
{
	live_hooks_remove(hooks_of(region));
	set_state(region, HEAP_RUNTIME_IDLE);
	uint32_t samplers = 0;
	standstill_read(region->standstill, region->addr + SAMPLERS_OFFSET, &samplers,
			sizeof samplers);
	return !samplers ||
	       error_set(err, "one of its threads is still busy with an earlier recording");
}

static bool empty_tables(const struct region *region, struct errand *errand, struct error *err)
{
	const struct heap_runtime *runtime = &region->runtime;
	uint64_t *tables = mem_zalloc(MARKS_TABLE_COUNT, sizeof *tables);
	standstill_read(region->standstill, runtime->marks_addr, tables,
			MARKS_TABLE_COUNT * sizeof *tables);
	for (size_t i = 0; i < MARKS_TABLE_COUNT; i++)
		if (tables[i])
			CALL(errand, err, madvise, tables[i],
			     MARKS_TABLE_WORDS * sizeof(marks_word), MADV_DONTNEED);
	free(tables);
	if (CALL(errand, err, madvise, runtime->threads_addr, runtime->threads_bytes,
		 MADV_DONTNEED) == 0)
		return true;
	/* Memory that is locked cannot be given back. */
	void *zeros = mem_zalloc(runtime->threads_bytes, 1);
	bool ok = standstill_write(region->standstill, runtime->threads_addr, zeros,
				   runtime->threads_bytes);
	free(zeros);
	return ok;
}

/* Coming */

/* The process makes the file, since a container could not reach one of ours. */
static bool map_channel(const struct graft *graft, struct errand *errand, uint64_t addr,
			struct error *err)
{
	int64_t its_fd = CALL(errand, err, memfd_create, errand_text(errand, GRAFT_FILE_NAME),
			      MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (its_fd < 0)
		return false;
	char path[48];
	snprintf(path, sizeof path, "/proc/%d/fd/%d", errand->tid, (int)its_fd);
	int fd = open(path, O_RDWR | O_CLOEXEC);
	bool ok = (fd >= 0 && ftruncate(fd, sizeof(struct channel)) == 0) ||
		  error_set_errno(err, errno, "%s cannot be opened", path);
	ok = ok && CALL(errand, err, mmap, addr, sizeof(struct channel), PROT_READ | PROT_WRITE,
			MAP_SHARED | MAP_FIXED, (uint64_t)its_fd) >= 0;
	CALL(errand, &(struct error){0}, close, (uint64_t)its_fd);
	if (!ok && fd >= 0)
		close(fd);
	return ok && graft->listen(graft->context, fd, err);
}

static bool add_region(const struct graft *graft, struct region *region, struct errand *errand,
		       struct error *err)
{
	uint64_t size = RUNTIME_OFFSET + library_copy_bytes(graft->runtime),
		 hash = library_copy_hash(graft->runtime);
	int64_t got = CALL(errand, err, mmap, 0, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, UINT64_MAX);
	if (got < 0)
		return false;
	uint64_t addr = (uint64_t)got;
	CALL(errand, err, madvise, addr, size, MADV_NOHUGEPAGE);
	CALL(errand, err, madvise, addr + SAMPLERS_OFFSET, ALIGNMENT, MADV_WIPEONFORK);
	if (library_copy_load(graft->runtime, region->standstill, errand, addr + RUNTIME_OFFSET,
			      err) &&
	    standstill_write(region->standstill, addr + RECORD_OFFSET, &hash, sizeof hash) &&
	    read_runtime(region, graft->runtime, addr) && map_channel(graft, errand, addr, err))
		return true;
	CALL(errand, &(struct error){0}, munmap, addr, size);
	return false;
}

static bool invite(const struct graft *graft, struct region *region, pid_t tid)
{
	struct buffer scratch = {0};
	region->runtime.samplers_addr = region->addr + SAMPLERS_OFFSET;
	region->runtime.channel_addr = region->addr;
	region->runtime.main_stack_top = procfs_stack_start(tid, &scratch);
	region->runtime.loader_addr = graft->survey.loader_addr;
	buffer_release(&scratch);
	return set_state(region, HEAP_RUNTIME_INVITED);
}

static bool take_survey(struct graft *graft, struct span maps, struct error *err)
{
	allocator_survey_release(&graft->survey);
	allocator_survey_add_all(&graft->survey, graft->pid, maps, graft->symbols);
	return graft->survey.binaries.count ||
	       error_set(
		       err,
		       "it has no allocator that is known by name. It may be a static binary "
		       "whose symbols were stripped, or be 32-bit, or collect garbage as Go does");
}

static bool may_graft(struct graft *graft, const struct region *region, struct error *err)
{
	const struct standstill *standstill = region->standstill;
	struct span maps = buffer_span(&standstill->maps);
	if (region->has_listener || is_recorded_command(standstill))
		return error_set(err, "another recorder is following its allocations");
	if ((graft->after_exec || !allocator_survey_holds(&graft->survey, maps)) &&
	    !take_survey(graft, maps, err))
		return false;
	for (size_t i = 0; i < standstill->threads.count; i++)
		if (!call_filter_allows(standstill->threads.items[i].hold.tid, runtime_calls,
					COUNT_OF(runtime_calls), err))
			return false;
	return true;
}

static enum standstill_outcome come(void *context, struct standstill *standstill, struct error *err)
{
	struct graft *graft = context;
	struct region region = find_region(standstill, graft->runtime);
	if (!may_graft(graft, &region, err))
		return STANDSTILL_FAILED;
	if (region.addr && !put_to_rest(&region, err))
		return STANDSTILL_AGAIN;
	struct errand errand;
	enum standstill_outcome outcome = errand_begin(&errand, standstill, err);
	if (outcome != STANDSTILL_DONE)
		return outcome;
	bool ready = region.addr ? empty_tables(&region, &errand, err) &&
					   map_channel(graft, &errand, region.addr, err)
				 : add_region(graft, &region, &errand, err);
	if (!ready || !invite(graft, &region, errand.tid)) {
		errand_end(&errand);
		return STANDSTILL_FAILED;
	}
	if (live_hooks_install(hooks_of(&region), &errand, &graft->survey, region.runtime.handlers,
			       &graft->gaps, err))
		return STANDSTILL_DONE;
	put_to_rest(&region, &(struct error){0});
	return STANDSTILL_FAILED;
}

struct standstill_job *graft_start(struct graft *graft)
{
	return standstill_start(&(struct standstill_request){graft->pid, graft->is_our_child,
							     graft->after_exec, come, graft});
}

/* Symbols are read beforehand, while the process still runs. */
bool graft_run(struct graft *graft, struct error *err)
{
	struct buffer maps = {0};
	bool ok = (procfs_read_maps(&maps, graft->pid) ||
		   error_set_errno(err, errno, "its mappings cannot be read")) &&
		  take_survey(graft, buffer_span(&maps), err);
	buffer_release(&maps);
	return ok && standstill_finish(graft_start(graft), err);
}

void graft_release(struct graft *graft)
{
	allocator_survey_release(&graft->survey);
	free(graft->gaps.items);
}

/* Going */

struct parting {
	const struct library_copy *runtime;
	enum graft_parting result;
};

static enum standstill_outcome go(void *context, struct standstill *standstill, struct error *err)
{
	struct parting *parting = context;
	struct region region = find_region(standstill, parting->runtime);
	bool is_ours = region.addr && !region.has_listener;
	parting->result = is_ours ? GRAFT_REMOVED : GRAFT_ABSENT;
	if (!is_ours)
		return STANDSTILL_DONE;
	if (!put_to_rest(&region, err))
		return STANDSTILL_AGAIN;
	struct errand errand;
	if (errand_begin(&errand, standstill, err) == STANDSTILL_DONE) {
		empty_tables(&region, &errand, err);
		CALL(&errand, err, madvise, region.addr, sizeof(struct channel), MADV_REMOVE);
		errand_end(&errand);
	}
	return STANDSTILL_DONE;
}

enum graft_parting graft_remove(pid_t pid, const struct library_copy *runtime, struct error *err)
{
	struct parting parting = {runtime, GRAFT_STAYS};
	standstill_run(&(struct standstill_request){pid, false, false, go, &parting}, err);
	return parting.result == GRAFT_STAYS && !procfs_is_alive(pid) ? GRAFT_ABSENT
								      : parting.result;
}
