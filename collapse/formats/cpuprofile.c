/* V8's profiles, in JSON: a .cpuprofile or .heapprofile of node, Deno or Chrome, and the trace that
 * the Performance panel of DevTools saves, which holds a profile in chunks for each thread. */
#include "collapse/formats/format.h"
#include "collapse/text/json_input.h"
#include "core/base/intmap.h"

#include <inttypes.h>

/* A node of V8's call tree. */
struct call {
	json_t *json;
	uint32_t parent; /* an index, or INTMAP_NONE */
	node_id node;	 /* NODE_NONE until it is needed */
};

/* One thread's profile. */
struct v8_profile {
	ARRAY(struct call) calls;
	struct intmap by_id;
	label_id labels;
	uint64_t time_us;
};

struct v8_reader {
	struct reader *reader;
	struct error *err;
	ARRAY(uint32_t) path;
	struct buffer name;
};

static struct span string_at(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);
	return json_is_string(value)
		       ? (struct span){json_string_value(value), json_string_length(value)}
		       : SPAN("");
}

/* Anything that is no number, or too large to be exact, is 0. */
static int64_t integer(const json_t *value)
{
	double number = json_number_value(value);
	return number > -0x1p53 && number < 0x1p53 ? (int64_t)number : 0;
}

static name_id name_call(struct v8_reader *v8, const json_t *call)
{
	struct profile *profile = v8->reader->profile;
	const json_t *frame = json_object_get(call, "callFrame");
	/* Before 2016 the fields were the node's own, and lines counted from 1. */
	int64_t line =
		integer(json_object_get(frame ? frame : call, "lineNumber")) + (frame != NULL);
	frame = frame ? frame : call;
	struct span function = string_at(frame, "functionName"), url = string_at(frame, "url");
	if (!function.len) {
		v8->name.len = 0;
		buffer_add_string(&v8->name, "(anonymous)");
		struct span file = span_base_name(span_take(url, span_find_char(url, '?')));
		if (file.len)
			buffer_printf(&v8->name, " %.*s:%" PRId64, SPAN_ARG(span_take(file, 200)),
				      line);
		function = buffer_span(&v8->name);
	}
	name_id name = reader_label(v8->reader, function);
	span_eat(&url, "file://");
	if (url.len)
		profile_offer_frame(profile, name,
				    (struct frame_info){.file = profile_keep(profile, url),
							.line = line > 0 ? (uint32_t)line : 0});
	return name;
}

static bool is_root(const struct call *call)
{
	const json_t *frame = json_object_get(call->json, "callFrame");
	return call->parent == INTMAP_NONE &&
	       span_is(string_at(frame ? frame : call->json, "functionName"), "(root)");
}

static bool resolve(struct v8_reader *v8, struct v8_profile *tree, uint32_t index, node_id *node)
{
	struct profile *profile = v8->reader->profile;
	struct call *calls = tree->calls.items;
	v8->path.count = 0;
	for (; index != INTMAP_NONE && calls[index].node == NODE_NONE;
	     index = calls[index].parent) {
		if (v8->path.count == tree->calls.count)
			return reader_fail(v8->reader, v8->err, 0, "a node is its own ancestor");
		ARRAY_PUSH(&v8->path, index);
	}
	*node = index == INTMAP_NONE ? PROFILE_ROOT : calls[index].node;
	while (v8->path.count) {
		struct call *call = &calls[v8->path.items[--v8->path.count]];
		if (!is_root(call))
			*node = profile_child(profile, *node, name_call(v8, call->json));
		call->node = *node;
	}
	if (*node == PROFILE_ROOT)
		*node = profile_child(profile, *node, profile_name(profile, SPAN(FRAME_UNKNOWN)));
	return true;
}

static void add_call(struct v8_profile *tree, json_t *json, uint32_t parent)
{
	uint64_t id = (uint64_t)integer(json_object_get(json, "id"));
	intmap_put(&tree->by_id, id, (uint32_t)tree->calls.count);
	ARRAY_PUSH(&tree->calls, (struct call){json, parent, NODE_NONE});
}

static uint32_t find_call(const struct v8_profile *tree, const json_t *id)
{
	bool known = json_is_number(id) && tree->calls.count;
	return known ? intmap_get(&tree->by_id, (uint64_t)integer(id)) : INTMAP_NONE;
}

/* A node names its parent or its children, or holds its children. */
static void add_calls(struct v8_profile *tree, const json_t *source)
{
	size_t first = tree->calls.count, i;
	json_t *item, *head = json_object_get(source, "head");
	if (head)
		add_call(tree, head, INTMAP_NONE);
	json_array_foreach(json_object_get(source, "nodes"), i, item)
		add_call(tree, item, INTMAP_NONE);
	for (uint32_t at = (uint32_t)first; at < tree->calls.count; at++) {
		const json_t *json = tree->calls.items[at].json;
		uint32_t other = find_call(tree, json_object_get(json, "parent"));
		if (other != INTMAP_NONE)
			tree->calls.items[at].parent = other;
		json_array_foreach(json_object_get(json, "children"), i, item)
		{
			if (json_is_object(item))
				add_call(tree, item, at);
			else if ((other = find_call(tree, item)) != INTMAP_NONE)
				tree->calls.items[other].parent = at;
		}
	}
}

