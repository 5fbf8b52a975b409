#include "record/perfdata/saved_names.h"

#include "core/base/intmap.h"
#include "core/base/names.h"
#include "symbols/dwarf/debug_cursor.h"

#include <linux/perf_event.h>
#include <zstd.h>

/* PERF_RECORD_HEADER_EVENT_TYPE, which perf has ignored since 2013. It fails on unknown types. */
#define RECORD_TYPE 65
#define MAGIC "FKNAMES1"
#define PIECE_BYTES (32u << 10)
/* A batch is closed at this size, and so a reader need not take one that is much larger. */
#define BATCH_BYTES (4u << 20)
#define MAX_BATCH_BYTES (256u << 20)

struct piece_header {
	struct perf_event_header header;
	char magic[8];
	uint32_t size;
	uint32_t is_last; /* of its batch */
};

enum item_kind {
	ITEM_STRING = 1,
	ITEM_MODULE,
	ITEM_PLACE,
};

struct saved_names {
	struct names *strings;
	struct intmap written; /* from the hash of a place to that of its frames */
	uint64_t module_serial;
	struct buffer batch, place, records;
	ZSTD_CCtx *zstd;
};

struct saved_names *saved_names_new(void)
{
	struct saved_names *names = mem_zalloc(1, sizeof *names);
	names->strings = names_new();
	if (!(names->zstd = ZSTD_createCCtx()))
		mem_exhausted();
	ZSTD_CCtx_setParameter(names->zstd, ZSTD_c_compressionLevel, 1);
	ZSTD_CCtx_setParameter(names->zstd, ZSTD_c_checksumFlag, 1);
	return names;
}

void saved_names_free(struct saved_names *names)
{
	if (!names)
		return;
	names_free(names->strings);
	intmap_release(&names->written);
	buffer_release(&names->batch);
	buffer_release(&names->place);
	buffer_release(&names->records);
	ZSTD_freeCCtx(names->zstd);
	free(names);
}

static void add_number(struct buffer *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		buffer_add_char(out, (char)(value | 0x80));
	buffer_add_char(out, (char)value);
}

/* A batch starts with the number of strings before it, by which a reader knows it has missed none.
 */
static struct buffer *begin_item(struct saved_names *names, enum item_kind kind)
{
	if (!names->batch.len)
		add_number(&names->batch, names_count(names->strings));
	add_number(&names->batch, kind);
	return &names->batch;
}

/* From 1; 0 for NULL. */
static uint64_t number_of_string(struct saved_names *names, const char *string)
{
	if (!string)
		return 0;
	struct span text = span_of(string);
	name_id id = names_find(names->strings, text);
	if (id == NAME_NONE) {
		buffer_add_bytes(begin_item(names, ITEM_STRING), text.ptr, text.len + 1);
		id = names_intern(names->strings, text);
	}
	return (uint64_t)id + 1;
}

static void close_batch(struct saved_names *names)
{
	if (!names->batch.len)
		return;
	size_t room = ZSTD_compressBound(names->batch.len);
	char *packed = mem_alloc(room, 1);
	size_t size =
		ZSTD_compress2(names->zstd, packed, room, names->batch.data, names->batch.len);
	if (ZSTD_isError(size))
		mem_exhausted();
	for (struct span rest = {packed, size}; rest.len; rest = span_drop(rest, PIECE_BYTES)) {
		struct span piece = span_take(rest, PIECE_BYTES);
		size_t padding = -piece.len % sizeof(uint64_t);
		struct piece_header header = {
			{RECORD_TYPE, 0, (uint16_t)(sizeof header + piece.len + padding)},
			.size = (uint32_t)piece.len,
			.is_last = piece.len == rest.len,
		};
		memcpy(header.magic, MAGIC, sizeof header.magic);
		buffer_add_bytes(&names->records, &header, sizeof header);
		buffer_add(&names->records, piece);
		buffer_add_bytes(&names->records, &(uint64_t){0}, padding);
	}
	free(packed);
	names->batch.len = 0;
	names->module_serial = 0;
}

static void add_module(struct saved_names *names, const struct module *module)
{
	const struct build_id *id = module_build_id(module);
	/* A recording's kernel is known by its path, since a file has only one. */
	size_t id_size = module_kind(module) == MODULE_KERNEL ? 0 : id->size;
	uint64_t path = number_of_string(names, module_path(module));
	struct buffer *out = begin_item(names, ITEM_MODULE);
	add_number(out, path);
	add_number(out, id_size);
	buffer_add_bytes(out, id->bytes, id_size);
	names->module_serial = module_serial(module);
}

