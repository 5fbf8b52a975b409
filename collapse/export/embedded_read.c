#include "collapse/export/embedded.h"

#include "core/base/base64.h"
#include "core/base/bounds.h"

#include <inttypes.h>
#include <libdeflate.h>

#define CHECKSUM_BYTES 4
#define LONGEST_SPAN_NS ((uint64_t)1 << 62)

/* After the first fault every read gives zero or nothing, so callers check `damaged` only where
 * they would otherwise loop or index. */
struct decoder {
	struct span rest;
	bool damaged;
	struct profile *profile;
	unsigned flags;
	ARRAY(const char *) paths;
	ARRAY(name_id) names;
	ARRAY(node_id) nodes; /* in stored order */
	ARRAY(node_id) stack; /* the last node and its callers */
	ARRAY(label_id) labels;
	ARRAY(site_id) sites;
	struct buckets clock; /* as stored, without cells */
};

static uint64_t fail(struct decoder *decoder)
{
	decoder->damaged = true;
	decoder->rest = SPAN("");
	return 0;
}

static uint64_t get_number(struct decoder *decoder, uint64_t largest)
{
	uint64_t value = 0;
	for (unsigned shift = 0; shift < 64 && decoder->rest.len; shift += 7) {
		unsigned char byte = (unsigned char)decoder->rest.ptr[0];
		decoder->rest = span_drop(decoder->rest, 1);
		if (shift == 63 && byte > 1)
			break;
		value |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return value <= largest ? value : fail(decoder);
	}
	return fail(decoder);
}

static struct span get_text(struct decoder *decoder)
{
	size_t len = get_number(decoder, SIZE_MAX);
	if (len > decoder->rest.len)
		len = fail(decoder);
	struct span text = span_take(decoder->rest, len);
	decoder->rest = span_drop(decoder->rest, len);
	return text;
}

static const char *get_optional_text(struct decoder *decoder)
{
	struct span text = get_text(decoder);
	return text.len ? profile_keep(decoder->profile, text) : NULL;
}

static struct weight get_weight(struct decoder *decoder)
{
	struct weight weight = weight_of(get_number(decoder, UINT64_MAX));
	if (decoder->flags & EMBEDDED_FRACTIONS)
		weight.fraction = get_number(decoder, WEIGHT_ONE - 1);
	return weight;
}

static void get_description(struct decoder *decoder)
{
	struct profile *profile = decoder->profile;
	decoder->flags = get_number(decoder, 2 * EMBEDDED_FRACTIONS - 1);
	profile->rooted_at_threads = decoder->flags & EMBEDDED_ROOTED_AT_THREADS;
	profile->unit = get_number(decoder, UNIT_EVENTS);
	profile->event = get_optional_text(decoder);
	profile->command = get_optional_text(decoder);
	profile->duration_ns = get_number(decoder, UINT64_MAX);
	profile->sample_count = get_number(decoder, UINT64_MAX);
	for (size_t left = get_number(decoder, UINT16_MAX); left && !decoder->damaged; left--) {
		struct span note = get_text(decoder);
		profile_note(profile, "%.*s", SPAN_ARG(note));
	}
}

static const char *get_path(struct decoder *decoder)
{
	size_t number = get_number(decoder, decoder->paths.count + 1);
	if (number > decoder->paths.count) {
		const char *path = profile_keep(decoder->profile, get_text(decoder));
		ARRAY_PUSH(&decoder->paths, path);
	}
	return number ? decoder->paths.items[number - 1] : NULL;
}

static name_id get_name(struct decoder *decoder)
{
	size_t number = get_number(decoder, decoder->names.count);
	if (number < decoder->names.count)
		return decoder->names.items[number];

	name_id name = profile_name(decoder->profile, get_text(decoder));
	struct frame_info info = {.origin = get_number(decoder, ORIGIN_COUNT - 1)};
	info.module = get_path(decoder);
	info.file = get_path(decoder);
	info.line = get_number(decoder, UINT32_MAX);
	profile_set_frame(decoder->profile, name, info);
	ARRAY_PUSH(&decoder->names, name);
	return name;
}

