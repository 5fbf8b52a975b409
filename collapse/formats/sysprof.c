/* Sysprof's captures: a header, and then frames that each have a length, a process, a time and a
 * type. Each processor's frames are written in turn, so they are put in time order first. */
#include "collapse/formats/binaries.h"
#include "collapse/formats/line_format.h"
#include "collapse/formats/sysprof_symbols.h"
#include "core/base/bounds.h"
#include "core/base/intmap.h"

#include <linux/perf_event.h>
#include <time.h>

#define MAGIC "\x5e\x97\xca\xfd"
#define GENERATED_CODE_MARK 0xeu /* the top four bits of an address that a JITMAP frame names */

struct file_header {
	uint32_t magic;
	uint8_t version, little_endian, padding[2];
	char time_of_day[64];
	uint64_t start_ns, end_ns;
	char unused[168];
};

struct frame_header {
	uint16_t size;
	int16_t cpu;
	uint32_t pid;
	uint64_t time_ns;
	uint8_t type, padding[7];
};

enum frame_type {
	TYPE_SAMPLE = 2,
	TYPE_MAP = 3,
	TYPE_PROCESS = 4,
	TYPE_FORK = 5,
	TYPE_JITMAP = 7,
	TYPE_FILE_CHUNK = 13,
	TYPE_ALLOCATION = 14,
};

struct frame {
	uint64_t time_ns;
	const char *start;
};

struct process {
	struct span name;
	struct address_space space;
};

struct sysprof {
	struct reader *reader;
	struct error *err;
	struct frame_runs runs;
	struct binaries *binaries;
	struct sysprof_symbols *symbols;
	ARRAY(struct frame) frames;
	ARRAY(struct process) processes;
	struct intmap by_pid;
	size_t sample_count, allocation_count, damaged_count, copied_count;
};

/* Removes `size` bytes and copies them. */
static bool take(struct span *bytes, void *into, size_t size)
{
	if (bytes->len < size)
		return false;
	memcpy(into, bytes->ptr, size);
	*bytes = span_drop(*bytes, size);
	return true;
}

static struct process *process_of(struct sysprof *sysprof, uint32_t pid)
{
	uint32_t index = intmap_get(&sysprof->by_pid, pid);
	if (index >= sysprof->processes.count) {
		index = (uint32_t)sysprof->processes.count;
		intmap_put(&sysprof->by_pid, pid, index);
		ARRAY_PUSH(&sysprof->processes, (struct process){pid ? SPAN("") : SPAN("swapper")});
	}
	return &sysprof->processes.items[index];
}

/* Newer versions put "@" and the build id after the path. */
static bool take_map(struct sysprof *sysprof, uint32_t pid, struct span body)
{
	struct {
		uint64_t start, end, file_offset, inode;
	} map;
	if (!take(&body, &map, sizeof map))
		return false;
	struct span path = span_cut(&body, '\0');
	struct span build_id = span_eat(&body, "@") ? span_cut(&body, '\0') : SPAN("");
	struct module *module = binaries_open(sysprof->binaries, path, build_id, map.inode);
	address_space_map(&process_of(sysprof, pid)->space,
			  binaries_map(module, map.start, map.end, map.file_offset));
	return true;
}

/* A command line, or the name of a thread. */
static void take_process(struct sysprof *sysprof, uint32_t pid, struct span body)
{
	struct span name = span_cut(&body, '\0'), rest = name;
	struct span program = span_cut_word(&rest);
	bool is_path = span_starts(name, "/") || span_starts(name, ".");
	process_of(sysprof, pid)->name = is_path ? span_base_name(program) : program;
}

static bool take_fork(struct sysprof *sysprof, uint32_t pid, struct span body)
{
	uint32_t child_pid;
	if (!take(&body, &child_pid, sizeof child_pid))
		return false;
	struct process parent = *process_of(sysprof, pid);
	struct process *child = process_of(sysprof, child_pid);
	if (child_pid != pid) {
		child->name = parent.name;
		address_space_copy(&child->space, &parent.space);
		sysprof->copied_count += parent.space.mappings.count;
	}
	return true;
}

static struct frame_run name_address(struct sysprof *sysprof, uint32_t pid, uint64_t address,
				     bool in_kernel, bool is_caller)
{
	struct frame_run run;
	if (in_kernel)
		return sysprof_symbols_kernel(sysprof->symbols, pid, address);
	if (address >> 60 == GENERATED_CODE_MARK &&
	    sysprof_symbols_generated(sysprof->symbols, address, &run))
		return run;
	/* A binary that is known to be the right one also has the inlined functions. */
	struct unwind_place place;
	address_space_locate(&process_of(sysprof, pid)->space, address - is_caller, &place);
	bool has_file = place.module && module_status(place.module) <= MODULE_NO_DEBUG_INFO;
	if (!has_file && sysprof_symbols_embedded(sysprof->symbols, pid, address, &run))
		return run;
	return binaries_frames(sysprof->binaries, place.module, place.elf_vaddr);
}

