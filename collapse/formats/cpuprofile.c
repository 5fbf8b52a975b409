/* V8's profiles, in JSON: a .cpuprofile or .heapprofile of node, Deno or Chrome, and the trace that
 * the Performance panel of DevTools saves, which holds a profile in chunks for each thread. */
#include "collapse/formats/format.h"
#include "collapse/text/json_input.h"
#include "core/base/intmap.h"

#include <inttypes.h>

/* A node of V8's call tree. */
struct call {
	struct json json;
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

/* A part of a profile in a trace. */
struct v8_chunk {
	uint32_t tree, first_call, end_call;
	struct json data;
};

struct v8_reader {
	struct reader *reader;
	struct error *err;
	ARRAY(uint32_t) path;
	struct buffer name;
	uint64_t sample_count, stray_count;
};

static struct span string_at(struct json object, const char *key)
{
	return json_text(json_member(object, key));
}

static int64_t integer_at(struct json object, const char *key)
{
	return json_int(json_member(object, key), 0);
}

/* Before 2016 the fields were the node's own, and lines counted from 1. */
static struct json frame_of(struct json call)
{
	struct json frame = json_member(call, "callFrame");
	return frame.token ? frame : call;
}

static name_id name_call(struct v8_reader *v8, struct json call)
{
	struct profile *profile = v8->reader->profile;
	struct json frame = frame_of(call);
	int64_t line = integer_at(frame, "lineNumber") + (frame.token != call.token);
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
	return call->parent == INTMAP_NONE &&
	       span_is(string_at(frame_of(call->json), "functionName"), "(root)");
}

static node_id marked_root(struct profile *profile, struct span mark)
{
	return profile_child(profile, PROFILE_ROOT, profile_name(profile, mark));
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
		if (call->parent == INTMAP_NONE &&
		    json_digits(json_member(call->json, "parent")).len && !is_root(call))
			*node = marked_root(profile, SPAN(FRAME_TRUNCATED));
		if (!is_root(call))
			*node = profile_child(profile, *node, name_call(v8, call->json));
		call->node = *node;
	}
	if (*node == PROFILE_ROOT)
		*node = marked_root(profile, SPAN(FRAME_UNKNOWN));
	return true;
}

/* A later node takes an id over. */
static void index_call(struct v8_profile *tree, uint32_t index)
{
	intmap_put(&tree->by_id, (uint64_t)integer_at(tree->calls.items[index].json, "id"), index);
}

static void add_call(struct v8_profile *tree, struct json json, uint32_t parent)
{
	if (!json_member(json, "id").token && !json_member(frame_of(json), "functionName").token)
		return;
	ARRAY_PUSH(&tree->calls, (struct call){json, parent, NODE_NONE});
	index_call(tree, (uint32_t)tree->calls.count - 1);
}

static uint32_t find_call(const struct v8_profile *tree, struct json id)
{
	bool known = json_digits(id).len && tree->calls.count;
	return known ? intmap_get(&tree->by_id, (uint64_t)json_int(id, 0)) : INTMAP_NONE;
}

static void find_parent(struct v8_profile *tree, uint32_t index)
{
	struct call *call = &tree->calls.items[index];
	if (call->parent == INTMAP_NONE)
		call->parent = find_call(tree, json_member(call->json, "parent"));
}

/* A node names its parent or its children, or holds its children. */
static void add_calls(struct v8_profile *tree, struct json source)
{
	size_t first = tree->calls.count;
	add_call(tree, json_member(source, "head"), INTMAP_NONE);
	struct json_items items = json_items(json_member(source, "nodes"));
	for (struct json item; json_next(&items, &item);)
		add_call(tree, item, INTMAP_NONE);
	for (uint32_t at = (uint32_t)first; at < tree->calls.count; at++) {
		find_parent(tree, at);
		items = json_items(json_member(tree->calls.items[at].json, "children"));
		for (struct json item; json_next(&items, &item);) {
			uint32_t child = find_call(tree, item);
			if (child != INTMAP_NONE)
				tree->calls.items[child].parent = at;
			else
				add_call(tree, item, at);
		}
	}
}