static void enter_node(struct decoder *decoder, node_id node, bool weighted)
{
	ARRAY_PUSH(&decoder->nodes, node);
	ARRAY_PUSH(&decoder->stack, node);
	if (!weighted)
		return;
	profile_add_untimed(decoder->profile, node, get_weight(decoder));
	if (decoder->flags & EMBEDDED_DIFFERENTIAL)
		profile_add_before(decoder->profile, node, get_weight(decoder));
}

static void get_nodes(struct decoder *decoder)
{
	size_t count = get_number(decoder, UINT32_MAX);
	enter_node(decoder, PROFILE_ROOT, true);
	for (size_t i = 1; i < count && !decoder->damaged; i++) {
		uint64_t step = get_number(decoder, 2 * decoder->stack.count - 1);
		decoder->stack.count -= step >> 1;
		if (decoder->stack.count > MAX_STACK_DEPTH)
			fail(decoder);
		node_id parent = decoder->stack.items[decoder->stack.count - 1];
		name_id name = get_name(decoder);
		enter_node(decoder, profile_child(decoder->profile, parent, name), step & 1);
	}
}

static void get_timeline(struct decoder *decoder)
{
	size_t count = get_number(decoder, SIZE_MAX);
	uint64_t first_ns = count ? get_number(decoder, UINT64_MAX) : 0;
	for (size_t i = 0; i < count && !decoder->damaged; i++) {
		struct profile_moment moment = {.thread = get_number(decoder, UINT32_MAX)};
		moment.time_ns = first_ns + get_number(decoder, UINT64_MAX - first_ns);
		moment.node = decoder->nodes.items[get_number(decoder, decoder->nodes.count - 1)];
		moment.weight = get_weight(decoder);
		if (!weight_is_zero(moment.weight) &&
		    weight_is_zero(decoder->profile->nodes.items[moment.node].self))
			fail(decoder);
		if (decoder->profile->keep_timeline)
			ARRAY_PUSH(&decoder->profile->timeline, moment);
	}
}

static uint32_t get_difference(struct decoder *decoder, uint32_t from, uint32_t largest)
{
	uint64_t number = get_number(decoder, 2 * (uint64_t)UINT32_MAX);
	uint64_t value = number & 1 ? from - (number + 1) / 2 : from + number / 2;
	return (uint32_t)(value <= largest ? value : fail(decoder));
}

static void get_clock(struct decoder *decoder)
{
	struct buckets *buckets = &decoder->clock;
	uint64_t width_ns = get_number(decoder, UINT64_MAX);
	if (!buckets_width_is_valid(width_ns))
		width_ns = fail(decoder);
	uint64_t span_ns = get_number(decoder, width_ns ? LONGEST_SPAN_NS : 0);
	uint64_t start_unix_ns = 1000 * get_number(decoder, UINT64_MAX / 1000);
	uint64_t start_ns = get_number(decoder, width_ns ? UINT64_MAX : 0);
	if (start_unix_ns)
		profile_set_time_of_day(decoder->profile, start_ns, start_unix_ns);
	if (!width_ns)
		return;
	buckets_cover(buckets, start_ns);
	buckets_cover(buckets, start_ns + span_ns);
	buckets->width_ns = width_ns;
	buckets_join(&decoder->profile->buckets, buckets, 0);
}

static void get_labels(struct decoder *decoder)
{
	for (size_t left = get_number(decoder, UINT32_MAX); left && !decoder->damaged; left--) {
		struct labels labels = {.pid = get_number(decoder, UINT32_MAX)};
		labels.tid = get_number(decoder, UINT32_MAX);
		labels.cpu = get_number(decoder, UINT32_MAX);
		labels.run = get_number(decoder, MAX_RUNS);
		labels.earlier = get_number(decoder, decoder->profile->differential);
		labels.thread = get_path(decoder);
		labels.process = get_path(decoder);
		labels.cgroup = get_path(decoder);
		ARRAY_PUSH(&decoder->labels, profile_labels(decoder->profile, labels));
	}
}

