#include "collapse/formats/sysprof_symbols.h"

#include "collapse/formats/line_format.h"
#include "core/base/bounds.h"

#define KERNEL_NAME "[kernel.kallsyms]"
#define PATH_BYTES 256
/* Owners of symbols, beside the processes. */
#define OWNER_KERNEL ((uint64_t)1 << 32)
#define OWNER_GENERATED ((uint64_t)2 << 32)

/* The file "__symbols__" is a list of these, one that is all zeros, and the strings. */
struct packed_symbol {
	uint64_t start, end;
	uint32_t pid, name_offset, tag_offset, padding;
};

struct symbol {
	uint64_t owner, start, end;
	struct span text; /* the name is what precedes the first NUL */
	struct frame_run run;
};

struct sysprof_symbols {
	struct frame_runs *runs;
	struct buffer table, kallsyms;
	ARRAY(struct symbol) list;
	struct frame_run nameless_kernel;
};

struct sysprof_symbols *sysprof_symbols_new(struct frame_runs *runs)
{
	struct sysprof_symbols *symbols = mem_zalloc(1, sizeof *symbols);
	symbols->runs = runs;
	return symbols;
}

void sysprof_symbols_free(struct sysprof_symbols *symbols)
{
	buffer_release(&symbols->table);
	buffer_release(&symbols->kallsyms);
	free(symbols->list.items);
	free(symbols);
}

/* A count, and then addresses that are each followed by a name. */
void sysprof_symbols_add_jitmap(struct sysprof_symbols *symbols, struct span body)
{
	uint64_t address;
	for (body = span_drop(body, sizeof(uint32_t)); body.len > sizeof address;) {
		memcpy(&address, body.ptr, sizeof address);
		body = span_drop(body, sizeof address);
		struct symbol symbol = {OWNER_GENERATED, address, address + 1,
					span_cut(&body, '\0')};
		ARRAY_PUSH(&symbols->list, symbol);
	}
}

/* Two bytes of flags, two of length, the path, and the data. */
void sysprof_symbols_add_chunk(struct sysprof_symbols *symbols, struct span body)
{
	uint16_t words[2];
	if (body.len < sizeof words + PATH_BYTES)
		return;
	memcpy(words, body.ptr, sizeof words);
	body = span_drop(body, sizeof words);
	struct span field = span_take(body, PATH_BYTES), path = span_cut(&field, '\0');
	struct span data = span_take(span_drop(body, PATH_BYTES), words[1]);
	span_eat_end(&path, ".gz");
	if (span_is(path, "__symbols__"))
		buffer_add(&symbols->table, data);
	else if (span_is(path, "/proc/kallsyms"))
		buffer_add(&symbols->kallsyms, data);
}

static void unpack(struct sysprof_symbols *symbols, struct buffer *file)
{
	if (!span_starts(buffer_span(file), "\x1f\x8b"))
		return;
	struct buffer plain = {0};
	struct error err;
	struct input *input = input_from_memory("a table of symbols", buffer_span(file), &err);
	if (!input || !input_read_all(input, &plain, &err))
		profile_note(symbols->runs->reader->profile, "names are missing: %s", err.message);
	input_close(input);
	buffer_release(file);
	*file = plain;
}

static void load_table(struct sysprof_symbols *symbols, struct span table)
{
	struct packed_symbol packed;
	for (size_t at = 0; table.len - at >= sizeof packed; at += sizeof packed) {
		memcpy(&packed, table.ptr + at, sizeof packed);
		if (!packed.start && !packed.end && !packed.pid && !packed.name_offset)
			return;
		struct symbol symbol = {packed.pid, packed.start, packed.end,
					span_drop(table, packed.name_offset)};
		/* Before version 45 a symbol stands for one address, and ends where it starts. */
		symbol.end += symbol.end == symbol.start;
		if (packed.name_offset && symbol.text.len)
			ARRAY_PUSH(&symbols->list, symbol);
	}
}

