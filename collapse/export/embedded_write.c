#include "collapse/export/embedded.h"

#include "core/base/base64.h"
#include "core/profile/breakdown.h"
#include "core/profile/timeline.h"

#include <libdeflate.h>

/* A multiple of three, so that only the last piece is padded. */
#define PIECE_BYTES (3u << 14)
#define MAX_NUMBER_BYTES 10
#define PREFETCH_DISTANCE 16

struct writer {
	const struct tree *tree;
	const struct profile *profile;
	struct output *output;
	struct buffer pending;
	uint32_t checksum;
	unsigned flags;
	struct names *paths;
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
		fractions |= profile->nodes.items[node].self.fraction != 0;
	for (node_id node = 0; profile->differential && node < profile->nodes.count; node++)
		fractions |= profile_before(profile, node).fraction != 0;
	for (size_t i = 0; i < profile->timeline.count; i++)
		fractions |= profile->timeline.items[i].weight.fraction != 0;
	for (size_t i = 0; i < profile->buckets.cells.count; i++)
		fractions |= profile->buckets.cells.items[i].weight.fraction != 0;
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
static void put_path(struct writer *writer, const char *path)
{
	if (!path) {
		put_number(writer, 0);
		return;
	}
	size_t known = names_count(writer->paths);
	name_id id = names_intern(writer->paths, span_of(path));
	put_number(writer, id + 1);
	if (id == known)
		put_text(writer, span_of(path));
}

static void put_name(struct writer *writer, name_id name)
{
	struct frame_info info = profile_frame(writer->profile, name);
	put_text(writer, names_text(writer->profile->names, name));
	put_number(writer, info.origin);
	put_path(writer, info.module);
	put_path(writer, info.file);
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

	put_number(writer, tree->count);
	put_node_weights(writer, PROFILE_ROOT);
	uint32_t depth = 0;
	for (size_t i = 1; i < tree->count; i++) {
		node_id id = tree->preorder[i];
		const struct profile_node *node = &profile->nodes.items[id];
		if (i + PREFETCH_DISTANCE < tree->count)
			__builtin_prefetch(
				&profile->nodes.items[tree->preorder[i + PREFETCH_DISTANCE]]);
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
			put_name(writer, node->name);
		if (weighted)
			put_node_weights(writer, id);
		write_full_pieces(writer);
	}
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

static void put_difference(struct writer *writer, uint32_t value, uint32_t from)
{
	put_number(writer,
		   value >= from ? 2 * (uint64_t)(value - from) : 2 * (uint64_t)(from - value) - 1);
}

static void put_clock(struct writer *writer, const struct buckets *buckets)
{
	int64_t start = buckets_start(buckets);
	uint64_t start_unix_ns = profile_start_unix_ns(writer->profile);
	if (start_unix_ns && buckets->has_clock)
		start_unix_ns -= (uint64_t)(buckets_start(&writer->profile->buckets) - start);
	put_number(writer, buckets->width_ns);
	put_number(writer, (uint64_t)(buckets->last_ns - start));
	put_number(writer, start_unix_ns / 1000);
	put_number(writer, buckets->origin_ns + (uint64_t)start);
}

/* The weight that most samples have, if there is one. */
static uint64_t find_quantum(const struct buckets *buckets)
{
	uint64_t quantum = 0, votes = 0;
	for (size_t i = 0; i < buckets->cells.count; i++) {
		const struct cell *cell = &buckets->cells.items[i];
		if (!cell->count)
			continue;
		uint64_t each = cell->weight.whole / cell->count;
		if (!votes)
			quantum = each;
		votes = each == quantum ? votes + 1 : votes - 1;
	}
	return quantum;
}

static void put_labels(struct writer *writer, const struct breakdown *breakdown)
{
	put_number(writer, breakdown->labels.count);
	for (size_t i = 0; i < breakdown->labels.count; i++) {
		const struct labels *labels = &breakdown->labels.items[i];
		put_number(writer, labels->pid);
		put_number(writer, labels->tid);
		put_number(writer, labels->cpu);
		put_number(writer, labels->run);
		put_number(writer, labels->earlier);
		put_path(writer, labels->thread);
		put_path(writer, labels->process);
		put_path(writer, labels->cgroup);
	}
}

static void put_sites(struct writer *writer, const struct breakdown *breakdown)
{
	const struct profile *profile = writer->profile;
	put_number(writer, breakdown->sites.count - 1);
	for (site_id id = 1; id < breakdown->sites.count; id++) {
		const struct profile_site *site = &breakdown->sites.items[id];
		node_id node = writer->tree->preorder[site->node];
		struct frame_info usual = profile_frame(profile, profile->nodes.items[node].name);
		bool other_file = string_compare(site->file, usual.file) != 0;
		put_number(writer, (uint64_t)(site->node - site[-1].node) << 1 | other_file);
		put_number(writer, site->caller == SITE_NONE ? 0 : id - site->caller);
		if (other_file)
			put_path(writer, site->file);
		put_difference(writer, site->line, usual.line);
		write_full_pieces(writer);
	}
}

static bool is_same_stack(const struct cell *a, const struct cell *b)
{
	return a->node == b->node && a->site == b->site && a->labels == b->labels;
}

static void put_cells(struct writer *writer, const struct cell *cells, size_t count,
		      uint64_t quantum)
{
	put_number(writer, count);
	for (size_t i = 0; i < count; i++) {
		uint64_t usual;
		bool unusual = __builtin_mul_overflow(cells[i].count, quantum, &usual) ||
			       weight_compare(cells[i].weight, weight_of(usual)) != 0;
		put_number(writer, (uint64_t)(cells[i].time_ns - (i ? cells[i - 1].time_ns : 0)));
		put_number(writer, (uint64_t)cells[i].count << 1 | unusual);
		if (unusual)
			put_weight(writer, cells[i].weight);
	}
}

static void put_stacks(struct writer *writer, const struct breakdown *breakdown, uint64_t quantum)
{
	const struct cell *cells = breakdown->buckets.cells.items;
	size_t count = breakdown->buckets.cells.count, stack_count = 0;
	for (size_t i = 0; i < count; i++)
		stack_count += !i || !is_same_stack(&cells[i - 1], &cells[i]);
	put_number(writer, stack_count);
	struct cell last = {0};
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && is_same_stack(&cells[first], &cells[end]))
			end++;
		put_number(writer, cells[first].node - last.node);
		if (breakdown->sites.count > 1)
			put_difference(writer, cells[first].site, last.site);
		put_number(writer, cells[first].labels);
		put_cells(writer, cells + first, end - first, quantum);
		last = cells[first];
		write_full_pieces(writer);
	}
}

