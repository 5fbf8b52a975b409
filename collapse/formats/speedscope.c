/* speedscope's JSON, as py-spy, rbspy, dotnet-trace and stackexport write it: a table of frames,
 * and profiles that list either stacks with weights, or events that open and close frames. */
#include "collapse/formats/format.h"
#include "collapse/formats/frame_runs.h"
#include "collapse/text/json_input.h"

#include <inttypes.h>

struct open_frame {
	int64_t frame;
	struct stack_place caller;
};

struct speedscope {
	struct reader *reader;
	struct error *err;
	struct frame_runs runs; /* a frame each */
	ARRAY(struct open_frame) open;
	uint64_t bad_count, negative_count;

	/* Of the profile that is being read. */
	struct stack_place root;
	label_id labels;
	double unit_ns; /* 0 unless it is of time */
	bool is_before;
};

static double unit_in_ns(struct span unit)
{
	static const char *const units[] = {"nanoseconds", "microseconds", "milliseconds",
					    "seconds"};
	double size = 1;
	for (size_t i = 0; i < COUNT_OF(units); i++) {
		if (span_is(unit, units[i]))
			return size;
		size *= 1000;
	}
	return 0;
}

static enum weight_unit unit_of(struct json source)
{
	struct span unit = json_text(json_member(source, "unit"));
	return unit_in_ns(unit) > 0	? UNIT_NANOSECONDS
	       : span_is(unit, "bytes") ? UNIT_BYTES
					: UNIT_SAMPLES;
}

static void read_frames(struct speedscope *scope, struct json frames)
{
	struct profile *profile = scope->reader->profile;
	struct json_items items = json_items(frames);
	for (struct json item; json_next(&items, &item);) {
		struct span file = json_text(json_member(item, "file"));
		int64_t line = json_int(json_member(item, "line"), 0);
		struct run_frame frame = {
			reader_label(scope->reader, json_text(json_member(item, "name"))),
			file.len && line > 0 ? (uint32_t)line : 0,
			file.len ? profile_keep(profile, file) : NULL};
		if (frame.file)
			profile_offer_frame(
				profile, frame.name,
				(struct frame_info){.file = frame.file, .line = frame.line});
		frame_runs_push(&scope->runs, frame);
	}
}

static bool enter(struct speedscope *scope, int64_t frame, struct stack_place *place)
{
	struct profile *profile = scope->reader->profile;
	if (frame >= 0 && (uint64_t)frame < scope->runs.frames.count)
		return frame_runs_enter(&scope->runs, (struct frame_run){(uint32_t)frame, 1}, place,
					scope->err);
	scope->bad_count++;
	place->node =
		profile_child(profile, place->node, profile_name(profile, SPAN(FRAME_UNKNOWN)));
	return true;
}

static struct weight scaled(const struct speedscope *scope, double value)
{
	return scope->unit_ns > 0
		       ? weight_of(weight_from_double(value * scope->unit_ns + 0.5).whole)
		       : weight_from_double(value);
}

static void add(struct speedscope *scope, struct stack_place place, struct profile_sample sample)
{
	sample.labels = scope->labels;
	if (scope->is_before)
		profile_add_before(scope->reader->profile, place.node, sample.weight);
	else if (!weight_is_zero(sample.weight))
		frame_runs_add(&scope->runs, place, sample);
}

static bool read_sampled(struct speedscope *scope, struct json source)
{
	struct json_items stacks = json_items(json_member(source, "samples"));
	struct json_items weights = json_items(json_member(source, "weights"));
	for (struct json stack, number; json_next(&stacks, &stack);) {
		struct profile_sample sample = {0};
		json_next(&weights, &number);
		double value = json_double(number);
		if (!(value >= 0)) {
			scope->negative_count++;
			continue;
		}
		if (scope->unit_ns > 1 ||
		    weight_parse(json_digits(number), &sample.weight) != WEIGHT_VALID)
			sample.weight = scaled(scope, value);
		struct stack_place place = scope->root;
		struct json_items frames = json_items(stack);
		for (struct json frame; json_next(&frames, &frame);)
			if (!enter(scope, json_int(frame, -1), &place))
				return false;
		add(scope, place, sample);
	}
	return true;
}

