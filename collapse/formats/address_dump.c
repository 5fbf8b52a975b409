#include "collapse/formats/address_dump.h"

#include <math.h>

/* In the order of the figures in a line. */
static const char *const heap_columns[] = {"inuse_objects", "inuse_space", "alloc_objects",
					   "alloc_space"};

const struct option_spec address_dump_options[] = {
	{"sample-index", 0, OPTION_TEXT, offsetof(struct collapse_options, sample_type), "TYPE",
	 "inuse_space (the default), inuse_objects, alloc_space or alloc_objects"},
	{0},
};

bool address_dump_start_heap(struct address_dump *dump, struct reader *reader, struct error *err)
{
	const char *wanted = reader->options->sample_type;
	uint64_t column = 0;
	wanted = wanted ? wanted : "inuse_space";
	if (!span_to_u64(span_of(wanted), &column))
		while (column < COUNT_OF(heap_columns) && strcmp(wanted, heap_columns[column]) != 0)
			column++;
	if (column >= COUNT_OF(heap_columns))
		return reader_fail(
			reader, err, 0, "no sample type is \"%s\"; there are: %s, %s, %s, %s",
			wanted, heap_columns[0], heap_columns[1], heap_columns[2], heap_columns[3]);
	dump->is_heap = true;
	dump->heap_column = (unsigned)column;
	reader->profile->unit = column % 2 ? UNIT_BYTES : UNIT_EVENTS;
	reader->profile->event = profile_keep_string(reader->profile, heap_columns[column]);
	return true;
}

bool address_dump_cut_counts(const struct address_dump *dump, struct span *line, uint64_t *weight)
{
	uint64_t figures[COUNT_OF(heap_columns)];
	for (size_t i = 0; i < COUNT_OF(figures); i++)
		if (!span_to_u64(span_trim(span_cut(line, ":[:]"[i])), &figures[i]))
			return false;
	*line = span_trim(*line);
	*weight = figures[dump->heap_column];
	double objects = (double)figures[dump->heap_column & 2];
	double bytes = (double)figures[dump->heap_column | 1];
	if (dump->sample_bytes > 0 && objects > 0 && bytes > 0) {
		/* A Poisson process takes an object of this mean size with this chance. */
		double chance = -expm1(-bytes / objects / dump->sample_bytes);
		*weight = weight_from_double((double)*weight / chance + 0.5).whole;
	}
	return true;
}

bool address_dump_parse_stack(struct address_dump *dump, struct span text)
{
	dump->addresses.count = dump->open_first;
	for (struct span word; (word = span_cut_word(&text)).len;) {
		uint64_t address;
		if (!span_hex_to_u64(word, &address))
			return false;
		ARRAY_PUSH(&dump->addresses, address);
	}
	return true;
}

void address_dump_end_stack(struct address_dump *dump, uint64_t weight)
{
	struct dumped_stack stack = {dump->open_first, dump->addresses.count - dump->open_first,
				     weight};
	if (weight)
		ARRAY_PUSH(&dump->stacks, stack);
	else
		dump->addresses.count = dump->open_first;
	dump->open_first = dump->addresses.count;
}

struct maps_line {
	uint64_t start, end, file_offset, inode;
	bool executable;
	struct span path;
};

static bool parse_mapping(struct span line, struct maps_line *mapping)
{
	struct span range = span_cut_word(&line), rights = span_cut_word(&line);
	struct span offset = span_cut_word(&line), device = span_cut_word(&line);
	struct span inode = span_cut_word(&line);
	mapping->path = span_trim(line);
	mapping->executable = span_contains(rights, "x");
	return span_hex_to_u64(span_cut(&range, '-'), &mapping->start) &&
	       span_hex_to_u64(range, &mapping->end) &&
	       span_hex_to_u64(offset, &mapping->file_offset) && span_contains(device, ":") &&
	       span_to_u64(inode, &mapping->inode);
}

bool address_dump_take_mapping(struct address_dump *dump, struct span line)
{
	struct maps_line mapping;
	if (span_is(line, "MAPPED_LIBRARIES:"))
		return dump->in_maps = true;
	if ((dump->is_heap && !dump->in_maps) || !parse_mapping(line, &mapping))
		return false;
	if (mapping.executable) {
		buffer_add(&dump->maps, line);
		buffer_add_char(&dump->maps, '\n');
	}
	return true;
}