static void get_sites(struct decoder *decoder)
{
	struct profile *profile = decoder->profile;
	size_t place = 0;
	ARRAY_PUSH(&decoder->sites, SITE_NONE);
	for (size_t left = get_number(decoder, UINT32_MAX - 1); left; left--) {
		uint64_t step = get_number(decoder, 2 * (decoder->nodes.count - place) - 1);
		size_t back = get_number(decoder, decoder->sites.count - 1);
		place += step >> 1;
		node_id node = decoder->nodes.items[place];
		site_id caller = decoder->sites.items[back ? decoder->sites.count - back : 0];
		struct profile_node entry = profile->nodes.items[node];
		if (!place || profile_site_on_stack(profile, caller, entry.parent) != caller)
			fail(decoder);
		if (decoder->damaged)
			return;
		struct frame_info usual = profile_frame(profile, entry.name);
		const char *file = step & 1 ? get_path(decoder) : usual.file;
		uint32_t line = get_difference(decoder, usual.line, UINT32_MAX);
		ARRAY_PUSH(&decoder->sites, profile_site(profile, caller, node, file, line));
	}
}

/* Adds their weight to `sum`. */
static void get_cells(struct decoder *decoder, struct cell cell, uint64_t quantum,
		      struct weight *sum)
{
	const struct buckets *buckets = &decoder->clock;
	uint64_t bucket = 0;
	uint64_t last = buckets->has_clock ? (uint64_t)buckets->last_ns / buckets->width_ns : 0;
	for (size_t left = get_number(decoder, SIZE_MAX); left && !decoder->damaged; left--) {
		bucket += get_number(decoder, last - bucket);
		uint64_t number = get_number(decoder, 2 * (uint64_t)UINT32_MAX + 1);
		cell.time_ns =
			buckets->has_clock ? (int64_t)(bucket * buckets->width_ns) : CELL_UNTIMED;
		cell.count = number >> 1;
		cell.weight = number & 1 ? get_weight(decoder) : weight_of(cell.count * quantum);
		if (weight_is_zero(cell.weight) || !weight_add(sum, cell.weight))
			fail(decoder);
		if (decoder->profile->keep_breakdown)
			buckets_add_from(&decoder->profile->buckets, buckets, 0, cell);
	}
}

static void get_stacks(struct decoder *decoder, uint64_t quantum)
{
	struct profile *profile = decoder->profile;
	size_t count = get_number(decoder, decoder->labels.count ? SIZE_MAX : 0), place = 0;
	struct weight *sums = mem_zalloc(profile->nodes.count, sizeof *sums), earlier = {0};
	uint32_t site = 0;
	for (size_t i = 0; i < count && !decoder->damaged; i++) {
		place += get_number(decoder, decoder->nodes.count - 1 - place);
		if (decoder->sites.count > 1)
			site = get_difference(decoder, site, decoder->sites.count - 1);
		size_t labels = get_number(decoder, decoder->labels.count - 1);
		struct cell cell = {.node = decoder->nodes.items[place],
				    .site = decoder->sites.items[site],
				    .labels = decoder->labels.items[labels]};
		if (profile_site_on_stack(profile, cell.site, cell.node) != cell.site)
			fail(decoder);
		bool is_earlier = profile->labels.items[cell.labels].earlier;
		get_cells(decoder, cell, quantum, is_earlier ? &earlier : &sums[cell.node]);
	}
	/* Only the labels tell the sides of a comparison apart. */
	bool can_check = count && (profile->keep_breakdown || !profile->differential);
	for (node_id node = 0; can_check && node < profile->nodes.count; node++)
		if (weight_compare(sums[node], profile->nodes.items[node].self) != 0)
			fail(decoder);
	free(sums);
}

