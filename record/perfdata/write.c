/* Writes a recording as perf would have, had the kernel unwound every stack. */
#include "record/perfdata/perf_data.h"

#include "record/model/naming.h"
#include "record/model/options.h"
#include "record/perfdata/encode.h"
#include "record/perfdata/mark.h"
#include "record/perfdata/saved_names.h"

#include "core/base/self.h"

#include <sys/utsname.h>
#include <zstd.h>

/* Records are passed on in pieces of this size. Packed, one always fits into a record. */
#define PIECE_BYTES (48u << 10)
/* What perf sets aside to unpack one: a piece, and the part of a record left from the last. */
#define UNPACK_BYTES (256u << 10)
#define STRING_ALIGNMENT 64

struct perf_data_writer {
	struct perf_data_encoder *encoder;
	ZSTD_CCtx *zstd; /* NULL if it does not compress */
	uint64_t size, unpacked_size;
	struct buffer *out;
};

struct perf_data_writer *perf_data_writer_new(unsigned compression_level)
{
	struct perf_data_writer *writer = mem_zalloc(1, sizeof *writer);
	writer->encoder = perf_data_encoder_new();
	if (compression_level) {
		if (!(writer->zstd = ZSTD_createCCtx()))
			mem_exhausted();
		ZSTD_CCtx_setParameter(writer->zstd, ZSTD_c_compressionLevel,
				       (int)compression_level);
	}
	return writer;
}

void perf_data_writer_free(struct perf_data_writer *writer)
{
	if (!writer)
		return;
	perf_data_encoder_free(writer->encoder);
	ZSTD_freeCCtx(writer->zstd);
	free(writer);
}

static void pack(struct perf_data_writer *writer, struct span piece)
{
	struct perf_event_header header = {.type = RECORD_COMPRESSED};
	char *record = buffer_reserve(writer->out, PERF_DATA_MAX_RECORD_BYTES);
	ZSTD_inBuffer in = {piece.ptr, piece.len, 0};
	ZSTD_outBuffer out = {record, PERF_DATA_MAX_RECORD_BYTES, sizeof header};
	if (ZSTD_compressStream2(writer->zstd, &out, &in, ZSTD_e_flush) != 0)
		mem_exhausted();
	header.size = (uint16_t)out.pos;
	memcpy(record, &header, sizeof header);
	writer->out->len += out.pos;
}

static void take_records(void *context, struct span records)
{
	struct perf_data_writer *writer = context;
	size_t start = writer->out->len;
	writer->unpacked_size += records.len;
	if (!writer->zstd)
		buffer_add(writer->out, records);
	for (; writer->zstd && records.len; records = span_drop(records, PIECE_BYTES))
		pack(writer, span_take(records, PIECE_BYTES));
	writer->size += writer->out->len - start;
}

void perf_data_writer_add(struct perf_data_writer *writer, struct recording *recording,
			  struct buffer *data)
{
	recording_finish(recording);
	writer->out = data;
	perf_data_encode(writer->encoder, recording, take_records, writer);
}

static void add_u32(struct buffer *out, uint32_t value)
{
	buffer_add_bytes(out, &value, sizeof value);
}

static void add_string(struct buffer *out, const char *string)
{
	size_t size = (strlen(string) / STRING_ALIGNMENT + 1) * STRING_ALIGNMENT;
	add_u32(out, (uint32_t)size);
	strncpy(buffer_reserve(out, size), string, size);
	out->len += size;
}

struct attr_bytes {
	char bytes[PERF_ATTR_SIZE_VER5];
};

