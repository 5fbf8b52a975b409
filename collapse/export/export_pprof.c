/* pprof's profile.proto, gzipped. A name in a file is a function, and each of its lines a location.
 * Fields of a message may come in any order, so each string is written when it is first needed. */
#include "collapse/export/export.h"
#include "collapse/export/pprof_fields.h"
#include "core/base/intmap.h"
#include "core/base/text.h"
#include "core/profile/breakdown.h"

#include <stdio.h>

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
	struct intmap mappings;	 /* from the index of a module's path */
	struct intmap functions; /* from a name and the index of a file's path */
	struct intmap locations; /* from a function and a line */
	ARRAY(uint32_t) stack;
	size_t sample_count;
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
	add_number(&writer->top, PROFILE_TIME, profile_start_unix_ns(profile));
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
	const struct profile *profile = writer->job->profile;
	add_number(&writer->message, MAPPING_BUILD_ID,
		   string_index(writer, span_of(profile_build_id(profile, module))));
	add_number(&writer->message, MAPPING_HAS_FUNCTIONS, 1);
	add_number(&writer->message, MAPPING_HAS_FILES, profile->sites.count > 1);
	add_number(&writer->message, MAPPING_HAS_LINES, profile->sites.count > 1);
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
static uint32_t function_id(struct writer *writer, name_id name, const char *file)
{
	uint32_t path = string_index(writer, span_of(file));
	uint64_t key = (uint64_t)name << 32 | path;
	uint32_t id = intmap_get(&writer->functions, key);
	if (id != INTMAP_NONE)
		return id;
	id = writer->functions.count + 1;
	intmap_put(&writer->functions, key, id);
	add_number(&writer->message, ENTRY_ID, id);
	add_number(&writer->message, FUNCTION_NAME,
		   string_index(writer, names_text(writer->job->profile->names, name)));
	add_number(&writer->message, FUNCTION_FILE, path);
	end_message(writer, PROFILE_FUNCTION);
	return id;
}

/* `site` is NULL for a frame without a line. */
static uint32_t location_id(struct writer *writer, node_id node, const struct profile_site *site)
{
	const struct profile *profile = writer->job->profile;
	name_id name = profile->nodes.items[node].name;
	struct frame_info info = profile_frame(profile, name);
	uint32_t function = function_id(writer, name, site ? site->file : info.file);
	uint32_t line = site ? site->line : 0;
	uint64_t key = (uint64_t)function << 32 | line;
	uint32_t id = intmap_get(&writer->locations, key);
	if (id != INTMAP_NONE)
		return id;
	uint32_t mapping = mapping_id(writer, info.module);
	id = writer->locations.count + 1;
	intmap_put(&writer->locations, key, id);
	add_number(&writer->message, ENTRY_ID, id);
	add_number(&writer->message, LOCATION_MAPPING, mapping);
	add_number(&writer->inner, LINE_FUNCTION, function);
	add_number(&writer->inner, LINE_NUMBER, line);
	move_into(&writer->message, LOCATION_LINE, &writer->inner);
	end_message(writer, PROFILE_LOCATION);
	return id;
}

/* The locations that have been written, or 0: by node for frames without a line, and by site. */
struct stacks {
	struct breakdown breakdown;
	uint32_t *of_node, *of_site;
};

static void start_sample(struct writer *writer, struct stacks *stacks, node_id leaf, site_id id)
{
	const struct export_job *job = writer->job;
	writer->stack.count = 0;
	for (node_id node = leaf; node != PROFILE_ROOT;
	     node = job->profile->nodes.items[node].parent) {
		const struct profile_site *site = &stacks->breakdown.sites.items[id];
		bool has_line = job->tree.preorder[site->node] == node;
		uint32_t *location = has_line ? &stacks->of_site[id] : &stacks->of_node[node];
		if (!*location)
			*location = location_id(writer, node, has_line ? site : NULL);
		ARRAY_PUSH(&writer->stack, *location);
		id = has_line ? site->caller : id;
	}
	for (size_t i = 0; i < writer->stack.count; i++)
		add_varint(&writer->inner, writer->stack.items[i]);
	move_into(&writer->message, SAMPLE_LOCATION, &writer->inner);
}

static void add_label(struct writer *writer, struct span key, const char *text, uint32_t number)
{
	if (!text && !number)
		return;
	add_number(&writer->inner, LABEL_KEY, string_index(writer, key));
	add_number(&writer->inner, LABEL_TEXT, string_index(writer, span_of(text)));
	add_number(&writer->inner, LABEL_NUMBER, number);
	move_into(&writer->message, SAMPLE_LABEL, &writer->inner);
}