static uint64_t address_at(struct span addresses, size_t index)
{
	uint64_t address;
	memcpy(&address, addresses.ptr + index * sizeof address, sizeof address);
	return address;
}

/* The addresses are innermost first, with perf's markers before the kernel's and the program's. */
static bool add_stack(struct sysprof *sysprof, const struct frame_header *header, uint32_t tid,
		      struct span addresses, uint64_t weight)
{
	struct profile *profile = sysprof->reader->profile;
	struct span name = process_of(sysprof, header->pid)->name;
	struct stack_place place = {
		profile_child(profile, PROFILE_ROOT, reader_thread(sysprof->reader, name))};
	for (size_t end = addresses.len / sizeof(uint64_t); end;) {
		size_t start = end;
		while (start && address_at(addresses, start - 1) < (uint64_t)PERF_CONTEXT_MAX)
			start--;
		bool in_kernel =
			start && address_at(addresses, start - 1) != (uint64_t)PERF_CONTEXT_USER;
		while (end-- > start) {
			struct frame_run run =
				name_address(sysprof, header->pid, address_at(addresses, end),
					     in_kernel, end > start || header->type != TYPE_SAMPLE);
			if (!frame_runs_enter(&sysprof->runs, run, &place, sysprof->err))
				return false;
		}
		end = start ? start - 1 : 0;
	}
	struct labels labels = {.pid = header->pid,
				.tid = tid == UINT32_MAX ? 0 : tid,
				.cpu = header->cpu < 0 ? 0 : (uint32_t)header->cpu + 1,
				.process = profile_keep(profile, name)};
	labels.thread = labels.process;
	frame_runs_add(&sysprof->runs, place,
		       (struct profile_sample){.time_ns = header->time_ns,
					       .weight = weight_of(weight),
					       .count = 1,
					       .labels = profile_labels(profile, labels)});
	return true;
}

/* Allocations count only in a capture that has no samples. One of no bytes is a free. */
static bool take_stack(struct sysprof *sysprof, const struct frame_header *header, struct span body)
{
	struct {
		uint16_t depth, padding;
		uint32_t tid;
	} sample = {0};
	struct {
		uint64_t address;
		int64_t size;
		uint32_t tid;
		uint16_t depth, padding;
	} allocation = {.size = 1};
	bool whole = header->type == TYPE_SAMPLE ? take(&body, &sample, sizeof sample)
						 : take(&body, &allocation, sizeof allocation);
	size_t size = (size_t)(sample.depth + allocation.depth) * sizeof(uint64_t);
	if (!whole || size > body.len) {
		sysprof->damaged_count++;
		return true;
	}
	return allocation.size <= 0 || add_stack(sysprof, header, sample.tid + allocation.tid,
						 span_take(body, size), (uint64_t)allocation.size);
}

static bool take_frame(struct sysprof *sysprof, struct frame frame)
{
	struct frame_header header;
	memcpy(&header, frame.start, sizeof header);
	struct span body = span_drop((struct span){frame.start, header.size}, sizeof header);
	if (header.type == TYPE_MAP)
		sysprof->damaged_count += !take_map(sysprof, header.pid, body);
	else if (header.type == TYPE_FORK)
		sysprof->damaged_count += !take_fork(sysprof, header.pid, body);
	else if (header.type == TYPE_PROCESS)
		take_process(sysprof, header.pid, body);
	else if (header.type == TYPE_SAMPLE || !sysprof->sample_count)
		return take_stack(sysprof, &header, body);
	return sysprof->copied_count <= MAX_EXPANDED_FRAMES ||
	       reader_fail(sysprof->reader, sysprof->err, 0,
			   "the processes inherit more than the limit of %u mappings",
			   MAX_EXPANDED_FRAMES);
}

/* What /proc said of a process that was already running may be written after its first samples,
 * so until a process forks or is named anew, its frames count as having come first. */
static uint64_t order_of(struct intmap *renamed, const struct frame_header *header,
			 struct span body)
{
	uint32_t child_pid;
	if (header->type == TYPE_FORK && take(&body, &child_pid, sizeof child_pid) &&
	    child_pid != header->pid)
		intmap_put(renamed, child_pid, true);
	if (header->type == TYPE_PROCESS)
		intmap_put(renamed, header->pid, intmap_get(renamed, header->pid) != INTMAP_NONE);
	bool describes = header->type == TYPE_PROCESS || header->type == TYPE_MAP;
	return describes && intmap_get(renamed, header->pid) != true ? 0 : header->time_ns;
}

static int compare_frames(const void *left, const void *right)
{
	const struct frame *a = left, *b = right;
	if (a->time_ns != b->time_ns)
		return a->time_ns < b->time_ns ? -1 : 1;
	return (a->start > b->start) - (a->start < b->start);
}

