#include "record/perfdata/records.h"

#include "record/perfdata/fields.h"

#include <zstd.h>

/* Small enough to be still in the processor's cache when it is parsed. */
#define READ_BYTES (256u << 10)

#define FORGET_BYTES (16u << 20)

struct window {
	struct span rest; /* yet to be cut into records; in `buffer` or in the mapped file */
	struct buffer buffer;
};

struct perf_data_records {
	struct perf_data_file *file;
	uint64_t offset; /* in the file, of the end of `stored` */
	struct window stored;
	uint64_t forgotten;    /* the offset up to which the mapping has been let go of */
	uint64_t payload_left; /* to pass over before the next stored record */

	/* The compressed records of a file are pieces of one stream, cut anywhere. */
	ZSTD_DCtx *zstd;
	ZSTD_inBuffer packed; /* within `stored` */
	bool may_unpack_more;
	struct window unpacked;

	/* perf before 6.16 does not pad compressed records, which shifts all that follow. */
	uint64_t aligned[PERF_DATA_MAX_RECORD_BYTES / sizeof(uint64_t) + 1];
};

struct perf_data_records *perf_data_records_new(struct perf_data_file *file)
{
	struct perf_data_records *records = mem_zalloc(1, sizeof *records);
	records->file = file;
	if (file->bytes.ptr)
		records->stored.rest =
			span_drop(span_take(file->bytes, file->data_end), file->data_start);
	records->offset = file->data_start + records->stored.rest.len;
	return records;
}

void perf_data_records_free(struct perf_data_records *records)
{
	if (!records)
		return;
	ZSTD_freeDCtx(records->zstd);
	buffer_release(&records->stored.buffer);
	buffer_release(&records->unpacked.buffer);
	free(records);
}

/* Room for READ_BYTES after the rest. The caller adds what it writes to the rest's length. */
static char *window_room(struct window *window)
{
	char *start = buffer_reserve(&window->buffer, PERF_DATA_MAX_RECORD_BYTES + READ_BYTES);
	if (window->rest.len)
		memmove(start, window->rest.ptr, window->rest.len);
	window->rest.ptr = start;
	return start + window->rest.len;
}

/* PERF_DATA_CUT means that more bytes are needed. */
static enum perf_data_step window_cut(struct window *window, struct perf_event_header *header,
				      struct span *record)
{
	struct span rest = window->rest;
	if (rest.len < sizeof *header)
		return PERF_DATA_CUT;
	memcpy(header, rest.ptr, sizeof *header);
	if (header->size < sizeof *header || !header->type || header->type >= RECORD_TYPE_LIMIT)
		return PERF_DATA_DAMAGED;
	if (header->size > rest.len)
		return PERF_DATA_CUT;
	*record = span_take(rest, header->size);
	window->rest = span_drop(rest, header->size);
	return PERF_DATA_RECORD;
}

uint64_t perf_data_records_offset(const struct perf_data_records *records)
{
	return records->offset - records->stored.rest.len;
}

static bool read_more(struct perf_data_records *records)
{
	if (records->file->bytes.ptr)
		return false;
	size_t got = perf_data_file_read(records->file, window_room(&records->stored), READ_BYTES);
	records->stored.rest.len += got;
	records->offset += got;
	return got;
}

static enum perf_data_step how_it_ends(const struct perf_data_records *records)
{
	const struct perf_data_file *file = records->file;
	bool whole =
		!records->stored.rest.len && !records->unpacked.rest.len && !records->payload_left;
	if (records->offset == file->data_end)
		return whole ? PERF_DATA_END : PERF_DATA_DAMAGED;
	return whole && file->data_end == UINT64_MAX && !file->failure.message[0] ? PERF_DATA_END
										  : PERF_DATA_CUT;
}

static enum perf_data_step next_stored(struct perf_data_records *records,
				       struct perf_event_header *header, struct span *record)
{
	for (;;) {
		size_t passed = span_take(records->stored.rest, records->payload_left).len;
		records->stored.rest = span_drop(records->stored.rest, passed);
		records->payload_left -= passed;
		enum perf_data_step step = window_cut(&records->stored, header, record);
		if (step != PERF_DATA_CUT)
			return step;
		if (!read_more(records))
			return how_it_ends(records);
	}
}

/* PERF_DATA_CUT means that another compressed record is needed. */
static enum perf_data_step next_unpacked(struct perf_data_records *records, struct span *record)
{
	for (;;) {
		struct perf_event_header header;
		enum perf_data_step step = window_cut(&records->unpacked, &header, record);
		if (step != PERF_DATA_CUT || !records->may_unpack_more)
			return step;
		ZSTD_outBuffer out = {window_room(&records->unpacked), READ_BYTES, 0};
		if (ZSTD_isError(ZSTD_decompressStream(records->zstd, &out, &records->packed)))
			return PERF_DATA_DAMAGED;
		records->unpacked.rest.len += out.pos;
		records->may_unpack_more =
			records->packed.pos < records->packed.size || out.pos == out.size;
	}
}

static void start_unpacking(struct perf_data_records *records, uint32_t type, struct span body)
{
	struct fields in = {body};
	if (type == RECORD_COMPRESSED_PADDED)
		body = fields_items(&in, fields_u64(&in), 1);
	if (!records->zstd && !(records->zstd = ZSTD_createDCtx()))
		mem_exhausted();
	records->packed = (ZSTD_inBuffer){body.ptr, body.len, 0};
	records->may_unpack_more = records->packed.size;
}

static uint64_t payload_size(uint32_t type, struct span body)
{
	struct fields in = {body};
	if (type == RECORD_AUXTRACE)
		return fields_u64(&in);
	return type == RECORD_TRACING_DATA ? fields_u32(&in) : 0;
}

static enum perf_data_step next_unaligned(struct perf_data_records *records, struct span *record)
{
	for (;;) {
		enum perf_data_step step =
			records->zstd ? next_unpacked(records, record) : PERF_DATA_CUT;
		if (step != PERF_DATA_CUT)
			return step;
		struct perf_event_header header = {0};
		step = next_stored(records, &header, record);
		if (step != PERF_DATA_RECORD)
			return step;
		struct span body = span_drop(*record, sizeof header);
		records->payload_left = payload_size(header.type, body);
		if (header.type != RECORD_COMPRESSED && header.type != RECORD_COMPRESSED_PADDED)
			return step;
		start_unpacking(records, header.type, body);
	}
}

/* Samples are unwound a little after they are read, so the latest part stays. */
static void forget_behind(struct perf_data_records *records)
{
	uint64_t offset = perf_data_records_offset(records);
	if (records->file->bytes.ptr && offset - records->forgotten > 4 * (uint64_t)FORGET_BYTES) {
		perf_data_file_forget(records->file, records->forgotten, FORGET_BYTES);
		records->forgotten += FORGET_BYTES;
	}
}

bool perf_data_records_is_lasting(const struct perf_data_records *records, struct span record)
{
	struct span file = records->file->bytes;
	return (uintptr_t)record.ptr - (uintptr_t)file.ptr < file.len;
}

enum perf_data_step perf_data_records_next(struct perf_data_records *records, struct span *record)
{
	enum perf_data_step step = next_unaligned(records, record);
	if (step == PERF_DATA_RECORD && (uintptr_t)record->ptr % sizeof(uint64_t))
		record->ptr = memcpy(records->aligned, record->ptr, record->len);
	if (step == PERF_DATA_RECORD)
		forget_behind(records);
	return step;
}