/* Chrome's traces lack a node now and then. */
static bool add_samples(struct v8_reader *v8, struct v8_profile *tree, struct json samples,
			struct json deltas_us)
{
	struct profile *profile = v8->reader->profile;
	struct json_items ids = json_items(samples), deltas = json_items(deltas_us);
	for (struct json id, delta; json_next(&ids, &id);) {
		/* A delta may be negative; the timeline must not go back. */
		if (json_next(&deltas, &delta) && json_int(delta, 0) > 0)
			tree->time_us += (uint64_t)json_int(delta, 0);
		/* A time of 0 would stand for none. */
		struct profile_sample sample = {
			.time_ns = tree->time_us * 1000 + (deltas_us.token != NULL),
			.weight = weight_of(1),
			.count = 1,
			.labels = tree->labels,
		};
		uint32_t index = find_call(tree, id);
		v8->sample_count++;
		v8->stray_count += index == INTMAP_NONE;
		if (!resolve(v8, tree, index, &sample.node))
			return false;
		profile_add_sample(profile, sample);
	}
	return true;
}

static bool add_node_weights(struct v8_reader *v8, struct v8_profile *tree, const char *key)
{
	for (uint32_t i = 0; i < tree->calls.count; i++) {
		int64_t weight = integer_at(tree->calls.items[i].json, key);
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

static bool add_profile(struct v8_reader *v8, struct json source)
{
	struct v8_profile tree = {0};
	struct json samples = json_member(source, "samples");
	bool ok;
	add_calls(&tree, source);
	if (json_member(json_member(source, "head"), "selfSize").token) {
		v8->reader->profile->unit = UNIT_BYTES;
		ok = add_node_weights(v8, &tree, "selfSize");
	} else if (json_item(samples, 0).token) {
		ok = add_samples(v8, &tree, samples, json_member(source, "timeDeltas"));
	} else {
		ok = add_node_weights(v8, &tree, "hitCount");
	}
	release_tree(&tree);
	return ok;
}

struct v8_trace {
	ARRAY(struct v8_profile) trees;
	ARRAY(struct v8_chunk) chunks;
	struct names *keys;
};

/* The events of one profile share a process and an id. */
static uint32_t tree_of(struct v8_reader *v8, struct v8_trace *trace, struct json event)
{
	struct labels labels = {.pid = (uint32_t)integer_at(event, "pid")};
	v8->name.len = 0;
	buffer_printf(&v8->name, "%" PRIu32 " %.*s", labels.pid, SPAN_ARG(string_at(event, "id")));
	name_id key = names_intern(trace->keys, buffer_span(&v8->name));
	if (key < trace->trees.count)
		return key;
	/* The event that starts a profile comes from its thread, and its chunks from another. */
	bool starts = span_is(string_at(event, "name"), "Profile");
	int64_t tid = starts ? integer_at(event, "tid") : 0;
	int64_t start_us = integer_at(json_member(json_member(event, "args"), "data"), "startTime");
	labels.tid = tid > 0 ? (uint32_t)tid : key + 1;
	ARRAY_PUSH(&trace->trees,
		   (struct v8_profile){.labels = profile_labels(v8->reader->profile, labels),
				       .time_us = start_us > 0 ? (uint64_t)start_us : 0});
	return key;
}

static bool take_event(struct v8_reader *v8, struct v8_trace *trace, struct json event)
{
	struct json data = json_member(json_member(event, "args"), "data");
	struct json source = json_member(data, "cpuProfile");
	struct span name = string_at(event, "name");
	if (source.token && !span_is(name, "ProfileChunk"))
		return add_profile(v8, source);
	if (!source.token && !span_is(name, "Profile"))
		return true;
	struct v8_chunk chunk = {tree_of(v8, trace, event), .data = data};
	struct v8_profile *tree = &trace->trees.items[chunk.tree];
	chunk.first_call = (uint32_t)tree->calls.count;
	add_calls(tree, source);
	chunk.end_call = (uint32_t)tree->calls.count;
	ARRAY_PUSH(&trace->chunks, chunk);
	return true;
}

/* A chunk may use the nodes of a later one, so all nodes are read before any sample. */
static bool add_trace(struct v8_reader *v8, struct json events)
{
	struct v8_trace trace = {.keys = names_new()};
	bool ok = true;
	struct json_items items = json_items(events);
	for (struct json event; ok && json_next(&items, &event);)
		ok = take_event(v8, &trace, event);
	for (size_t i = 0; i < trace.trees.count; i++)
		for (uint32_t call = 0; call < trace.trees.items[i].calls.count; call++)
			find_parent(&trace.trees.items[i], call);
	for (size_t i = 0; ok && i < trace.chunks.count; i++) {
		struct v8_chunk chunk = trace.chunks.items[i];
		struct v8_profile *tree = &trace.trees.items[chunk.tree];
		for (uint32_t call = chunk.first_call; call < chunk.end_call; call++)
			index_call(tree, call);
		ok = add_samples(v8, tree,
				 json_member(json_member(chunk.data, "cpuProfile"), "samples"),
				 json_member(chunk.data, "timeDeltas"));
	}
	if (!trace.chunks.count && weight_is_zero(v8->reader->profile->total))
		profile_note(v8->reader->profile,
			     "This trace has events, which Perfetto and speedscope show, but no "
			     "samples of JavaScript. DevTools' Performance panel records those.");
	for (size_t i = 0; i < trace.trees.count; i++)
		release_tree(&trace.trees.items[i]);
	free(trace.trees.items);
	free(trace.chunks.items);
	names_free(trace.keys);
	return ok;
}

static bool add_document(struct v8_reader *v8, struct json root)
{
	struct json events =
		json_kind(root) == JSON_KIND_ARRAY ? root : json_member(root, "traceEvents");
	/* The inspector's Profiler.stop gives {"profile": ...}. */
	struct json wrapped = json_member(root, "profile");
	if (!(events.token ? add_trace(v8, events)
			   : add_profile(v8, wrapped.token ? wrapped : root)))
		return false;
	if (v8->stray_count && v8->stray_count == v8->sample_count)
		return reader_fail(v8->reader, v8->err, 0,
				   "every sample is in a node that the profile lacks");
	if (v8->stray_count)
		profile_note(v8->reader->profile,
			     "%" PRIu64 " of %" PRIu64 " samples are in nodes that the profile "
			     "lacks, and stand under " FRAME_UNKNOWN,
			     v8->stray_count, v8->sample_count);
	return true;
}

static bool read_cpuprofile(struct reader *reader, struct error *err)
{
	struct v8_reader v8 = {reader, err};
	struct json_document document = {0};
	struct json root;
	bool ok = json_input_read(reader, &document, &root, err) && add_document(&v8, root);
	json_document_release(&document);
	free(v8.path.items);
	buffer_release(&v8.name);
	return ok;
}

static enum format_match detect(struct span head)
{
	bool has_tree = json_input_has_key(head, "nodes") || json_input_has_key(head, "head");
	if (json_input_has_key(head, "traceEvents") ||
	    (json_input_has_key(head, "ph") && json_input_has_key(head, "pid")) ||
	    (has_tree &&
	     (json_input_has_key(head, "functionName") || json_input_has_key(head, "timeDeltas"))))
		return MATCH_SURE;
	return json_input_has_key(head, "samples") &&
			       (has_tree || json_input_has_key(head, "timeDeltas"))
		       ? MATCH_WEAK
		       : MATCH_NO;
}

const struct format format_cpuprofile = {
	.name = "cpuprofile",
	.summary = "a .cpuprofile or a trace from node or Chrome DevTools",
	.example = "node --cpu-prof app.js && stackcollapse-cpuprofile CPU.*.cpuprofile",
	.is_json = true,
	.detect = detect,
	.read = read_cpuprofile,
	.empty_hint =
		"Expected JSON with the samples of V8's profiler. Did the program end too soon?",
};