static void index_frames(struct sysprof *sysprof, struct span rest)
{
	struct intmap renamed = {0};
	struct frame_header header;
	for (struct span body = rest; take(&body, &header, sizeof header); body = rest) {
		if (header.size < sizeof header || header.size > rest.len)
			break;
		body.len = header.size - sizeof header;
		sysprof->sample_count += header.type == TYPE_SAMPLE;
		sysprof->allocation_count += header.type == TYPE_ALLOCATION;
		if (header.type == TYPE_JITMAP)
			sysprof_symbols_add_jitmap(sysprof->symbols, body);
		else if (header.type == TYPE_FILE_CHUNK)
			sysprof_symbols_add_chunk(sysprof->symbols, body);
		else if ((header.type >= TYPE_SAMPLE && header.type <= TYPE_FORK) ||
			 header.type == TYPE_ALLOCATION)
			ARRAY_PUSH(&sysprof->frames,
				   (struct frame){order_of(&renamed, &header, body), rest.ptr});
		rest = span_drop(rest, header.size);
	}
	/* A capture that was not closed ends in zeros. */
	if (rest.len && !span_equal(span_take(rest, 2), SPAN("\0\0")))
		profile_note(sysprof->reader->profile,
			     "%s is cut short or damaged; its last %zu bytes are left out",
			     input_name(sysprof->reader->input), rest.len);
	intmap_release(&renamed);
	mem_sort(sysprof->frames.items, sysprof->frames.count, sizeof(struct frame),
		 compare_frames);
}

static void describe(struct sysprof *sysprof, struct file_header *header)
{
	struct profile *profile = sysprof->reader->profile;
	struct tm day = {0};
	header->time_of_day[sizeof header->time_of_day - 1] = '\0';
	if (strptime(header->time_of_day, "%Y-%m-%dT%H:%M:%SZ", &day) && day.tm_year >= 70)
		profile_set_time_of_day(profile, header->start_ns,
					(uint64_t)timegm(&day) * 1000000000u);
	if (header->end_ns > header->start_ns)
		profile->duration_ns = header->end_ns - header->start_ns;
	if (!sysprof->sample_count) {
		profile->unit = UNIT_BYTES;
		profile->event = profile_keep_string(profile, "alloc_space");
	} else if (sysprof->allocation_count) {
		profile_note(profile, "the capture's allocations are left out; its samples count");
	}
}

static bool read_capture(struct sysprof *sysprof, struct span bytes)
{
	struct file_header header;
	if (!span_starts(bytes, MAGIC) || !take(&bytes, &header, sizeof header))
		return reader_fail(sysprof->reader, sysprof->err, 0,
				   "the capture lacks its header; was it cut short?");
	if (!(header.little_endian & 1))
		return reader_fail(sysprof->reader, sysprof->err, 0,
				   "the capture is from a big-endian machine, which is not read");
	index_frames(sysprof, bytes);
	describe(sysprof, &header);
	sysprof_symbols_load(sysprof->symbols);
	for (size_t i = 0; i < sysprof->frames.count; i++)
		if (!take_frame(sysprof, sysprof->frames.items[i]))
			return false;
	if (sysprof->damaged_count)
		profile_note(sysprof->reader->profile, "left out %zu damaged records",
			     sysprof->damaged_count);
	return true;
}

static bool read_sysprof(struct reader *reader, struct error *err)
{
	struct sysprof sysprof = {reader, err, {reader}};
	struct buffer bytes = {0};
	sysprof.symbols = sysprof_symbols_new(&sysprof.runs);
	bool ok = input_read_all(reader->input, &bytes, err) &&
		  (sysprof.binaries = binaries_new(&sysprof.runs, err)) &&
		  read_capture(&sysprof, buffer_span(&bytes));
	sysprof_symbols_free(sysprof.symbols);
	for (size_t i = 0; i < sysprof.processes.count; i++)
		address_space_release(&sysprof.processes.items[i].space);
	binaries_finish(sysprof.binaries);
	free(sysprof.processes.items);
	free(sysprof.frames.items);
	intmap_release(&sysprof.by_pid);
	frame_runs_release(&sysprof.runs);
	buffer_release(&bytes);
	return ok;
}

static enum format_match detect(struct span head)
{
	return span_starts(head, MAGIC) ? MATCH_SURE : MATCH_NO;
}

const struct format format_sysprof = {
	.name = "sysprof",
	.summary = "a capture of Sysprof",
	.example = "sysprof-cli app.syscap -- ./app; stackcollapse-sysprof app.syscap",
	.may_be_binary = true,
	.reads_binaries = true,
	.detect = detect,
	.read = read_sysprof,
	.empty_hint = "Marks, logs and counters are not stacks. Was it recorded with --no-perf?",
};