static double get_real(struct decoder *decoder)
{
	uint64_t bits = get_number(decoder, UINT64_MAX);
	double value;
	memcpy(&value, &bits, sizeof value);
	return value == 0 || (value > 0x1p-200 && value < 0x1p200) ? value : (double)fail(decoder);
}

static void get_comparison(struct decoder *decoder)
{
	struct comparison *comparison = &decoder->profile->comparison;
	comparison->drift = get_real(decoder);
	if (comparison->drift == 0)
		return;
	comparison->scale = get_real(decoder);
	comparison->normalized = get_number(decoder, 1);
	comparison->measures_differ = get_number(decoder, 1);
	for (enum side side = SIDE_BEFORE; side <= SIDE_AFTER; side++) {
		struct comparison_side *facts = &comparison->sides[side];
		facts->unit = get_number(decoder, UNIT_EVENTS);
		facts->event = get_optional_text(decoder);
		facts->quantum = get_real(decoder);
		facts->run_count = get_number(decoder, MAX_RUNS);
		if (!facts->run_count || comparison->scale == 0)
			fail(decoder);
		if (!get_number(decoder, 1))
			continue;
		double *paces = mem_alloc(facts->run_count, sizeof *paces);
		for (uint32_t run = 0; run < facts->run_count; run++)
			paces[run] = get_real(decoder);
		profile_set_paces(decoder->profile, side, paces);
		free(paces);
	}
}

static void get_breakdown(struct decoder *decoder)
{
	get_clock(decoder);
	uint64_t quantum = get_number(decoder, UINT64_MAX);
	decoder->profile->run_count = get_number(decoder, MAX_RUNS);
	get_labels(decoder);
	get_sites(decoder);
	get_stacks(decoder, quantum);
	for (size_t path; (path = get_number(decoder, decoder->paths.count));)
		profile_set_build_id(decoder->profile, decoder->paths.items[path - 1],
				     get_optional_text(decoder));
	if (decoder->profile->differential)
		get_comparison(decoder);
}

/* Removes the checksum from the end of the bytes. */
static bool checksum_agrees(struct span *bytes)
{
	if (bytes->len < CHECKSUM_BYTES)
		return false;
	bytes->len -= CHECKSUM_BYTES;
	uint32_t stored = 0;
	for (unsigned i = 0; i < CHECKSUM_BYTES; i++)
		stored |= (uint32_t)(unsigned char)bytes->ptr[bytes->len + i] << 8 * i;
	return stored == libdeflate_crc32(0, bytes->ptr, bytes->len);
}

static bool decode(struct decoder *decoder, struct error *err)
{
	if (!checksum_agrees(&decoder->rest))
		return error_set(err, "the profile inside it was cut short or edited");
	uint64_t version = get_number(decoder, UINT64_MAX);
	if (!version || version > EMBEDDED_VERSION)
		return error_set(err,
				 "the profile inside it has format version %" PRIu64
				 ", and this flamekit reads versions up to %u; use a newer one",
				 version, EMBEDDED_VERSION);
	get_description(decoder);
	get_nodes(decoder);
	get_timeline(decoder);
	if (version >= 2)
		get_breakdown(decoder);
	if (decoder->damaged || decoder->rest.len)
		return error_set(err, "the profile inside it is damaged");
	return true;
}

bool embedded_read(struct span text, struct profile *profile, struct error *err)
{
	struct buffer bytes = {0};
	struct decoder decoder = {.profile = profile};
	bool ok = base64_decode(&bytes, text) ||
		  error_set(err, "the profile inside it is damaged: it is not base64");
	decoder.rest = buffer_span(&bytes);
	ok = ok && decode(&decoder, err);
	free(decoder.paths.items);
	free(decoder.names.items);
	free(decoder.nodes.items);
	free(decoder.stack.items);
	free(decoder.labels.items);
	free(decoder.sites.items);
	buffer_release(&bytes);
	return ok;
}
