#include "symbols/dwarf/debug_lines.h"

#include "symbols/dwarf/debug_value.h"

#include <dwarf.h>

struct source_file {
	const char *name;
	uint64_t folder;
	const char *path; /* made on first use */
};

struct source_files {
	struct source_file *items;
	size_t count;
	size_t capacity;
};

struct row {
	uint64_t vaddr;
	uint32_t file, line;
};

/* Rows in address order. One more follows them, at the address where they end. */
struct sequence {
	size_t first, count;
};

struct debug_lines {
	struct source_files folders, files;
	ARRAY(struct row) rows;
	ARRAY(struct sequence) sequences;
	struct range_index code; /* values index `sequences` */
};

/* The state machine that makes the rows. */
struct program {
	struct debug_lines *lines;
	struct debug_format format;
	struct cursor cursor;
	uint8_t instruction_size, line_range, opcode_base;
	int8_t line_base;
	const uint8_t *operand_counts;
	struct row row;
	size_t first_row; /* of the sequence in hand */
};

/* DWARF 5 describes the fields of each item first. */
static void read_described_files(const struct debug_unit *unit, struct program *program,
				 struct source_files *files)
{
	struct cursor *cursor = &program->cursor;
	unsigned field_count = cursor_byte(cursor);
	struct cursor first_field = *cursor;
	for (unsigned i = 0; i < 2 * field_count; i++)
		cursor_uleb(cursor);
	uint64_t count = cursor_uleb(cursor);
	if (count > cursor_left(cursor))
		cursor_fail(cursor);
	for (; count && !cursor->failed; count--) {
		struct source_file file = {0};
		struct cursor fields = first_field;
		for (unsigned i = 0; i < field_count; i++) {
			uint64_t content = cursor_uleb(&fields), form = cursor_uleb(&fields);
			struct debug_value value = debug_value_read(cursor, form, program->format);
			if (content == DW_LNCT_path)
				file.name = debug_value_string(unit, value);
			if (content == DW_LNCT_directory_index)
				file.folder = value.number;
		}
		ARRAY_PUSH(files, file);
	}
}

/* Before DWARF 5, both lists count from 1. */
static void read_plain_files(struct cursor *cursor, struct debug_lines *lines)
{
	ARRAY_PUSH(&lines->folders, (struct source_file){0});
	ARRAY_PUSH(&lines->files, (struct source_file){0});
	for (const char *name; *(name = cursor_string(cursor));)
		ARRAY_PUSH(&lines->folders, (struct source_file){name});
	for (const char *name; *(name = cursor_string(cursor));) {
		ARRAY_PUSH(&lines->files, (struct source_file){name, cursor_uleb(cursor)});
		cursor_uleb(cursor); /* time */
		cursor_uleb(cursor); /* size */
	}
}

static void read_header(const struct debug_unit *unit, struct program *program)
{
	struct cursor *cursor = &program->cursor;
	program->format.offset_size = cursor_enter(cursor);
	unsigned version = cursor_number(cursor, 2);
	cursor_skip(cursor, version >= 5 ? 2 : 0); /* sizes of an address and of a segment */
	uint64_t header_size = cursor_number(cursor, program->format.offset_size);
	struct cursor opcodes = *cursor;
	cursor_skip(&opcodes, header_size);

	program->instruction_size = cursor_byte(cursor);
	cursor_skip(cursor, version >= 4 ? 2 : 1); /* operations in an instruction; is_stmt */
	program->line_base = (int8_t)cursor_byte(cursor);
	program->line_range = cursor_byte(cursor);
	program->opcode_base = cursor_byte(cursor);
	program->operand_counts = cursor->at;
	if (version < 2 || version > 5 || !program->line_range || !program->opcode_base)
		cursor_fail(cursor);
	cursor_skip(cursor, program->opcode_base - 1);
	if (version >= 5) {
		read_described_files(unit, program, &program->lines->folders);
		read_described_files(unit, program, &program->lines->files);
	} else {
		read_plain_files(cursor, program->lines);
	}
	if (!cursor->failed)
		*cursor = opcodes;
}

/* Of several rows for one address, the last one holds. */
static void add_row(struct program *program)
{
	struct debug_lines *lines = program->lines;
	if (lines->rows.count > program->first_row &&
	    lines->rows.items[lines->rows.count - 1].vaddr == program->row.vaddr)
		lines->rows.count--;
	ARRAY_PUSH(&lines->rows, program->row);
}

static void end_sequence(struct program *program)
{
	struct debug_lines *lines = program->lines;
	add_row(program);
	struct sequence sequence = {program->first_row, lines->rows.count - program->first_row - 1};
	uint64_t start = lines->rows.items[sequence.first].vaddr;
	if (start < program->row.vaddr && !debug_address_is_dead(start, program->format)) {
		range_index_add(&lines->code, start, program->row.vaddr, lines->sequences.count);
		ARRAY_PUSH(&lines->sequences, sequence);
		program->first_row = lines->rows.count;
	}
	lines->rows.count = program->first_row;
	program->row = (struct row){.file = 1, .line = 1};
}

static void run_extended(struct program *program)
{
	uint64_t size = cursor_uleb(&program->cursor);
	struct cursor operands = program->cursor;
	if (!size || !cursor_skip(&program->cursor, size))
		return;
	unsigned opcode = cursor_byte(&operands);
	if (opcode == DW_LNE_end_sequence)
		end_sequence(program);
	else if (opcode == DW_LNE_set_address)
		program->row.vaddr = cursor_number(&operands, size - 1);
}

