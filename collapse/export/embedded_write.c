#include "collapse/export/embedded.h"

#include "core/base/base64.h"
#include "core/profile/timeline.h"

#include <libdeflate.h>

/* A multiple of three, so that only the last piece is padded. */
#define PIECE_BYTES (3u << 14)
#define MAX_NUMBER_BYTES 10

struct writer {
	const struct tree *tree;
	const struct profile *profile;
	struct output *output;
	struct buffer pending;
	uint32_t checksum;
	unsigned flags;
};

static void write_piece(struct writer *writer, struct span bytes)
{
	struct buffer *out = output_buffer(writer->output);
	buffer_add_string(out, "<" EMBEDDED_ELEMENT ">");
	base64_encode(out, bytes);
	buffer_add_string(out, "</" EMBEDDED_ELEMENT ">\n");
	output_drain(writer->output);
}

static void add_to_checksum(struct writer *writer, struct span bytes)
{
	writer->checksum = libdeflate_crc32(writer->checksum, bytes.ptr, bytes.len);
}

static void write_full_pieces(struct writer *writer)
{
	if (writer->pending.len < PIECE_BYTES)
		return;
	struct span rest = buffer_span(&writer->pending);
	for (; rest.len >= PIECE_BYTES; rest = span_drop(rest, PIECE_BYTES)) {
		add_to_checksum(writer, span_take(rest, PIECE_BYTES));
		write_piece(writer, span_take(rest, PIECE_BYTES));
	}
	memmove(writer->pending.data, rest.ptr, rest.len);
	writer->pending.len = rest.len;
}

static inline void put_number(struct writer *writer, uint64_t value)
{
	char *to = buffer_reserve(&writer->pending, MAX_NUMBER_BYTES);
	size_t len = 0;
	for (; value >= 0x80; value >>= 7)
		to[len++] = (char)(value | 0x80);
	to[len++] = (char)value;
	writer->pending.len += len;
}

static void put_text(struct writer *writer, struct span text)
{
	put_number(writer, text.len);
	buffer_add(&writer->pending, text);
	write_full_pieces(writer);
}

static void put_weight(struct writer *writer, struct weight weight)
{
	put_number(writer, weight.whole);
	if (writer->flags & EMBEDDED_FRACTIONS)
		put_number(writer, weight.fraction);
}

static struct weight weight_before(const struct profile *profile, node_id node)
{
	return profile->differential ? profile_before(profile, node) : weight_of(0);
}

static unsigned flags_of(const struct profile *profile)
{
	bool fractions = false;
	for (node_id node = 0; node < profile->nodes.count; node++)
		fractions |= profile->nodes.items[node].self.fraction ||
			     weight_before(profile, node).fraction;
	for (size_t i = 0; i < profile->timeline.count; i++)
		fractions |= profile->timeline.items[i].weight.fraction != 0;
	return (profile->differential ? EMBEDDED_DIFFERENTIAL : 0) |
	       (profile->rooted_at_threads ? EMBEDDED_ROOTED_AT_THREADS : 0) |
	       (fractions ? EMBEDDED_FRACTIONS : 0);
}

static void put_description(struct writer *writer)
{
	const struct profile *profile = writer->profile;
	put_number(writer, EMBEDDED_VERSION);
	put_number(writer, writer->flags);
	put_number(writer, profile->unit);
	put_text(writer, span_of(profile->event));
	put_text(writer, span_of(profile->command));
	put_number(writer, profile->duration_ns);
	put_number(writer, profile->sample_count);
	put_number(writer, profile->notes.count);
	for (size_t i = 0; i < profile->notes.count; i++)
		put_text(writer, span_of(profile->notes.items[i]));
}

/* 0 for none; otherwise its number from 1, followed by its text on first use. */
static void put_path(struct writer *writer, struct names *paths, const char *path)
{
	if (!path) {
		put_number(writer, 0);
		return;
	}
	size_t known = names_count(paths);
	name_id id = names_intern(paths, span_of(path));
	put_number(writer, id + 1);
	if (id == known)
		put_text(writer, span_of(path));
}

static void put_name(struct writer *writer, struct names *paths, name_id name)
{
	struct frame_info info = profile_frame(writer->profile, name);
	put_text(writer, names_text(writer->profile->names, name));
	put_number(writer, info.origin);
	put_path(writer, paths, info.module);
	put_path(writer, paths, info.file);
	put_number(writer, info.line);
}

static void put_node_weights(struct writer *writer, node_id node)
{
	put_weight(writer, writer->profile->nodes.items[node].self);
	if (writer->profile->differential)
		put_weight(writer, profile_before(writer->profile, node));
}

static void put_nodes(struct writer *writer, struct embedded_names *names)
{
	const struct tree *tree = writer->tree;
	const struct profile *profile = writer->profile;
	uint32_t *numbers = mem_zalloc(names_count(profile->names), sizeof *numbers); /* from 1 */
	struct names *paths = names_new();

	put_number(writer, tree->count);
	put_node_weights(writer, PROFILE_ROOT);
	uint32_t depth = 0;
	for (size_t i = 1; i < tree->count; i++) {
		node_id id = tree->preorder[i];
		const struct profile_node *node = &profile->nodes.items[id];
		bool weighted =
			!weight_is_zero(node->self) || !weight_is_zero(weight_before(profile, id));
		uint64_t climb = depth + 1 - tree->depth[id];
		depth = tree->depth[id];
		put_number(writer, climb << 1 | weighted);

		bool first_use = !numbers[node->name];
		if (first_use) {
			ARRAY_PUSH(names, node->name);
			numbers[node->name] = (uint32_t)names->count;
		}
		put_number(writer, numbers[node->name] - 1);
		if (first_use)
			put_name(writer, paths, node->name);
		if (weighted)
			put_node_weights(writer, id);
		write_full_pieces(writer);
	}
	names_free(paths);
	free(numbers);
}

static void put_timeline(struct writer *writer)
{
	const struct tree *tree = writer->tree;
	struct timeline timeline;
	timeline_init(&timeline, writer->profile);
	put_number(writer, timeline.count);
	if (timeline.count) {
		uint32_t *positions = mem_zalloc(writer->profile->nodes.count, sizeof *positions);
		for (size_t i = 0; i < tree->count; i++)
			positions[tree->preorder[i]] = (uint32_t)i;
		put_number(writer, timeline.first_ns);
		for (size_t i = 0; i < timeline.count; i++) {
			const struct profile_moment *moment = &timeline.moments[i];
			put_number(writer, moment->thread);
			put_number(writer, moment->time_ns - timeline.first_ns);
			put_number(writer, positions[moment->node]);
			put_weight(writer, moment->weight);
			write_full_pieces(writer);
		}
		free(positions);
	}
	timeline_release(&timeline);
}

void embedded_write(const struct tree *tree, struct output *output, struct embedded_names *names)
{
	struct writer writer = {
		.tree = tree,
		.profile = tree->profile,
		.output = output,
		.flags = flags_of(tree->profile),
	};
	put_description(&writer);
	put_nodes(&writer, names);
	put_timeline(&writer);

	add_to_checksum(&writer, buffer_span(&writer.pending));
	for (unsigned shift = 0; shift < 32; shift += 8)
		buffer_add_char(&writer.pending, (char)(writer.checksum >> shift));
	write_piece(&writer, buffer_span(&writer.pending));
	buffer_release(&writer.pending);
}