void saved_names_add(struct saved_names *names, struct module *module, uint64_t elf_vaddr,
		     const struct symbol_frame *frames, size_t count)
{
	if (!module)
		return;
	if (count == 1 && !frames[0].stored && !frames[0].line && !frames[0].symbol_start)
		count = 0;
	struct carried_key key = module_carried_key(module, elf_vaddr);
	struct buffer *place = &names->place;
	place->len = 0;
	add_number(place, key.offset);
	add_number(place, key.from_ns);
	uint64_t where = hash_bytes(buffer_span(place)) ^
			 carried_identity(module_build_id(module), span_of(module_path(module)));
	add_number(place,
		   count && frames[0].symbol_start ? elf_vaddr - frames[0].symbol_start + 1 : 0);
	add_number(place, count);
	for (size_t i = 0; i < count; i++) {
		add_number(place, number_of_string(names, frames[i].stored));
		add_number(place, number_of_string(names, frames[i].file));
		add_number(place, frames[i].line);
	}
	uint32_t what = (uint32_t)(hash_bytes(buffer_span(place)) % INTMAP_NONE);
	if (intmap_get(&names->written, where) == what)
		return;
	intmap_put(&names->written, where, what);
	if (names->module_serial != module_serial(module))
		add_module(names, module);
	buffer_add(begin_item(names, ITEM_PLACE), buffer_span(place));
	if (names->batch.len >= BATCH_BYTES)
		close_batch(names);
}

void saved_names_flush(struct saved_names *names, struct buffer *out)
{
	close_batch(names);
	buffer_add(out, buffer_span(&names->records));
	names->records.len = 0;
}

static const char *read_string(const struct saved_names_reader *reader, struct cursor *in)
{
	uint64_t number = cursor_uleb(in);
	if (number > reader->strings.count)
		cursor_fail(in);
	return number && !in->failed ? reader->strings.items[number - 1] : NULL;
}

static uint64_t read_module(const struct saved_names_reader *reader, struct cursor *in)
{
	const char *path = read_string(reader, in);
	uint64_t size = cursor_uleb(in);
	struct span bytes = {(const char *)in->at, size};
	struct build_id id = build_id_of(cursor_skip(in, size) ? bytes : SPAN(""));
	return carried_identity(&id, span_of(path));
}

static void read_place(const struct saved_names_reader *reader, struct cursor *in,
		       uint64_t identity, struct symbol_frames *frames, struct carried *into)
{
	struct carried_key key;
	key.offset = cursor_uleb(in);
	key.from_ns = cursor_uleb(in);
	uint64_t distance = cursor_uleb(in), count = cursor_uleb(in);
	for (frames->count = 0; frames->count < count && !in->failed;) {
		struct symbol_frame frame = {.inlined = frames->count + 1 < count,
					     .symbol_start = distance};
		frame.name = read_string(reader, in);
		frame.file = read_string(reader, in);
		frame.line = (uint32_t)cursor_uleb(in);
		ARRAY_PUSH(frames, frame);
	}
	if (!in->failed)
		carried_add(into, identity, key, frames->items, frames->count);
}

static bool read_items(struct saved_names_reader *reader, struct span batch, struct carried *into)
{
	struct cursor in = cursor_at(batch, 0);
	struct symbol_frames frames = {0};
	uint64_t identity = 0;
	if (cursor_uleb(&in) != reader->strings.count)
		return false;
	while (cursor_left(&in)) {
		uint64_t kind = cursor_uleb(&in);
		if (kind == ITEM_STRING) {
			struct span text = arena_copy(&reader->arena, span_of(cursor_string(&in)));
			ARRAY_PUSH(&reader->strings, text.ptr);
		} else if (kind == ITEM_MODULE) {
			identity = read_module(reader, &in);
		} else if (kind == ITEM_PLACE) {
			read_place(reader, &in, identity, &frames, into);
		} else {
			cursor_fail(&in);
		}
	}
	free(frames.items);
	return !in.failed;
}

static bool read_batch(struct saved_names_reader *reader, struct carried *into)
{
	struct span packed = buffer_span(&reader->packed);
	reader->packed.len = 0;
	unsigned long long size = ZSTD_getFrameContentSize(packed.ptr, packed.len);
	if (!size || size > MAX_BATCH_BYTES)
		return false;
	char *batch = mem_alloc(size, 1);
	bool ok = ZSTD_decompress(batch, size, packed.ptr, packed.len) == size &&
		  read_items(reader, (struct span){batch, size}, into);
	free(batch);
	return ok;
}

bool saved_names_read(struct saved_names_reader *reader, struct span record, struct carried *into)
{
	struct piece_header header;
	if (record.len < sizeof header)
		return false;
	memcpy(&header, record.ptr, sizeof header);
	if (header.header.type != RECORD_TYPE ||
	    memcmp(header.magic, MAGIC, sizeof header.magic) != 0)
		return false;
	reader->is_damaged |= reader->packed.len > MAX_BATCH_BYTES;
	if (reader->is_damaged)
		return true;
	buffer_add(&reader->packed, span_take(span_drop(record, sizeof header), header.size));
	if (header.is_last)
		reader->is_damaged = !read_batch(reader, into);
	return true;
}

void saved_names_reader_release(struct saved_names_reader *reader)
{
	buffer_release(&reader->packed);
	free(reader->strings.items);
	arena_release(&reader->arena);
}