static void put_breakdown(struct writer *writer)
{
	struct breakdown breakdown;
	breakdown_init(&breakdown, writer->tree, true);
	uint64_t quantum = find_quantum(&breakdown.buckets);
	put_clock(writer, &breakdown.buckets);
	put_number(writer, quantum);
	put_number(writer, writer->profile->run_count);
	put_labels(writer, &breakdown);
	put_sites(writer, &breakdown);
	put_stacks(writer, &breakdown, quantum);
	breakdown_release(&breakdown);
}

/* Of the paths that have been written, in their order. */
static void put_build_ids(struct writer *writer)
{
	for (name_id id = 0; writer->profile->build_ids.count && id < names_count(writer->paths);
	     id++) {
		const char *hex =
			profile_build_id(writer->profile, names_text(writer->paths, id).ptr);
		if (hex) {
			put_number(writer, id + 1);
			put_text(writer, span_of(hex));
		}
	}
	put_number(writer, 0);
}

static void put_real(struct writer *writer, double value)
{
	uint64_t bits;
	memcpy(&bits, &value, sizeof bits);
	put_number(writer, bits);
}

static void put_comparison(struct writer *writer)
{
	const struct comparison *comparison = &writer->profile->comparison;
	put_real(writer, comparison->drift);
	if (comparison->drift == 0)
		return;
	put_real(writer, comparison->scale);
	put_number(writer, comparison->normalized);
	put_number(writer, comparison->measures_differ);
	for (enum side side = SIDE_BEFORE; side <= SIDE_AFTER; side++) {
		const struct comparison_side *facts = &comparison->sides[side];
		put_number(writer, facts->unit);
		put_text(writer, span_of(facts->event));
		put_real(writer, facts->quantum);
		put_number(writer, facts->run_count);
		put_number(writer, facts->paces != NULL);
		for (uint32_t run = 0; facts->paces && run < facts->run_count; run++)
			put_real(writer, facts->paces[run]);
	}
}

void embedded_write(const struct tree *tree, struct output *output, struct embedded_names *names)
{
	struct writer writer = {
		.tree = tree,
		.profile = tree->profile,
		.output = output,
		.flags = flags_of(tree->profile),
		.paths = names_new(),
	};
	put_description(&writer);
	put_nodes(&writer, names);
	put_timeline(&writer);
	put_breakdown(&writer);
	put_build_ids(&writer);
	if (tree->profile->differential)
		put_comparison(&writer);
	write_full_pieces(&writer);
	names_free(writer.paths);

	add_to_checksum(&writer, buffer_span(&writer.pending));
	for (unsigned shift = 0; shift < 32; shift += 8)
		buffer_add_char(&writer.pending, (char)(writer.checksum >> shift));
	write_piece(&writer, buffer_span(&writer.pending));
	buffer_release(&writer.pending);
}
