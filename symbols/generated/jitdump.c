#include "symbols/generated/jitdump.h"

#include "symbols/dwarf/debug_cursor.h"

#define HEADER_BYTES 40
#define RECORD_HEADER_BYTES 16
#define MIN_LINE_BYTES 17
#define FLAG_PROCESSOR_CLOCK 1
/* V8 leaves this in the header's padding. It shifts each line by the ELF header that
 * `perf inject` will put before the code. */
#define V8_PADDING 0xdeadbeef
#define V8_LINE_SHIFT 64

enum record_kind {
	RECORD_LOAD = 0,
	RECORD_MOVE = 1,
	RECORD_LINES = 2,
	RECORD_UNWINDING = 4,
};

bool jitdump_recognise(struct span head)
{
	return span_starts(head, "DTiJ");
}

static size_t read_header(struct jitdump *dump, struct span bytes)
{
	struct cursor in = cursor_at(bytes, 8);
	uint64_t size = cursor_number(&in, 4);
	cursor_skip(&in, 4); /* the processor */
	dump->line_shift = cursor_number(&in, 4) == V8_PADDING ? V8_LINE_SHIFT : 0;
	cursor_skip(&in, 12); /* the pid and the time */
	dump->has_times = !(cursor_number(&in, 8) & FLAG_PROCESSOR_CLOCK);
	if (in.failed)
		return 0;
	dump->is_damaged = !jitdump_recognise(bytes) || size < HEADER_BYTES;
	dump->has_header = !dump->is_damaged && size <= bytes.len;
	return dump->has_header ? size : 0;
}

static void add_function(struct jitdump *dump, struct jit_code *code, struct jit_function function,
			 uint64_t index)
{
	size_t count = code->functions.count;
	jit_code_add(code, function);
	if (code->functions.count > count)
		intmap_put(&dump->by_index, index, (uint32_t)count);
}

static void read_load(struct jitdump *dump, struct jit_code *code, struct cursor *in,
		      uint64_t time_ns)
{
	struct jit_function function = dump->next;
	dump->next = (struct jit_function){0};
	cursor_skip(in, 16); /* the pid, the tid and the address once more */
	uint64_t start = cursor_number(in, 8), size = cursor_number(in, 8);
	uint64_t index = cursor_number(in, 8);
	if (function.start != start)
		function.line_count = 0;
	function.start = start;
	function.end = start + size;
	function.from_ns = time_ns;
	function.name = arena_copy(&code->arena, span_of(cursor_string(in))).ptr;
	if (!in->failed)
		add_function(dump, code, function, index);
}

static void read_move(struct jitdump *dump, struct jit_code *code, struct cursor *in,
		      uint64_t time_ns)
{
	cursor_skip(in, 24); /* the pid, the tid, the new address once more and the old one */
	uint64_t start = cursor_number(in, 8), size = cursor_number(in, 8);
	uint64_t index = cursor_number(in, 8);
	uint32_t known = intmap_get(&dump->by_index, index);
	if (in->failed || known == INTMAP_NONE)
		return;
	struct jit_function function = code->functions.items[known];
	function.start = start;
	function.end = start + size;
	function.from_ns = time_ns;
	add_function(dump, code, function, index);
}

static void read_lines(struct jitdump *dump, struct jit_code *code, struct cursor *in)
{
	uint64_t start = cursor_number(in, 8), count = cursor_number(in, 8);
	if (!count || count > cursor_left(in) / MIN_LINE_BYTES)
		return;
	dump->files = dump->files ? dump->files : names_new();
	struct jit_line *lines = arena_alloc(&code->arena, count * sizeof *lines);
	const char *file = "";
	for (size_t i = 0; i < count; i++) {
		lines[i].offset = cursor_number(in, 8) - start - dump->line_shift;
		lines[i].line = (uint32_t)cursor_number(in, 4);
		cursor_skip(in, 4); /* the column */
		struct span name = span_of(cursor_string(in));
		if (!span_is(name, "\xff")) /* which stands for the one before */
			file = names_text(dump->files, names_intern(dump->files, name)).ptr;
		lines[i].file = file;
	}
	dump->next.start = start;
	dump->next.lines = lines;
	dump->next.line_count = in->failed ? 0 : count;
}

/* The .eh_frame comes first, and then its index, which we do without. */
static void read_unwinding(struct jitdump *dump, struct jit_code *code, struct cursor *in)
{
	uint64_t size = cursor_number(in, 8), index_size = cursor_number(in, 8);
	cursor_skip(in, 8);
	if (index_size < size && size <= cursor_left(in))
		dump->next.eh_frame = arena_copy(
			&code->arena, (struct span){(const char *)in->at, size - index_size});
}

/* 0 if it is not whole. */
static size_t read_record(struct jitdump *dump, struct jit_code *code, struct span bytes)
{
	struct cursor in = cursor_at(bytes, 0);
	uint64_t kind = cursor_number(&in, 4), size = cursor_number(&in, 4);
	uint64_t time_ns = cursor_number(&in, 8);
	if (in.failed || size > bytes.len)
		return 0;
	dump->is_damaged = size < RECORD_HEADER_BYTES;
	if (dump->is_damaged)
		return 0;
	in = cursor_at(span_take(bytes, size), RECORD_HEADER_BYTES);
	if (kind == RECORD_LOAD)
		read_load(dump, code, &in, dump->has_times ? time_ns : 0);
	else if (kind == RECORD_MOVE)
		read_move(dump, code, &in, dump->has_times ? time_ns : 0);
	else if (kind == RECORD_LINES)
		read_lines(dump, code, &in);
	else if (kind == RECORD_UNWINDING)
		read_unwinding(dump, code, &in);
	return size;
}

size_t jitdump_read(struct jitdump *dump, struct jit_code *code, struct span bytes)
{
	size_t done = 0;
	for (size_t size = 1; size && !dump->is_damaged; done += size) {
		struct span rest = span_drop(bytes, done);
		size = dump->has_header ? read_record(dump, code, rest) : read_header(dump, rest);
	}
	return done;
}

void jitdump_release(struct jitdump *dump)
{
	intmap_release(&dump->by_index);
	names_free(dump->files);
}