/* Of a size that old versions of perf take, whatever our headers have grown to. */
static struct attr_bytes make_attr(const struct recording *recording)
{
	bool is_time = recording->unit == UNIT_NANOSECONDS;
	struct perf_event_attr attr = {
		/* perf shows the name from FEATURE_EVENT_NAMES, so the type need only be harmless.
		 */
		.type = is_time ? PERF_TYPE_SOFTWARE : PERF_TYPE_RAW,
		.config = is_time ? PERF_COUNT_SW_CPU_CLOCK : 0,
		.size = sizeof(struct attr_bytes),
		.freq = recording->frequency > 0,
		.sample_period = recording->frequency ? recording->frequency : 1,
		.sample_type = PERF_DATA_SAMPLE_FIELDS |
			       (recording->processor_count ? PERF_SAMPLE_CPU : 0),
		.sample_id_all = 1,
		/* Otherwise perf warns that the kernel's mapping is missing. */
		.exclude_kernel = !perf_data_find_kernel(recording, &(uint64_t){0}),
		.inherit = 1,
		.mmap = 1,
		.mmap2 = 1,
		.comm = 1,
		.comm_exec = 1,
		.task = 1,
	};
	struct attr_bytes result;
	memcpy(result.bytes, &attr, sizeof result.bytes);
	return result;
}

static void add_build_ids(struct buffer *out, struct recording *recording)
{
	struct intmap seen = {0};
	for (size_t i = 0; i < recording->addresses.count; i++) {
		const struct module *module = recording->addresses.items[i].module;
		if (module && intmap_get(&seen, (uintptr_t)module) == INTMAP_NONE) {
			intmap_put(&seen, (uintptr_t)module, 0);
			perf_data_encode_build_id(out, module);
		}
	}
	intmap_release(&seen);
}

static void add_event_names(struct buffer *out, const struct recording *recording)
{
	struct attr_bytes attr = make_attr(recording);
	add_u32(out, 1);
	add_u32(out, sizeof attr);
	buffer_add_bytes(out, &attr, sizeof attr);
	add_u32(out, 1);
	add_string(out, recording->event ? recording->event : "samples");
	buffer_add_bytes(out, &(uint64_t){PERF_DATA_COUNTER_ID}, sizeof(uint64_t));
}

static void add_compression(struct buffer *out, const struct recording *recording,
			    const struct perf_data_writer *data)
{
	add_u32(out, 0); /* the version */
	add_u32(out, PERF_DATA_ZSTD);
	add_u32(out, recording->options->compression_level);
	add_u32(out, (uint32_t)(data->unpacked_size / data->size));
	add_u32(out, UNPACK_BYTES);
}

/* Appends nothing for a feature that the file is not to have. */
static void add_feature(struct buffer *out, enum perf_feature feature, struct recording *recording,
			const struct perf_data_writer *data)
{
	struct utsname here;
	if (feature == FEATURE_BUILD_ID) {
		add_build_ids(out, recording);
	} else if (feature == FEATURE_HOSTNAME && uname(&here) == 0) {
		add_string(out, here.nodename);
	} else if (feature == FEATURE_OS_RELEASE && uname(&here) == 0) {
		add_string(out, here.release);
	} else if (feature == FEATURE_VERSION) {
		char *version = mem_format("flamekit %s", self_version());
		add_string(out, version);
		free(version);
	} else if (feature == FEATURE_ARCH && recording->arch) {
		add_string(out, recording->arch->name);
	} else if (feature == FEATURE_COMMAND_LINE && recording->command) {
		add_u32(out, 1);
		add_string(out, recording->command);
	} else if (feature == FEATURE_EVENT_NAMES) {
		add_event_names(out, recording);
	} else if (feature == FEATURE_COMPRESSED && data->zstd) {
		add_compression(out, recording, data);
	}
}

static void add_names(struct buffer *out, const struct recording *recording)
{
	struct saved_names *names = saved_names_new();
	for (uint32_t i = 0; i < recording->addresses.count; i++) {
		const struct recording_address *address = &recording->addresses.items[i];
		struct address_names found = naming_get(recording->naming, i);
		saved_names_add(names, address->module, address->elf_vaddr, found.frames,
				found.count);
	}
	saved_names_flush(names, out);
	saved_names_free(names);
}

/* What follows the data: a table of the features, our names, and the features themselves. */
struct tail {
	struct perf_data_section sections[FEATURE_COMPRESSED + 1]; /* within `content` */
	size_t count, names_size;
	struct buffer content;
};

