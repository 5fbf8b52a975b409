/* pprof's profile.proto, gzipped. Each name is one function with one location, of the same id.
 * Fields of a message may come in any order, so each string is written when it is first needed. */
#include "collapse/export/export.h"
#include "collapse/export/pprof_fields.h"
#include "core/base/intmap.h"
#include "core/base/text.h"

#define ZLIB_CONST
#include <zlib.h>

#define PIECE_BYTES (64u << 10)
#define GZIP_WINDOW_BITS (15 + 16)
#define MEMORY_LEVEL 8

enum wire_type {
	WIRE_NUMBER = 0,
	WIRE_BYTES = 2,
};

struct writer {
	const struct export_job *job;
	z_stream zlib;
	struct buffer top, message, inner; /* one for each level of nesting */
	struct names *strings;
	struct intmap mappings; /* from the index of a module's path */
};

static void add_varint(struct buffer *out, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		buffer_add_char(out, (char)(value | 0x80));
	buffer_add_char(out, (char)value);
}

static void add_number(struct buffer *out, unsigned field, uint64_t value)
{
	if (!value)
		return;
	add_varint(out, field << 3 | WIRE_NUMBER);
	add_varint(out, value);
}

static void add_bytes(struct buffer *out, unsigned field, struct span bytes)
{
	add_varint(out, field << 3 | WIRE_BYTES);
	add_varint(out, bytes.len);
	buffer_add(out, bytes);
}

/* Empties `content`. */
static void move_into(struct buffer *out, unsigned field, struct buffer *content)
{
	add_bytes(out, field, buffer_span(content));
	content->len = 0;
}

static void compress_top(struct writer *writer, int flush)
{
	struct output *output = writer->job->output;
	writer->zlib.next_in = (const Bytef *)writer->top.data;
	writer->zlib.avail_in = writer->top.len;
	do {
		struct buffer *out = output_buffer(output);
		writer->zlib.next_out = (Bytef *)buffer_reserve(out, PIECE_BYTES);
		writer->zlib.avail_out = PIECE_BYTES;
		deflate(&writer->zlib, flush);
		out->len += PIECE_BYTES - writer->zlib.avail_out;
		output_drain(output);
	} while (!writer->zlib.avail_out);
	writer->top.len = 0;
}

static void end_message(struct writer *writer, unsigned field)
{
	move_into(&writer->top, field, &writer->message);
	if (writer->top.len >= PIECE_BYTES)
		compress_top(writer, Z_NO_FLUSH);
}

/* Strict readers refuse a string that is not UTF-8, as a path may be. */
static uint32_t string_index(struct writer *writer, struct span text)
{
	size_t known = names_count(writer->strings);
	name_id index = names_intern(writer->strings, text);
	if (index == known) {
		struct buffer valid = {0};
		while (text.len)
			text_add_code_point(&valid, text_next(&text));
		add_bytes(&writer->top, PROFILE_STRING, buffer_span(&valid));
		buffer_release(&valid);
	}
	return index;
}

static void write_value_type(struct writer *writer, unsigned field, unsigned side)
{
	enum weight_unit unit = writer->job->profile->unit;
	export_add_quantity(&writer->inner, writer->job, side);
	add_number(&writer->message, VALUE_TYPE_NAME,
		   string_index(writer, buffer_span(&writer->inner)));
	writer->inner.len = 0;
	add_number(&writer->message, VALUE_TYPE_UNIT,
		   string_index(writer, unit == UNIT_NANOSECONDS ? SPAN("nanoseconds")
					: unit == UNIT_BYTES	 ? SPAN("bytes")
								 : SPAN("count")));
	end_message(writer, field);
}

static void write_description(struct writer *writer)
{
	const struct profile *profile = writer->job->profile;
	for (unsigned side = 0; side < writer->job->side_count; side++)
		write_value_type(writer, PROFILE_SAMPLE_TYPE, side);
	write_value_type(writer, PROFILE_PERIOD_TYPE, writer->job->side_count - 1);
	add_number(&writer->top, PROFILE_PERIOD,
		   profile->sample_count ? profile->total.whole / profile->sample_count : 1);
	add_number(&writer->top, PROFILE_DURATION, profile->duration_ns);
	add_number(&writer->top, PROFILE_COMMENT, string_index(writer, span_of(profile->command)));
	for (size_t i = 0; i < profile->notes.count; i++)
		add_number(&writer->top, PROFILE_COMMENT,
			   string_index(writer, span_of(profile->notes.items[i])));
}

