/* Writes a recording as perf would have, had the kernel unwound every stack. */
#include "record/perfdata/perf_data.h"

#include "record/model/options.h"
#include "record/perfdata/encode.h"
#include "record/perfdata/mark.h"

#include "core/base/self.h"

#include <sys/utsname.h>
#include <zstd.h>

/* Records are passed on in pieces of this size. Packed, one always fits into a record. */
#define PIECE_BYTES (48u << 10)
/* What perf sets aside to unpack one: a piece, and the part of a record left from the last. */
#define UNPACK_BYTES (256u << 10)
#define STRING_ALIGNMENT 64

/* The header needs the size of the data, so the records are made twice: to be measured, and to be
 * written. Compressed ones are small and slow to make, and are kept from the first time. */
struct data_sink {
	struct output *output; /* NULL while measuring */
	uint64_t size, unpacked_size;
	ZSTD_CCtx *zstd;
	struct buffer packed;
};

static void pack(struct data_sink *sink, struct span piece)
{
	struct perf_event_header header = {.type = RECORD_COMPRESSED};
	char *record = buffer_reserve(&sink->packed, PERF_DATA_MAX_RECORD_BYTES);
	ZSTD_inBuffer in = {piece.ptr, piece.len, 0};
	ZSTD_outBuffer out = {record, PERF_DATA_MAX_RECORD_BYTES, sizeof header};
	if (ZSTD_compressStream2(sink->zstd, &out, &in, ZSTD_e_flush) != 0)
		mem_exhausted();
	header.size = (uint16_t)out.pos;
	memcpy(record, &header, sizeof header);
	sink->packed.len += out.pos;
}

static void take_records(void *context, struct span records)
{
	struct data_sink *sink = context;
	sink->unpacked_size += records.len;
	if (sink->output)
		output_write(sink->output, records);
	for (; sink->zstd && records.len; records = span_drop(records, PIECE_BYTES))
		pack(sink, span_take(records, PIECE_BYTES));
	sink->size = sink->zstd ? sink->packed.len : sink->unpacked_size;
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
		.sample_type = PERF_DATA_SAMPLE_FIELDS,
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
	for (size_t i = 0; i < catalogue_count(recording->catalogue); i++)
		perf_data_encode_build_id(out, catalogue_module(recording->catalogue, i));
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
			    const struct data_sink *data)
{
	add_u32(out, 0); /* the version */
	add_u32(out, PERF_DATA_ZSTD);
	add_u32(out, recording->options->compression_level);
	add_u32(out, (uint32_t)(data->unpacked_size / data->size));
	add_u32(out, UNPACK_BYTES);
}

/* Appends nothing for a feature that the file is not to have. */
static void add_feature(struct buffer *out, enum perf_feature feature, struct recording *recording,
			const struct data_sink *data)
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

/* Appends all that follows the data, and sets the header's bits to match. */
static void add_features(struct buffer *out, struct perf_data_header *header,
			 struct recording *recording, const struct data_sink *data)
{
	struct perf_data_section sections[FEATURE_COMPRESSED + 1];
	struct buffer content = {0};
	size_t count = 0;
	for (unsigned feature = 0; feature < COUNT_OF(sections); feature++) {
		size_t start = content.len;
		add_feature(&content, feature, recording, data);
		if (content.len > start) {
			header->features[0] |= UINT64_C(1) << feature;
			sections[count++] = (struct perf_data_section){start, content.len - start};
		}
	}
	for (size_t i = 0; i < count; i++)
		sections[i].offset += header->data.offset + data->size + count * sizeof *sections;
	buffer_add_bytes(out, sections, count * sizeof *sections);
	buffer_add(out, buffer_span(&content));
	buffer_release(&content);
}

/* Appends all that lies between the header and the data, and sets the header's sections. */
static void add_description(struct buffer *out, struct perf_data_header *header,
			    const struct recording *recording)
{
	perf_data_mark_write(out, recording);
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

void perf_data_write(struct recording *recording, struct output *output)
{
	recording_finish(recording);
	struct data_sink data = {0};
	if (recording->options->compression_level) {
		if (!(data.zstd = ZSTD_createCCtx()))
			mem_exhausted();
		ZSTD_CCtx_setParameter(data.zstd, ZSTD_c_compressionLevel,
				       (int)recording->options->compression_level);
	}
	perf_data_encode(recording, take_records, &data);

	struct perf_data_header header = {.size = sizeof header, .data.size = data.size};
	memcpy(header.magic, PERF_DATA_MAGIC, sizeof header.magic);
	struct buffer description = {0}, features = {0};
	add_description(&description, &header, recording);
	add_features(&features, &header, recording, &data);

	output_write(output, (struct span){(const char *)&header, sizeof header});
	output_write(output, buffer_span(&description));
	if (data.zstd)
		output_write(output, buffer_span(&data.packed));
	else
		perf_data_encode(recording, take_records, &(struct data_sink){.output = output});
	output_write(output, buffer_span(&features));

	buffer_release(&description);
	buffer_release(&features);
	buffer_release(&data.packed);
	ZSTD_freeCCtx(data.zstd);
}