static void add_labels(struct writer *writer, const struct labels *labels)
{
	add_label(writer, SPAN("process"), labels->process, 0);
	add_label(writer, SPAN("cgroup"), labels->cgroup, 0);
	if (writer->job->part)
		return;
	add_label(writer, SPAN("thread"), labels->thread, 0);
	add_label(writer, SPAN("pid"), NULL, labels->pid);
	add_label(writer, SPAN("tid"), NULL, labels->tid);
	add_label(writer, SPAN("run"), NULL, labels->run);
	/* As text, since a number that is 0 counts as absent. */
	char cpu[16];
	snprintf(cpu, sizeof cpu, "%u", labels->cpu - 1);
	add_label(writer, SPAN("cpu"), labels->cpu ? cpu : NULL, 0);
}

static size_t first_index(const struct writer *writer)
{
	return writer->job->part ? writer->job->part->next : 0;
}

/* Whether the sample at `index` is left for the next part. */
static bool ends_part(struct writer *writer, size_t index)
{
	struct export_part *part = writer->job->part;
	if (!part ||
	    (writer->sample_count < part->max_samples &&
	     (!writer->sample_count || writer->zlib.total_in + writer->top.len < part->max_bytes)))
		return false;
	part->next = index;
	part->is_last = false;
	return true;
}

static void end_sample(struct writer *writer, struct weight weight)
{
	struct export_part *part = writer->job->part;
	for (size_t i = 0; part && i < part->labels->count; i++) {
		struct span value = span_of(part->labels->items[i]), key = span_cut(&value, '=');
		add_label(writer, key, value.ptr, 0);
	}
	if (part)
		weight_add(&part->weight, weight);
	writer->sample_count++;
	end_message(writer, PROFILE_SAMPLE);
}

static void write_cells(struct writer *writer, struct stacks *stacks)
{
	const struct breakdown *breakdown = &stacks->breakdown;
	for (size_t i = first_index(writer);
	     i < breakdown->buckets.cells.count && !ends_part(writer, i); i++) {
		const struct cell *cell = &breakdown->buckets.cells.items[i];
		start_sample(writer, stacks, writer->job->tree.preorder[cell->node], cell->site);
		add_varint(&writer->inner, export_whole(writer->job, cell->weight));
		move_into(&writer->message, SAMPLE_VALUE, &writer->inner);
		add_labels(writer, &breakdown->labels.items[cell->labels]);
		end_sample(writer, cell->weight);
	}
}

static void write_nodes(struct writer *writer, struct stacks *stacks)
{
	const struct export_job *job = writer->job;
	for (size_t i = first_index(writer); i < job->tree.count; i++) {
		node_id leaf = job->tree.preorder[i];
		if (!export_has_self(job, leaf))
			continue;
		if (ends_part(writer, i))
			break;
		start_sample(writer, stacks, leaf, SITE_NONE);
		for (unsigned side = 0; side < job->side_count; side++)
			add_varint(&writer->inner, export_whole(job, export_self(job, leaf, side)));
		move_into(&writer->message, SAMPLE_VALUE, &writer->inner);
		end_sample(writer, export_self(job, leaf, 0));
	}
}

static bool has_whole_cells(const struct profile *profile)
{
	for (size_t i = 0; i < profile->buckets.cells.count; i++)
		if (profile->buckets.cells.items[i].weight.fraction)
			return false;
	return profile->buckets.cells.count && !profile->differential;
}

static void write_samples(struct writer *writer)
{
	const struct profile *profile = writer->job->profile;
	struct stacks stacks;
	breakdown_init(&stacks.breakdown, &writer->job->tree, false);
	stacks.of_node = mem_zalloc(profile->nodes.count, sizeof *stacks.of_node);
	stacks.of_site = mem_zalloc(stacks.breakdown.sites.count, sizeof *stacks.of_site);
	if (writer->job->part)
		writer->job->part->is_last = true;
	(has_whole_cells(profile) ? write_cells : write_nodes)(writer, &stacks);
	free(stacks.of_node);
	free(stacks.of_site);
	breakdown_release(&stacks.breakdown);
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
	write_samples(&writer);
	compress_top(&writer, Z_FINISH);

	deflateEnd(&writer.zlib);
	intmap_release(&writer.mappings);
	intmap_release(&writer.functions);
	intmap_release(&writer.locations);
	free(writer.stack.items);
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