/* A mapping that has its functions keeps pprof from looking for the binary. */
static uint32_t mapping_id(struct writer *writer, const char *module)
{
	uint32_t path = string_index(writer, span_of(module));
	uint32_t id = intmap_get(&writer->mappings, path);
	if (id != INTMAP_NONE)
		return id;
	id = writer->mappings.count + 1;
	intmap_put(&writer->mappings, path, id);
	add_number(&writer->message, ENTRY_ID, id);
	add_number(&writer->message, MAPPING_FILE, path);
	add_number(&writer->message, MAPPING_HAS_FUNCTIONS, 1);
	end_message(writer, PROFILE_MAPPING);
	return id;
}

/* pprof takes the first mapping for the program. */
static void write_main_mapping(struct writer *writer)
{
	const struct export_job *job = writer->job;
	for (size_t i = 0; i < job->names.count; i++) {
		struct frame_info info = profile_frame(job->profile, job->names.items[i]);
		if (info.module && info.origin == ORIGIN_OWN) {
			mapping_id(writer, info.module);
			return;
		}
	}
}

/* Without a system name, pprof shows the name as it is. */
static void write_function(struct writer *writer, name_id name)
{
	const struct profile *profile = writer->job->profile;
	struct frame_info info = profile_frame(profile, name);
	struct buffer *message = &writer->message;
	uint64_t id = writer->job->place[name] + 1;
	uint32_t mapping = mapping_id(writer, info.module);

	add_number(message, ENTRY_ID, id);
	add_number(message, FUNCTION_NAME, string_index(writer, names_text(profile->names, name)));
	add_number(message, FUNCTION_FILE, string_index(writer, span_of(info.file)));
	end_message(writer, PROFILE_FUNCTION);

	add_number(message, ENTRY_ID, id);
	add_number(message, LOCATION_MAPPING, mapping);
	add_number(&writer->inner, LINE_FUNCTION, id);
	move_into(message, LOCATION_LINE, &writer->inner);
	end_message(writer, PROFILE_LOCATION);
}

static void write_sample(struct writer *writer, node_id leaf)
{
	const struct export_job *job = writer->job;
	const struct profile_node *nodes = job->profile->nodes.items;
	for (node_id node = leaf; node != PROFILE_ROOT; node = nodes[node].parent)
		add_varint(&writer->inner, job->place[nodes[node].name] + 1);
	move_into(&writer->message, SAMPLE_LOCATION, &writer->inner);
	for (unsigned side = 0; side < job->side_count; side++)
		add_varint(&writer->inner, export_whole(job, export_self(job, leaf, side)));
	move_into(&writer->message, SAMPLE_VALUE, &writer->inner);
	end_message(writer, PROFILE_SAMPLE);
}

static void write_pprof(const struct export_job *job)
{
	struct writer writer = {.job = job, .strings = names_new()};
	if (deflateInit2(&writer.zlib, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		mem_exhausted();
	string_index(&writer, SPAN(""));
	write_description(&writer);
	write_main_mapping(&writer);
	for (size_t i = 0; i < job->names.count; i++)
		write_function(&writer, job->names.items[i]);
	for (size_t i = 0; i < job->tree.count; i++)
		if (export_has_self(job, job->tree.preorder[i]))
			write_sample(&writer, job->tree.preorder[i]);
	compress_top(&writer, Z_FINISH);

	deflateEnd(&writer.zlib);
	intmap_release(&writer.mappings);
	names_free(writer.strings);
	buffer_release(&writer.top);
	buffer_release(&writer.message);
	buffer_release(&writer.inner);
}

const struct exporter exporter_pprof = {
	.name = "pprof",
	.path_marks = (const char *const[]){".pb", "pprof", ".prof", NULL},
	.binary = true,
	.whole_numbers = true,
	.write = write_pprof,
};