static void load_kallsyms(struct sysprof_symbols *symbols, struct span text)
{
	while (text.len) {
		struct span line = span_cut(&text, '\n');
		struct symbol symbol = {OWNER_KERNEL, .end = UINT64_MAX};
		bool placed = span_hex_to_u64(span_cut_word(&line), &symbol.start) && symbol.start;
		struct span kind = span_cut_word(&line);
		symbol.text = span_cut_word(&line);
		if (placed && kind.len == 1 && strchr("tTwW", kind.ptr[0]))
			ARRAY_PUSH(&symbols->list, symbol);
	}
}

static int compare_places(const struct symbol *a, const struct symbol *b)
{
	if (a->owner != b->owner)
		return a->owner < b->owner ? -1 : 1;
	return (a->start > b->start) - (a->start < b->start);
}

static int compare_symbols(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;
	int order = compare_places(a, b);
	return order ? order : (a->text.ptr > b->text.ptr) - (a->text.ptr < b->text.ptr);
}

void sysprof_symbols_load(struct sysprof_symbols *symbols)
{
	unpack(symbols, &symbols->table);
	unpack(symbols, &symbols->kallsyms);
	load_table(symbols, buffer_span(&symbols->table));
	load_kallsyms(symbols, buffer_span(&symbols->kallsyms));
	mem_sort(symbols->list.items, symbols->list.count, sizeof(struct symbol), compare_symbols);
}

/* What Sysprof could not name is "In File /usr/lib/libc.so.6+0x271a0", or "In file ...". */
static name_id name_symbol(struct reader *reader, const struct symbol *symbol)
{
	struct span rest = span_take(symbol->text, MAX_NAME_BYTES + 1),
		    text = span_cut(&rest, '\0');
	if (span_eat(&text, "In File ") || span_eat(&text, "In file "))
		return frame_for_module(reader->profile, span_take(text, span_find(text, "+0x")));
	return (symbol->owner == OWNER_GENERATED ? reader_label : reader_symbol)(reader, text);
}

static void mark_as_kernel(struct profile *profile, name_id name)
{
	profile_offer_frame(profile, name,
			    (struct frame_info){.module = KERNEL_NAME, .origin = ORIGIN_KERNEL});
}

static bool find(struct sysprof_symbols *symbols, uint64_t owner, uint64_t address, bool in_kernel,
		 struct frame_run *run)
{
	const struct symbol place = {owner, address};
	size_t started = SORTED_COUNT(i, symbols->list.count,
				      compare_places(&symbols->list.items[i], &place) <= 0);
	struct symbol *symbol = started ? &symbols->list.items[started - 1] : NULL;
	if (!symbol || symbol->owner != owner || address >= symbol->end)
		return false;
	if (!symbol->run.count) {
		name_id name = name_symbol(symbols->runs->reader, symbol);
		if (in_kernel)
			mark_as_kernel(symbols->runs->reader->profile, name);
		symbol->run = frame_runs_single(symbols->runs, name);
	}
	*run = symbol->run;
	return true;
}

bool sysprof_symbols_embedded(struct sysprof_symbols *symbols, uint32_t pid, uint64_t address,
			      struct frame_run *run)
{
	return find(symbols, pid, address, false, run);
}

bool sysprof_symbols_generated(struct sysprof_symbols *symbols, uint64_t address,
			       struct frame_run *run)
{
	return find(symbols, OWNER_GENERATED, address, false, run);
}

/* The table lists the kernel's symbols under each process, or under process 0. */
struct frame_run sysprof_symbols_kernel(struct sysprof_symbols *symbols, uint32_t pid,
					uint64_t address)
{
	struct frame_run run;
	if (find(symbols, OWNER_KERNEL, address, true, &run) ||
	    find(symbols, pid, address, true, &run) || find(symbols, 0, address, true, &run))
		return run;
	if (!symbols->nameless_kernel.count) {
		struct profile *profile = symbols->runs->reader->profile;
		name_id name = profile_name(profile, SPAN(KERNEL_NAME));
		mark_as_kernel(profile, name);
		profile_note(profile, "The capture lacks the kernel's symbols; Sysprof gets them "
				      "when it runs as root.");
		symbols->nameless_kernel = frame_runs_single(symbols->runs, name);
	}
	return symbols->nameless_kernel;
}