static void advance(struct program *program, uint64_t instructions)
{
	program->row.vaddr += instructions * program->instruction_size;
}

static void run_opcode(struct program *program, unsigned opcode)
{
	struct cursor *cursor = &program->cursor;
	if (opcode >= program->opcode_base) {
		opcode -= program->opcode_base;
		advance(program, opcode / program->line_range);
		program->row.line += program->line_base + opcode % program->line_range;
		add_row(program);
		return;
	}
	switch (opcode) {
	case 0:
		run_extended(program);
		break;
	case DW_LNS_copy:
		add_row(program);
		break;
	case DW_LNS_advance_pc:
		advance(program, cursor_uleb(cursor));
		break;
	case DW_LNS_const_add_pc:
		advance(program, (UINT8_MAX - program->opcode_base) / program->line_range);
		break;
	case DW_LNS_fixed_advance_pc:
		program->row.vaddr += cursor_number(cursor, 2);
		break;
	case DW_LNS_advance_line:
		program->row.line += cursor_leb128(cursor, true);
		break;
	case DW_LNS_set_file:
		program->row.file = cursor_uleb(cursor);
		break;
	default:
		for (unsigned i = 0; i < program->operand_counts[opcode - 1]; i++)
			cursor_uleb(cursor);
	}
}

static struct debug_lines *lines_of(struct debug_unit *unit)
{
	if (unit->lines)
		return unit->lines;
	unit->lines = mem_zalloc(1, sizeof *unit->lines);
	struct debug_value offset = unit->root.values[AT_LINE_TABLE];
	if (!offset.form)
		return unit->lines;
	struct program program = {
		unit->lines,
		unit->format,
		cursor_at(debug_file_section(unit->file, DEBUG_LINE), offset.number),
		.row = {.file = 1, .line = 1},
	};
	read_header(unit, &program);
	while (program.line_range && cursor_left(&program.cursor))
		run_opcode(&program, cursor_byte(&program.cursor));
	*unit->file->damaged |= program.cursor.failed;
	range_index_sort(&unit->lines->code);
	return unit->lines;
}

static void descend(struct buffer *path, const char *name)
{
	struct span part = span_of(name);
	if (span_starts(part, "/"))
		path->len = 0;
	while (path->len && span_eat(&part, "./"))
		continue;
	if (path->len && span_is(part, "."))
		return;
	if (path->len && part.len && path->data[path->len - 1] != '/')
		buffer_add_char(path, '/');
	buffer_add(path, part);
}

const char *debug_lines_file(struct debug_unit *unit, uint32_t number)
{
	struct debug_lines *lines = lines_of(unit);
	if (number >= lines->files.count || !lines->files.items[number].name)
		return NULL;
	struct source_file *file = &lines->files.items[number];
	if (!file->path) {
		/* Folder 0 is the one that the compiler ran in, and the others are relative to it.
		 */
		const char *first = lines->folders.count ? lines->folders.items[0].name : NULL;
		struct buffer path = {0};
		descend(&path,
			first ? first : debug_value_string(unit, unit->root.values[AT_FOLDER]));
		if (file->folder && file->folder < lines->folders.count)
			descend(&path, lines->folders.items[file->folder].name);
		descend(&path, file->name);
		file->path = arena_copy(unit->file->arena, buffer_span(&path)).ptr;
		buffer_release(&path);
	}
	return file->path;
}

/* The last row that starts at or before the address, or else the first. */
static const struct row *find_row(const struct debug_lines *lines, struct sequence sequence,
				  uint64_t elf_vaddr)
{
	const struct row *row = &lines->rows.items[sequence.first];
	for (size_t count = sequence.count; count > 1; count -= count / 2)
		row += row[count / 2].vaddr <= elf_vaddr ? count / 2 : 0;
	return row;
}

static struct line_range range_of_row(struct debug_unit *unit, const struct row *row)
{
	return (struct line_range){row->vaddr, row[1].vaddr, debug_lines_file(unit, row->file),
				   row->line};
}

bool debug_lines_find(struct debug_unit *unit, uint64_t elf_vaddr, struct line_range *row)
{
	const struct debug_lines *lines = lines_of(unit);
	const struct range *code = range_index_find(&lines->code, elf_vaddr);
	if (code)
		*row = range_of_row(
			unit, find_row(lines, lines->sequences.items[code->value], elf_vaddr));
	return code;
}

void debug_lines_list(struct debug_unit *unit, uint64_t start, uint64_t end,
		      void (*visit)(void *context, const struct line_range *row), void *context)
{
	const struct debug_lines *lines = lines_of(unit);
	for (size_t i = 0; i < lines->code.count && lines->code.items[i].start < end; i++) {
		if (lines->code.items[i].end <= start)
			continue;
		struct sequence sequence = lines->sequences.items[lines->code.items[i].value];
		const struct row *last = &lines->rows.items[sequence.first + sequence.count];
		for (const struct row *row = find_row(lines, sequence, start);
		     row < last && row->vaddr < end; row++) {
			struct line_range range = range_of_row(unit, row);
			if (range.file && range.start < range.end)
				visit(context, &range);
		}
	}
}

void debug_lines_free(struct debug_lines *lines)
{
	if (!lines)
		return;
	free(lines->folders.items);
	free(lines->files.items);
	free(lines->rows.items);
	free(lines->sequences.items);
	free(lines->code.items);
	free(lines);
}
