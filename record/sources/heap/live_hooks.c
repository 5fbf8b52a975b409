#include "record/sources/heap/live_hooks.h"

#include "record/hooks/hook_page.h"
#include "record/process/procfs.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#define LOWEST_ADDR (64u << 10)
#define MAX_FUNCTION_BYTES (1u << 20)
/* How far up each stack we look for code that a signal has interrupted. */
#define STACK_SEARCH_BYTES (1u << 20)

static struct live_hooks_list read_list(struct live_hooks hooks)
{
	struct live_hooks_list list;
	if (!standstill_read(hooks.standstill, hooks.list_addr, &list, sizeof list) ||
	    list.count > LIVE_HOOKS_MAX_PAGES)
		list.count = 0;
	return list;
}

static bool read_page(const struct standstill *standstill, uint64_t addr, struct hook_page *page)
{
	return standstill_read(standstill, addr, page, sizeof *page) && page->addr == addr &&
	       page->count <= COUNT_OF(page->hooks);
}

/* A library may have been unloaded, or somebody else may have patched it since. */
void live_hooks_remove(struct live_hooks hooks)
{
	struct live_hooks_list list = read_list(hooks);
	struct hook_page page;
	for (size_t i = 0; i < list.count; i++) {
		if (!read_page(hooks.standstill, list.page_addrs[i], &page))
			continue;
		for (const struct hook *hook = page.hooks; hook < page.hooks + page.count; hook++) {
			uint8_t now[HOOK_MAX_PATCH_BYTES];
			if (hook->patch_size <= sizeof now &&
			    standstill_read(hooks.standstill, hook->patch_addr, now,
					    hook->patch_size) &&
			    memcmp(now, hook->patch, hook->patch_size) == 0)
				standstill_write(hooks.standstill, hook->patch_addr, hook->replaced,
						 hook->patch_size);
		}
	}
}

/* Building */

struct builder {
	struct live_hooks hooks;
	struct errand *errand;
	const uint64_t *handlers;
	live_hooks_gaps *gaps;
	struct error *err;
};

/* Without a function that releases, freed blocks would pass for leaks, so then it fails. */
static bool build_page(const struct builder *builder, const struct allocator_binary *binary,
		       uint64_t addr, struct hook_page *page, live_hooks_gaps *gaps)
{
	memset(page, 0, sizeof *page);
	page->addr = addr;
	struct buffer code = {0};
	bool ok = true;
	for (size_t i = 0; ok && i < binary->functions.count; i++) {
		const struct allocator_function *function = &binary->functions.items[i];
		size_t size = function->size < MAX_FUNCTION_BYTES
				      ? function->size + HOOK_LOOKAHEAD_BYTES
				      : 0;
		ssize_t got =
			pread(builder->hooks.standstill->memory_fd, buffer_reserve(&code, size),
			      size, (off_t)(function->elf_vaddr + binary->bias));
		struct hook_request request = {function, binary->bias, (const uint8_t *)code.data,
					       got > 0 ? (size_t)got : 0, builder->handlers};
		if (hook_page_add(page, &request))
			continue;
		if (function->signature.released)
			ok = error_set(builder->err,
				       "%s in %.*s cannot be redirected safely. It may have a "
				       "breakpoint or a uprobe",
				       function->name, SPAN_ARG(binary->code.path));
		else if (gaps)
			ARRAY_PUSH(gaps,
				   (struct live_hooks_gap){binary->code.path, function->name});
	}
	buffer_release(&code);
	return ok;
}

/* The top of the nearest gap, which is furthest from a heap that grows into it. */
static uint64_t free_place_near(struct span maps, uint64_t addr)
{
	uint64_t page_bytes = (uint64_t)getpagesize();
	uint64_t size = page_bytes > HOOK_PAGE_BYTES ? page_bytes : HOOK_PAGE_BYTES;
	uint64_t best = 0, best_distance = UINT64_MAX, gap_start = LOWEST_ADDR;
	for (struct procfs_mapping mapping; procfs_next_mapping(&maps, &mapping);
	     gap_start = mapping.map.end) {
		uint64_t place = mapping.map.start - size,
			 distance = place < addr ? addr - place : place - addr;
		if (mapping.map.start >= gap_start + size && distance < best_distance &&
		    !span_is(mapping.map.path, "[stack]")) {
			best = place;
			best_distance = distance;
		}
	}
	return best;
}