static bool add_samples(struct v8_reader *v8, struct v8_profile *tree, const json_t *samples,
			const json_t *deltas_us)
{
	size_t i;
	json_t *id;
	json_array_foreach(samples, i, id)
	{
		uint32_t index = find_call(tree, id);
		if (index == INTMAP_NONE)
			return reader_fail(v8->reader, v8->err, 0,
					   "a sample is in node %" PRId64
					   ", which the profile lacks",
					   integer(id));
		/* A delta may be negative; the timeline must not go back. */
		int64_t delta_us = integer(json_array_get(deltas_us, i));
		tree->time_us += delta_us > 0 ? (uint64_t)delta_us : 0;
		/* A time of 0 would stand for none. */
		struct profile_sample sample = {
			.time_ns = tree->time_us * 1000 + (deltas_us != NULL),
			.weight = weight_of(1),
			.count = 1,
			.labels = tree->labels,
		};
		if (!resolve(v8, tree, index, &sample.node))
			return false;
		profile_add_sample(v8->reader->profile, sample);
	}
	return true;
}

static bool add_node_weights(struct v8_reader *v8, struct v8_profile *tree, const char *key)
{
	for (uint32_t i = 0; i < tree->calls.count; i++) {
		int64_t weight = integer(json_object_get(tree->calls.items[i].json, key));
		node_id node;
		if (weight <= 0)
			continue;
		if (!resolve(v8, tree, i, &node))
			return false;
		profile_add_untimed(v8->reader->profile, node, weight_of((uint64_t)weight));
	}
	return true;
}

static void release_tree(struct v8_profile *tree)
{
	free(tree->calls.items);
	intmap_release(&tree->by_id);
}

static bool add_profile(struct v8_reader *v8, const json_t *source)
{
	struct v8_profile tree = {0};
	const json_t *samples = json_object_get(source, "samples");
	bool ok;
	add_calls(&tree, source);
	if (json_object_get(json_object_get(source, "head"), "selfSize")) {
		v8->reader->profile->unit = UNIT_BYTES;
		ok = add_node_weights(v8, &tree, "selfSize");
	} else if (json_array_size(samples)) {
		ok = add_samples(v8, &tree, samples, json_object_get(source, "timeDeltas"));
	} else {
		ok = add_node_weights(v8, &tree, "hitCount");
	}
	release_tree(&tree);
	return ok;
}

/* The event that starts a profile comes from its thread, and its chunks from another. */
static struct v8_profile start_tree(struct v8_reader *v8, const json_t *event, const json_t *start,
				    uint32_t index)
{
	int64_t tid = start ? integer(json_object_get(event, "tid")) : 0;
	int64_t start_us = integer(json_object_get(start, "startTime"));
	struct labels labels = {.pid = (uint32_t)integer(json_object_get(event, "pid")),
				.tid = tid > 0 ? (uint32_t)tid : index + 1};
	return (struct v8_profile){.labels = profile_labels(v8->reader->profile, labels),
				   .time_us = start_us > 0 ? (uint64_t)start_us : 0};
}

/* The chunks of one profile share a process and an id. */
static bool add_trace(struct v8_reader *v8, const json_t *events)
{
	ARRAY(struct v8_profile) trees = {0};
	struct names *keys = names_new();
	bool ok = true;
	for (size_t i = 0; ok && i < json_array_size(events); i++) {
		const json_t *event = json_array_get(events, i);
		const json_t *data = json_object_get(json_object_get(event, "args"), "data");
		const json_t *chunk = json_object_get(data, "cpuProfile");
		bool starts = !chunk && span_is(string_at(event, "name"), "Profile");
		if (!chunk && !starts)
			continue;
		if (chunk && !span_is(string_at(event, "name"), "ProfileChunk")) {
			ok = add_profile(v8, chunk);
			continue;
		}
		v8->name.len = 0;
		buffer_printf(&v8->name, "%" PRId64 " %.*s", integer(json_object_get(event, "pid")),
			      SPAN_ARG(string_at(event, "id")));
		name_id key = names_intern(keys, buffer_span(&v8->name));
		if (key == trees.count)
			ARRAY_PUSH(&trees, start_tree(v8, event, starts ? data : NULL, key));
		struct v8_profile *tree = ARRAY_RESERVE(&trees, key + 1) + key;
		add_calls(tree, chunk);
		ok = add_samples(v8, tree, json_object_get(chunk, "samples"),
				 json_object_get(data, "timeDeltas"));
	}
	for (size_t i = 0; i < trees.count; i++)
		release_tree(&trees.items[i]);
	free(trees.items);
	names_free(keys);
	return ok;
}

static bool read_cpuprofile(struct reader *reader, struct error *err)
{
	json_t *document = json_input_read(reader, err);
	if (!document)
		return false;
	struct v8_reader v8 = {reader, err};
	const json_t *events =
		json_is_array(document) ? document : json_object_get(document, "traceEvents");
	/* The inspector's Profiler.stop gives {"profile": ...}. */
	const json_t *wrapped = json_object_get(document, "profile");
	bool ok = events ? add_trace(&v8, events) : add_profile(&v8, wrapped ? wrapped : document);
	json_decref(document);
	free(v8.path.items);
	buffer_release(&v8.name);
	return ok;
}

static enum format_match detect(struct span head)
{
	if (json_input_start(head) == SPAN_NONE)
		return MATCH_NO;
	return span_contains(head, "\"functionName\"") || span_contains(head, "\"traceEvents\"") ||
			       span_contains(head, "\"ph\"") ||
			       span_contains(head, "\"timeDeltas\"")
		       ? MATCH_SURE
	       : span_starts(head, "{") ? MATCH_WEAK
					: MATCH_NO;
}

const struct format format_cpuprofile = {
	.name = "cpuprofile",
	.summary = "a .cpuprofile or a trace from node or Chrome DevTools",
	.example = "node --cpu-prof app.js && stackcollapse-cpuprofile CPU.*.cpuprofile",
	.detect = detect,
	.read = read_cpuprofile,
	.empty_hint =
		"Expected JSON with the samples of V8's profiler. Did the program end too soon?",
};