/* Adds what has passed since `last` to the frames that are open. */
static void advance(struct speedscope *scope, struct stack_place place, struct weight *last,
		    double value)
{
	struct weight now = scaled(scope, value > 0 ? value : 0);
	if (weight_compare(now, *last) <= 0)
		return;
	if (scope->open.count)
		add(scope, place,
		    (struct profile_sample){.time_ns = scope->unit_ns > 0 ? last->whole + 1 : 0,
					    .weight = weight_subtract(now, *last)});
	*last = now;
}

static bool read_evented(struct speedscope *scope, struct json source)
{
	struct stack_place place = scope->root;
	struct weight last = {0};
	double start = json_double(json_member(source, "startValue"));
	start = start < 0 ? start : 0;
	scope->open.count = 0;
	struct json_items events = json_items(json_member(source, "events"));
	for (struct json event; json_next(&events, &event);) {
		int64_t frame = json_int(json_member(event, "frame"), -1);
		advance(scope, place, &last, json_double(json_member(event, "at")) - start);
		if (span_is(json_text(json_member(event, "type")), "O")) {
			ARRAY_PUSH(&scope->open, (struct open_frame){frame, place});
			if (!enter(scope, frame, &place))
				return false;
		} else if (scope->open.count) {
			struct open_frame closed = scope->open.items[--scope->open.count];
			scope->bad_count += closed.frame != frame;
			place = closed.caller;
		} else {
			scope->bad_count++;
		}
	}
	advance(scope, place, &last, json_double(json_member(source, "endValue")) - start);
	return true;
}

/* Several profiles are threads, unless they are ours: those hold their threads as frames, and may
 * be the two sides of a comparison. */
static bool read_profile(struct speedscope *scope, struct json source, size_t count, bool ours)
{
	struct profile *profile = scope->reader->profile;
	struct span name = json_text(json_member(source, "name"));
	scope->unit_ns = unit_in_ns(json_text(json_member(source, "unit")));
	scope->is_before = ours && count == 2 && span_ends(name, "_before");
	if (count > 1 && !ours) {
		scope->root.node =
			profile_child(profile, PROFILE_ROOT, reader_thread(scope->reader, name));
		scope->labels = profile_labels(profile, (struct labels){.thread = name.ptr});
	}
	return span_is(json_text(json_member(source, "type")), "evented")
		       ? read_evented(scope, source)
		       : read_sampled(scope, source);
}

static bool read_document(struct speedscope *scope, struct json root)
{
	struct profile *profile = scope->reader->profile;
	struct json list = json_member(root, "profiles");
	struct json active =
		json_item(list, (size_t)json_int(json_member(root, "activeProfileIndex"), 0));
	profile->unit = unit_of(active.token ? active : json_item(list, 0));
	read_frames(scope, json_member(json_member(root, "shared"), "frames"));
	bool ours = span_starts(json_text(json_member(root, "exporter")), "flamekit");
	size_t count = json_count(list), others = 0;
	struct json_items items = json_items(list);
	for (struct json source; json_next(&items, &source);) {
		if (unit_of(source) != profile->unit)
			others++;
		else if (!read_profile(scope, source, count, ours))
			return false;
	}
	if (others)
		profile_note(profile, "left out %zu of %zu profiles, which have another unit",
			     others, count);
	if (scope->bad_count)
		profile_note(profile,
			     "%" PRIu64 " references to frames are wrong, so some stacks are too",
			     scope->bad_count);
	if (scope->negative_count)
		profile_note(profile, "left out %" PRIu64 " samples with a negative weight or none",
			     scope->negative_count);
	return true;
}

static bool read_speedscope(struct reader *reader, struct error *err)
{
	struct speedscope scope = {reader, err, {reader}};
	struct json_document document = {0};
	struct json root;
	bool ok = json_input_read(reader, &document, &root, err) && read_document(&scope, root);
	json_document_release(&document);
	frame_runs_release(&scope.runs);
	free(scope.open.items);
	return ok;
}

static enum format_match detect(struct span head)
{
	bool has_profile =
		json_input_has_key(head, "profiles") &&
		(span_contains(head, "\"sampled\"") || span_contains(head, "\"evented\""));
	return has_profile || (json_input_has_key(head, "$schema") &&
			       span_contains(head, "speedscope.app"))
		       ? MATCH_SURE
		       : MATCH_NO;
}

const struct format format_speedscope = {
	.name = "speedscope",
	.summary = "speedscope's JSON",
	.example = "py-spy record -f speedscope -o app.json -- python3 app.py; "
		   "stackcollapse-speedscope app.json",
	.is_json = true,
	.detect = detect,
	.read = read_speedscope,
};
