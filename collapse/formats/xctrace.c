/* A time profile of Xcode's Instruments, from `xctrace export`. Each <row> is a sample. An element
 * is written out once, with an id, and later only referred to:
 *
 *	<row><thread ref="2"/><backtrace id="7"><frame id="8" name="fire"/><frame
 *ref="5"/></backtrace>
 */
#include "collapse/formats/format.h"
#include "collapse/text/xml.h"
#include "core/base/bounds.h"
#include "core/base/intmap.h"

struct xctrace {
	struct reader *reader;
	struct intmap frames;	  /* id to name */
	struct intmap backtraces; /* id to node */
	ARRAY(name_id) stack;	  /* innermost first */
	ARRAY(uint64_t) open_ids; /* a <tagged-backtrace> may hold a <backtrace> */
	struct intmap threads;	  /* id to labels */
	uint64_t open_thread, tid;
	struct buffer thread_name;
	struct profile_sample row;
	ARRAY(struct profile_sample) rows_without_stack;
	bool has_stray_reference;
};

#define NO_ID UINT64_MAX

static uint64_t number_attribute(const char **attributes, const char *name)
{
	uint64_t value;
	return span_to_u64(span_of(xml_attribute(attributes, name)), &value) ? value : NO_ID;
}

static bool is_backtrace(const char *element)
{
	return strcmp(element, "backtrace") == 0 || strcmp(element, "tagged-backtrace") == 0;
}

/* INTMAP_NONE, with a note, if the reference leads nowhere. */
static uint32_t look_up(struct xctrace *trace, const struct intmap *known, const char **attributes)
{
	uint32_t value = intmap_get(known, number_attribute(attributes, "ref"));
	if (value == INTMAP_NONE && !trace->has_stray_reference)
		profile_note(trace->reader->profile,
			     "ref=\"%.40s\" refers to nothing above it; were rows removed? Such "
			     "frames and stacks are " FRAME_UNKNOWN,
			     xml_attribute(attributes, "ref"));
	trace->has_stray_reference |= value == INTMAP_NONE;
	return value;
}

static bool start_frame(struct xml *xml, struct xctrace *trace, const char **attributes)
{
	name_id name;
	if (trace->stack.count == MAX_STACK_DEPTH)
		return xml_fail(xml, "a stack is deeper than the limit of %u frames",
				MAX_STACK_DEPTH);
	if (xml_attribute(attributes, "ref")) {
		name = look_up(trace, &trace->frames, attributes);
		if (name == INTMAP_NONE)
			name = profile_name(trace->reader->profile, SPAN(FRAME_UNKNOWN));
	} else {
		name = reader_label(trace->reader, span_of(xml_attribute(attributes, "name")));
		intmap_put(&trace->frames, number_attribute(attributes, "id"), name);
	}
	ARRAY_PUSH(&trace->stack, name);
	return true;
}

static bool on_start(struct xml *xml, const char *element, const char **attributes, void *context)
{
	struct xctrace *trace = context;
	bool refers = xml_attribute(attributes, "ref");
	if (strcmp(element, "row") == 0) {
		trace->row.node = PROFILE_ROOT;
	} else if (strcmp(element, "thread") == 0) {
		/* The id stands in for a thread that does not give its own. */
		trace->tid = trace->open_thread =
			number_attribute(attributes, refers ? "ref" : "id");
		trace->thread_name.len = 0;
		buffer_add(&trace->thread_name, span_of(xml_attribute(attributes, "fmt")));
	} else if (strcmp(element, "frame") == 0) {
		return start_frame(xml, trace, attributes);
	} else if (is_backtrace(element)) {
		ARRAY_PUSH(&trace->open_ids, refers ? NO_ID : number_attribute(attributes, "id"));
		node_id node =
			refers ? look_up(trace, &trace->backtraces, attributes) : INTMAP_NONE;
		if (node != INTMAP_NONE)
			trace->row.node = node;
	}
	return true;
}

static void end_thread(struct xctrace *trace)
{
	trace->row.labels = intmap_get(&trace->threads, trace->open_thread);
	if (trace->row.labels != INTMAP_NONE)
		return;
	trace->row.labels =
		profile_labels(trace->reader->profile,
			       (struct labels){.tid = (uint32_t)trace->tid,
					       .thread = buffer_string(&trace->thread_name)});
	intmap_put(&trace->threads, trace->open_thread, trace->row.labels);
}

static bool on_end(struct xml *xml, const char *element, struct span text, void *context)
{
	struct xctrace *trace = context;
	struct profile *profile = trace->reader->profile;
	(void)xml;
	if (strcmp(element, "sample-time") == 0) {
		span_to_u64(span_trim(text), &trace->row.time_ns);
	} else if (strcmp(element, "tid") == 0) {
		span_to_u64(span_trim(text), &trace->tid);
	} else if (strcmp(element, "thread") == 0) {
		end_thread(trace);
	} else if (is_backtrace(element)) {
		if (trace->stack.count)
			trace->row.node = profile_stack_from_leaf(
				profile, PROFILE_ROOT, trace->stack.items, trace->stack.count);
		trace->stack.count = 0;
		uint64_t id = trace->open_ids.items[--trace->open_ids.count];
		if (id != NO_ID)
			intmap_put(&trace->backtraces, id, trace->row.node);
	} else if (strcmp(element, "row") == 0) {
		if (trace->row.node == PROFILE_ROOT)
			ARRAY_PUSH(&trace->rows_without_stack, trace->row);
		else
			profile_add_sample(profile, trace->row);
	}
	return true;
}

static bool read_xctrace(struct reader *reader, struct error *err)
{
	static const struct xml_handlers handlers = {on_start, on_end};
	struct profile *profile = reader->profile;
	struct xctrace trace = {.reader = reader, .row = {.weight = weight_of(1), .count = 1}};
	bool ok = xml_read(reader, &handlers, &trace, err);
	/* Rows without a stack are samples only in a table that has stacks. */
	for (size_t i = 0; trace.frames.count && i < trace.rows_without_stack.count; i++) {
		struct profile_sample row = trace.rows_without_stack.items[i];
		row.node = profile_child(profile, PROFILE_ROOT,
					 profile_name(profile, SPAN(FRAME_UNKNOWN)));
		profile_add_sample(profile, row);
	}
	free(trace.rows_without_stack.items);
	buffer_release(&trace.thread_name);
	intmap_release(&trace.threads);
	intmap_release(&trace.frames);
	intmap_release(&trace.backtraces);
	free(trace.stack.items);
	free(trace.open_ids.items);
	return ok;
}

static enum format_match detect(struct span head)
{
	return xml_has_root(head, "trace-query-result") || xml_has_root(head, "trace-toc")
		       ? MATCH_SURE
		       : MATCH_NO;
}

#define EXPORT "xctrace export --input app.trace --xpath '//table[@schema=\"time-profile\"]'"

const struct format format_xctrace = {
	.name = "xctrace",
	.summary = "a time profile exported by Xcode's xctrace",
	.example = EXPORT " | stackcollapse-xctrace",
	.detect = detect,
	.read = read_xctrace,
	.empty_hint = "Export the table that has the backtraces: " EXPORT,
};