static bool is_allocator_library(const struct module *module)
{
	struct span name = module ? span_base_name(span_of(module_path(module))) : SPAN("");
	return span_starts(name, "libjemalloc") || span_starts(name, "libtcmalloc");
}

/* For an allocator that is linked into the program, as Rust's tikv-jemallocator is. */
static bool is_allocator_entry(struct span name)
{
	static const char *const entries[] = {
		"malloc",	"calloc",	  "realloc",	    "mallocx",	     "rallocx",
		"memalign",	"posix_memalign", "aligned_alloc",  "valloc",	     "new",
		"operator new", "newarray",	  "operator new[]", "prof_backtrace"};
	span_eat(&name, "_rjem_");
	bool prefixed = span_eat(&name, "je_") || span_eat(&name, "tc_");
	for (size_t i = 0; i < COUNT_OF(entries); i++)
		if (span_is(name, entries[i]))
			return prefixed || !span_starts(name, "new");
	return span_starts(name, "tcmalloc::") || (prefixed && span_is(name, "malloc_default"));
}

/* Leaves the frames that lie outside the allocator. False if it had none of the allocator's. */
static bool cut_at_allocator(const struct frame_runs *runs, struct frame_run *run)
{
	for (uint32_t i = run->count; i-- > 0;) {
		name_id name = runs->frames.items[run->first + i].name;
		if (is_allocator_entry(names_text(runs->reader->profile->names, name))) {
			*run = (struct frame_run){run->first + i + 1, run->count - i - 1};
			return true;
		}
	}
	return false;
}

struct dump_namer {
	struct frame_runs runs;
	struct binaries *binaries;
	struct address_space space;
};

static bool add_stack(const struct address_dump *dump, struct dump_namer *namer,
		      struct dumped_stack stack, struct error *err)
{
	struct stack_place place = {0};
	bool in_allocator = false;
	for (size_t i = stack.count; !in_allocator && i-- > 0;) {
		/* All are return addresses, but for the place where a timer interrupted. */
		uint64_t address = dump->addresses.items[stack.first + i] - (i || dump->is_heap);
		struct unwind_place found;
		address_space_locate(&namer->space, address, &found);
		if (dump->is_heap && is_allocator_library(found.module))
			break;
		struct frame_run run =
			binaries_frames(namer->binaries, found.module, found.elf_vaddr);
		in_allocator = dump->is_heap && cut_at_allocator(&namer->runs, &run);
		if (!frame_runs_enter(&namer->runs, run, &place, err))
			return false;
	}
	frame_runs_add(&namer->runs, place,
		       (struct profile_sample){.weight = weight_of(stack.weight)});
	return true;
}

bool address_dump_flush(struct address_dump *dump, struct reader *reader, struct error *err)
{
	struct dump_namer namer = {{reader}};
	bool ok = !dump->stacks.count || (namer.binaries = binaries_new(&namer.runs, err));
	for (struct span rest = buffer_span(&dump->maps); namer.binaries && rest.len;) {
		struct maps_line line;
		if (!parse_mapping(span_cut(&rest, '\n'), &line))
			continue;
		struct module *module =
			binaries_open(namer.binaries, line.path, SPAN(""), line.inode);
		address_space_map(&namer.space,
				  binaries_map(module, line.start, line.end, line.file_offset));
	}
	if (dump->stacks.count && !dump->maps.len)
		profile_note(reader->profile,
			     "%s lacks the list of mapped files at its end, so nothing can be "
			     "named; was it cut short?",
			     input_name(reader->input));
	for (size_t i = 0; ok && i < dump->stacks.count; i++)
		ok = add_stack(dump, &namer, dump->stacks.items[i], err);
	address_space_release(&namer.space);
	binaries_finish(namer.binaries);
	frame_runs_release(&namer.runs);
	dump->stacks.count = dump->addresses.count = dump->open_first = dump->maps.len = 0;
	dump->in_maps = false;
	return ok;
}

void address_dump_release(struct address_dump *dump)
{
	free(dump->addresses.items);
	free(dump->stacks.items);
	buffer_release(&dump->maps);
}