/* Sets the header's bits to match. */
static void make_tail(struct tail *tail, struct perf_data_header *header,
		      struct recording *recording, const struct perf_data_writer *data)
{
	add_names(&tail->content, recording);
	tail->names_size = tail->content.len;
	for (unsigned feature = 0; feature < COUNT_OF(tail->sections); feature++) {
		size_t start = tail->content.len;
		add_feature(&tail->content, feature, recording, data);
		if (tail->content.len > start) {
			header->features[0] |= UINT64_C(1) << feature;
			tail->sections[tail->count++] =
				(struct perf_data_section){start, tail->content.len - start};
		}
	}
}

static void add_tail(struct buffer *out, struct tail *tail, const struct perf_data_header *header)
{
	size_t table_size = tail->count * sizeof *tail->sections;
	for (size_t i = 0; i < tail->count; i++)
		tail->sections[i].offset += header->data.offset + header->data.size + table_size;
	buffer_add_bytes(out, tail->sections, table_size);
	buffer_add(out, buffer_span(&tail->content));
}

/* Appends all that lies between the header and the data, and sets the header's sections. */
static void add_description(struct buffer *out, struct perf_data_header *header,
			    const struct recording *recording, const struct tail *tail, size_t room)
{
	size_t fixed = sizeof *header + sizeof(uint64_t) + sizeof(struct attr_bytes) +
		       sizeof(struct perf_data_section);
	struct perf_data_section names = {tail->count * sizeof *tail->sections, tail->names_size};
	perf_data_mark_write(out, recording, names, room > fixed ? room - fixed : 0);
	struct perf_data_section ids = {sizeof *header + out->len, sizeof(uint64_t)};
	buffer_add_bytes(out, &(uint64_t){PERF_DATA_COUNTER_ID}, ids.size);

	struct attr_bytes attr = make_attr(recording);
	header->attr_size = sizeof attr + sizeof ids;
	header->attrs = (struct perf_data_section){sizeof *header + out->len, header->attr_size};
	buffer_add_bytes(out, &attr, sizeof attr);
	buffer_add_bytes(out, &ids, sizeof ids);
	header->data.offset = sizeof *header + out->len;
}

struct output *perf_data_open_output(const char *path, struct error *err)
{
	return output_open(path, OUTPUT_PRIVATE | OUTPUT_KEEP_OLD, err);
}

void perf_data_writer_frame(const struct perf_data_writer *writer, struct recording *recording,
			    size_t room, struct perf_data_frame *frame)
{
	recording_finish(recording);
	struct perf_data_header header = {.size = sizeof header, .data.size = writer->size};
	memcpy(header.magic, PERF_DATA_MAGIC, sizeof header.magic);
	struct buffer description = {0};
	struct tail tail = {0};
	if (!recording->is_period)
		make_tail(&tail, &header, recording, writer);
	add_description(&description, &header, recording, &tail, room);
	add_tail(&frame->tail, &tail, &header);
	buffer_release(&tail.content);
	buffer_add_bytes(&frame->head, &header, sizeof header);
	buffer_add(&frame->head, buffer_span(&description));
	buffer_release(&description);
}

void perf_data_frame_release(struct perf_data_frame *frame)
{
	buffer_release(&frame->head);
	buffer_release(&frame->tail);
}

void perf_data_write(struct recording *recording, struct output *output)
{
	struct perf_data_writer *writer =
		perf_data_writer_new(recording->options->compression_level);
	struct buffer data = {0};
	struct perf_data_frame frame = {0};
	perf_data_writer_add(writer, recording, &data);
	perf_data_writer_frame(writer, recording, 0, &frame);
	output_write(output, buffer_span(&frame.head));
	output_write(output, buffer_span(&data));
	output_write(output, buffer_span(&frame.tail));
	perf_data_frame_release(&frame);
	buffer_release(&data);
	perf_data_writer_free(writer);
}