static bool add_page(const struct builder *builder, const struct allocator_binary *binary,
		     struct hook_page *page)
{
	const struct standstill *standstill = builder->hooks.standstill;
	struct live_hooks_list list = read_list(builder->hooks);
	if (list.count == LIVE_HOOKS_MAX_PAGES)
		return error_set(builder->err, "its allocators have changed too often");
	struct buffer maps = {0};
	procfs_read(&maps, "/proc/%d/maps", builder->errand->tid);
	uint64_t place = free_place_near(buffer_span(&maps),
					 binary->functions.items[0].elf_vaddr + binary->bias);
	buffer_release(&maps);
	if (!build_page(builder, binary, place, page, NULL))
		return false;
	int64_t got = errand_call(
		builder->errand,
		(struct system_call)SYSTEM_CALL(mmap, place, HOOK_PAGE_BYTES, PROT_READ | PROT_EXEC,
						MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX),
		builder->err);
	if (got < 0 || !build_page(builder, binary, (uint64_t)got, page, builder->gaps))
		return false;
	list.page_addrs[list.count++] = page->addr;
	return (standstill_write(standstill, page->addr, page, sizeof *page) &&
		standstill_write(standstill, builder->hooks.list_addr, &list, sizeof list)) ||
	       error_set_errno(builder->err, errno, "its memory cannot be written to");
}

static bool find_page(const struct builder *builder, const struct allocator_binary *binary,
		      struct hook_page *page)
{
	struct live_hooks_list list = read_list(builder->hooks);
	struct hook_page there;
	for (size_t i = 0; i < list.count; i++)
		if (read_page(builder->hooks.standstill, list.page_addrs[i], &there) &&
		    build_page(builder, binary, there.addr, page, NULL) && page->count &&
		    memcmp((const char *)page, (const char *)&there, sizeof there) == 0)
			return build_page(builder, binary, there.addr, page, builder->gaps);
	return add_page(builder, binary, page);
}

/* Threads that stand where a patch is to go */

/* Where that instruction has been copied to; 0 unless it is in the midst of a patch. */
static uint64_t moved_addr(const struct hook_page *page, uint64_t addr)
{
	for (const struct hook *hook = page->hooks; hook < page->hooks + page->count; hook++) {
		uint64_t offset = addr - hook->patch_addr;
		if (offset && offset < hook->patch_size && hook->moved_to[offset])
			return hook->self + hook->moved_to[offset];
	}
	return 0;
}

static uint64_t end_of_mapping(struct span maps, uint64_t addr)
{
	for (struct procfs_mapping mapping; procfs_next_mapping(&maps, &mapping);)
		if (addr < mapping.map.end)
			return addr >= mapping.map.start ? mapping.map.end : addr;
	return addr;
}

static void move_interrupted_code(const struct standstill *standstill, const struct hook_page *page,
				  uint64_t sp, uint64_t *words)
{
	sp -= sp % sizeof *words;
	uint64_t size = end_of_mapping(buffer_span(&standstill->maps), sp) - sp;
	ssize_t got = pread(standstill->memory_fd, words,
			    size < STACK_SEARCH_BYTES ? size : STACK_SEARCH_BYTES, (off_t)sp);
	for (size_t i = 0; got > 0 && i + 2 < (size_t)got / sizeof *words; i++) {
		uint64_t moved =
			thread_registers_is_saved_pc(words + i) ? moved_addr(page, words[i]) : 0;
		if (moved)
			standstill_write(standstill, sp + i * sizeof *words, &moved, sizeof moved);
	}
}

static bool move_threads(const struct standstill *standstill, const struct hook_page *page)
{
	uint64_t *words = mem_alloc(STACK_SEARCH_BYTES, 1);
	bool ok = true;
	for (size_t i = 0; ok && i < standstill->threads.count; i++) {
		pid_t tid = standstill->threads.items[i].hold.tid;
		struct thread_registers registers;
		if (!(ok = thread_registers_get(&registers, tid)))
			break;
		uint64_t moved = moved_addr(page, thread_registers_pc(&registers));
		thread_registers_set_pc(&registers, moved);
		ok = !moved || thread_registers_set(&registers, tid);
		move_interrupted_code(standstill, page, thread_registers_sp(&registers), words);
	}
	free(words);
	return ok;
}

/* Backwards, so that those that release come first. */
static bool apply_patches(const struct standstill *standstill, const struct hook_page *page)
{
	bool ok = move_threads(standstill, page);
	for (const struct hook *hook = page->hooks + page->count; ok && hook-- > page->hooks;)
		ok = standstill_write(standstill, hook->patch_addr, hook->patch, hook->patch_size);
	return ok;
}

bool live_hooks_install(struct live_hooks hooks, struct errand *errand,
			const struct allocator_survey *survey, const uint64_t *handlers,
			live_hooks_gaps *gaps, struct error *err)
{
	struct builder builder = {hooks, errand, handlers, gaps, err};
	struct hook_page *pages = mem_alloc(survey->binaries.count, sizeof *pages);
	size_t count = 0;
	for (size_t i = 0; i < survey->binaries.count; i++) {
		const struct allocator_binary *binary = &survey->binaries.items[i];
		if (find_page(&builder, binary, &pages[count]))
			count++;
		else
			ARRAY_PUSH(gaps, (struct live_hooks_gap){binary->code.path, ""});
	}
	/* The borrowed thread's own place matters too. */
	errand_end(errand);
	bool ok = count;
	for (size_t i = 0; ok && i < count; i++)
		ok = apply_patches(hooks.standstill, &pages[i]) ||
		     error_set_errno(err, errno, "its code cannot be written to");
	free(pages);
	return ok;
}
