/* The text of `perf script`: a header line for each sample, and then its frames, innermost first.
 */
#include "collapse/formats/format.h"
#include "collapse/formats/perf/frame_names.h"
#include "collapse/formats/perf/perf_breakdown.h"
#include "collapse/formats/perf/perf_cut.h"
#include "collapse/formats/perf/perf_lines.h"
#include "collapse/formats/perf/perf_tally.h"
#include "collapse/text/chunks.h"
#include "core/base/text.h"
#include "symbols/spelling.h"

/* How much of the text decides whether it has thread ids. */
#define SURVEY_BYTES (64u << 10)

enum sample_state {
	BETWEEN_SAMPLES,
	IN_SAMPLE,
	IN_OTHER_EVENT, /* in a sample that does not count */
};

struct perf {
	struct reader *reader;
	struct frame_names names;
	struct perf_tally tally;
	struct perf_ending ending;
	struct perf_breakdown breakdown;
	bool has_locations;
	bool lacks_ids; /* a number after a thread's name is part of it */
	/* The same line reads differently in a thread called "java". */
	struct perf_lines native_lines, java_lines, *lines;

	/* The sample being read. Its header lies in the chunk. */
	enum sample_state state;
	struct perf_header header;
	struct line_stack stack;
	struct span location; /* of the function in the header */
	struct buffer key;
};

static void *open_perf(struct reader *reader, const void *first)
{
	struct perf *perf = mem_zalloc(1, sizeof *perf);
	perf->reader = perf->names.reader = reader;
	perf->native_lines.addresses_matter = perf->java_lines.addresses_matter =
		reader->options->naming.include_addresses;
	perf_tally_init(&perf->tally, reader->options,
			first ? &((const struct perf *)first)->tally : NULL);
	struct span head;
	struct error ignored; /* read_perf() has looked already */
	if (first)
		perf->lacks_ids = ((const struct perf *)first)->lacks_ids;
	else if (input_peek(reader->input, SURVEY_BYTES, &head, &ignored))
		perf->lacks_ids = perf_text_lacks_ids(head);
	return perf;
}

static void close_perf(void *state)
{
	struct perf *perf = state;
	frame_names_release(&perf->names);
	perf_tally_release(&perf->tally);
	perf_ending_release(&perf->ending);
	perf_lines_release(&perf->native_lines);
	perf_lines_release(&perf->java_lines);
	free(perf->stack.items);
	buffer_release(&perf->key);
	buffer_release(&perf->breakdown.text);
	free(perf);
}

/* `key` is whatever decides the frame's names. */
static void push_frame(struct perf *perf, struct span key, const struct perf_frame *frame,
		       struct span location)
{
	struct cached_line *line = perf_lines_find(perf->lines, key, frame);
	if (!line) {
		frame_names_frame(&perf->names, frame, location, perf->lines == &perf->java_lines);
		line = perf_lines_add(perf->lines, perf->names.frames.items,
				      perf->names.frames.count, perf->names.ends_stack);
	}
	ARRAY_PUSH(&perf->stack, line);
}

/* For a frame that is not one line of the input. Its key holds a line end, so no line equals it. */
static void push_composed_frame(struct perf *perf, const struct perf_frame *frame,
				struct span location)
{
	const struct span parts[] = {frame->address, frame->symbol, frame->module, location};
	perf->has_locations |= location.len > 0;
	perf->key.len = 0;
	for (size_t i = 0; i < COUNT_OF(parts); i++) {
		buffer_add(&perf->key, parts[i]);
		buffer_add_char(&perf->key, '\n');
	}
	push_frame(perf, buffer_span(&perf->key), frame, location);
}

static struct weight sample_weight(const struct perf *perf)
{
	bool weighed = perf->header.has_period && !perf->reader->options->count_samples;
	return weight_of(weighed ? perf->header.period : 1);
}

/* A stack that --skip-after has cut loses its thread too, unless threads are to be kept apart. Then
 * the line that ends it must not say so for the moment, and is returned. */
static struct cached_line *cut_below_thread(struct perf *perf)
{
	for (size_t i = 0; perf->reader->options->naming.include_tid && i < perf->stack.count;
	     i++) {
		if (perf->stack.items[i]->ends_stack) {
			perf->stack.items[i]->ends_stack = false;
			perf->stack.count = i + 1;
			return perf->stack.items[i];
		}
	}
	return NULL;
}

static void end_sample(struct perf *perf)
{
	if (perf->state == IN_SAMPLE) {
		struct profile *profile = perf->reader->profile;
		const struct perf_header *header = &perf->header;
		struct perf_frame frame;
		perf->tally.with_call_chain += perf->stack.count > 0;
		if (!perf->stack.count && perf_parse_sampled_frame(header, &frame))
			push_composed_frame(perf, &frame, perf->location);
		perf->tally.with_frames += perf->stack.count > 0;
		struct cached_line *outermost = cut_below_thread(perf);

		node_id thread = profile_child(profile, PROFILE_ROOT,
					       frame_names_thread(&perf->names, header));
		struct profile_sample sample = {
			.time_ns = header->time_ns,
			.weight = sample_weight(perf),
			.count = 1,
			.node = line_stack_node(&perf->stack, profile, thread),
		};
		if (sample.node == PROFILE_ROOT) /* it had only FRAME_SKIPPED */
			sample.node = thread;
		if (profile->keep_breakdown || profile->keep_timeline)
			sample.labels =
				perf_breakdown_labels(&perf->breakdown, profile, header, thread);
		if (profile->keep_breakdown && perf->has_locations)
			sample.site = perf_breakdown_site(&perf->breakdown, profile, &perf->stack,
							  thread);
		profile_add_sample(profile, sample);
		if (outermost)
			outermost->ends_stack = true;
	}
	perf->state = BETWEEN_SAMPLES;
	perf->stack.count = 0;
}

/* For a sample that no empty line has closed. */
static bool mark_if_cut(struct perf *perf)
{
	if (perf->state != IN_SAMPLE || !perf_cut_in_last_frame(&perf->stack))
		return false;
	perf->stack.count--;
	struct perf_frame marker = {SPAN(""), SPAN(FRAME_TRUNCATED), SPAN("")};
	push_composed_frame(perf, &marker, SPAN(""));
	perf->tally.cut++;
	return true;
}

static void end_unclosed_sample(struct perf *perf)
{
	if (perf->stack.count)
		mark_if_cut(perf);
	end_sample(perf);
}

static void start_sample(struct perf *perf, const struct perf_header *header, bool counts)
{
	end_unclosed_sample(perf);
	perf->state = counts ? IN_SAMPLE : IN_OTHER_EVENT;
	perf->header = *header;
	if (perf->lacks_ids)
		perf_header_take_id_as_name(&perf->header);
	perf->location = SPAN("");
	perf->lines = spelling_is_java(header->comm) ? &perf->java_lines : &perf->native_lines;
}

/* One character of indent, and then an address in 16 columns. */
static bool has_perf_padding(struct span line, const struct perf_frame *frame)
{
	return frame->address.ptr + frame->address.len - line.ptr == 17;
}

static void take_frame(struct perf *perf, struct span line, const struct perf_frame *frame)
{
	bool headless = perf->state == BETWEEN_SAMPLES;
	if (headless) {
		struct perf_header none;
		perf_parse_header(SPAN(""), &none);
		start_sample(perf, &none, true);
		perf->tally.without_header++;
	}
	push_frame(perf, line, frame, SPAN(""));
	/* With neither header fields nor call chains, each line is a sample. */
	if (headless && line.ptr[0] == ' ' && has_perf_padding(line, frame))
		end_sample(perf);
}

static void take_location(struct perf *perf, struct span location)
{
	if (!perf->stack.count) {
		perf->location = location;
		return;
	}
	const struct cached_line *last = perf->stack.items[perf->stack.count - 1];
	struct span text = {last->text, last->len};
	struct perf_frame frame;
	/* A frame has one location. */
	if (span_find_char(text, '\n') == text.len - 1 && perf_parse_frame(text, &frame)) {
		perf->stack.count--;
		push_composed_frame(perf, &frame, location);
	}
}

/* perf indents frames with a tab, but text that has been pasted may have spaces or nothing. */
static bool is_frame(struct span line, struct perf_frame *frame)
{
	if (!perf_parse_frame(line, frame))
		return false;
	struct perf_header header;
	return line.ptr[0] == '\t' ||
	       ((frame->module.len ||
		 (line.ptr[0] == ' ' && frame->symbol.len && frame->address.len > 2)) &&
		perf_parse_header(line, &header) < PERF_HEADER_SURE);
}

static bool starts_with_frame(struct span text)
{
	struct perf_frame frame;
	return is_frame(span_cut(&text, '\n'), &frame);
}

static bool is_location(struct span line)
{
	return span_starts(line, "  ") && line.len > 2 && line.ptr[2] != ' ';
}

/* A line that is not a frame. `rest` is what follows it. False if it is not perf's. */
static bool take_other_line(struct perf *perf, struct span line, struct span rest)
{
	/* Files that were joined with cat keep theirs. */
	span_eat(&line, TEXT_BYTE_ORDER_MARK);
	if (perf_tally_comment(&perf->tally, line))
		return true;
	struct perf_header header;
	enum perf_header_kind kind = perf_parse_header(line, &header);
	bool between = perf->state == BETWEEN_SAMPLES;
	if (kind == PERF_HEADER_SIDE_BAND) {
		end_unclosed_sample(perf);
		perf_tally_side_band(&perf->tally, &header);
	} else if (kind == PERF_HEADER_SURE ||
		   (between && starts_with_frame(rest) && !span_starts(line, "# "))) {
		start_sample(perf, &header, perf_tally_sample(&perf->tally, &header));
	} else if (!between && is_location(line)) {
		take_location(perf, line);
	} else if (!between && char_is_space(line.ptr[0])) {
		/* Registers or instructions, which take the place of the empty line. */
		if (perf->stack.count)
			end_sample(perf);
	} else {
		/* The --header, -F +srccode, and the rest of a side-band record on namespaces. */
		return !line.len || line.ptr[0] == '#' || line.ptr[0] == '|' ||
		       span_starts(line, "\t\t");
	}
	return true;
}

static enum perf_ending_kind judge_ending(struct perf *perf, struct span last_line)
{
	if (perf->state == IN_OTHER_EVENT && !perf->header.event.len && !perf->stack.count)
		return PERF_ENDS_IN_HEADER;
	if (perf->state != IN_SAMPLE || mark_if_cut(perf))
		return PERF_ENDS_SOUNDLY;
	struct perf_frame frame;
	if (!perf->stack.count)
		return perf_parse_sampled_frame(&perf->header, &frame) && frame.module.len
			       ? PERF_ENDS_SOUNDLY
			       : PERF_ENDS_IN_HEADER;
	bool in_indent = span_starts(last_line, "\t ") && !span_trim(last_line).len;
	for (size_t i = 0; i < perf->stack.count; i++)
		if (perf->stack.items[i]->ends_stack)
			return PERF_ENDS_SOUNDLY;
	return in_indent || perf_cut_lacks_module(&perf->stack) ? PERF_ENDS_IN_FRAME
								: PERF_ENDS_IN_CHAIN;
}

/* Any chunk may be the input's last. */
static void end_chunk(struct perf *perf, const struct chunk *chunk)
{
	struct perf_ending *ending = &perf->ending;
	ending->place = chunk->line;
	struct span text = chunk->text;
	ending->kind = judge_ending(perf, span_cut_last_line(&text));
	if (ending->kind >= PERF_ENDS_IN_CHAIN) {
		struct profile *profile = perf->reader->profile;
		node_id thread = profile_child(profile, PROFILE_ROOT,
					       frame_names_thread(&perf->names, &perf->header));
		node_id node = line_stack_node(&perf->stack, profile, thread);
		while (profile->nodes.items[node].parent != thread)
			node = profile->nodes.items[node].parent;
		ending->function.len = 0;
		buffer_add(&ending->function, profile_node_name(profile, node));
		ending->weight = sample_weight(perf);
	}
	end_sample(perf);
}

static void parse_perf(void *state, struct chunk *chunk)
{
	struct perf *perf = state;
	perf_lines_trim(&perf->native_lines);
	perf_lines_trim(&perf->java_lines);
	for (struct span rest = chunk->text; rest.len;) {
		if (perf->state != BETWEEN_SAMPLES) {
			size_t depth = perf->stack.count;
			rest = perf_lines_push_known(perf->lines, &perf->stack, rest);
			chunk->line += perf->stack.count - depth;
			if (!rest.len)
				break;
		}
		chunk->line++;
		struct span line = span_cut(&rest, '\n'), whole = {line.ptr, line.len + 1};
		span_eat_end(&line, "\r");
		struct perf_frame frame;
		if (!span_trim_start(line).len) {
			if (!span_starts(line, "\t"))
				end_sample(perf);
			/* At the very end, an indent is the start of one more frame. */
			else if (rest.len)
				end_unclosed_sample(perf);
		} else if (is_frame(line, &frame)) {
			take_frame(perf, whole, &frame);
		} else if (!take_other_line(perf, line, rest)) {
			reader_skip(perf->reader, chunk->line, line);
		}
	}
	if (chunk->text.len)
		end_chunk(perf, chunk);
}

/* After an empty line or, since samples without call chains have none, before a header. */
static size_t last_boundary(struct span text)
{
	while (text.len) {
		struct span line = span_cut_last_line(&text);
		if (!span_trim_start(line).len && line.ptr[0] != '\t')
			return text.len + line.len;
		span_eat_end(&line, "\n");
		span_eat_end(&line, "\r");
		struct perf_header header;
		if (line.ptr[0] != '\t' && perf_parse_header(line, &header) >= PERF_HEADER_SURE)
			return text.len;
	}
	return 0;
}

static bool is_settled(const void *state)
{
	return ((const struct perf *)state)->tally.wanted != NULL;
}

static void merge_perf(void *first, const void *other)
{
	perf_tally_merge(&((struct perf *)first)->tally, &((const struct perf *)other)->tally);
	((struct perf *)first)->names.saw_skipped |=
		((const struct perf *)other)->names.saw_skipped;
	perf_ending_merge(&((struct perf *)first)->ending, &((const struct perf *)other)->ending);
}

static bool finish_perf(void *state, struct error *err)
{
	(void)err;
	struct perf *perf = state;
	perf_tally_describe(&perf->tally, perf->reader->profile);
	if (perf_ending_looks_cut(&perf->ending, perf->reader->profile))
		profile_note(perf->reader->profile,
			     "%s seems to be cut short: its last sample may lack frames, and later "
			     "samples may be missing.",
			     input_name(perf->reader->input));
	/* What --skip-after has cut starts with a function. */
	const struct naming_options *naming = &perf->reader->options->naming;
	if ((naming->skip_after.count || perf->names.saw_skipped) && !naming->include_tid)
		perf->reader->profile->rooted_at_threads = false;
	return true;
}

static bool read_perf(struct reader *reader, struct error *err)
{
	static const struct chunk_parser parser = {
		.open = open_perf,
		.last_boundary = last_boundary,
		.parse = parse_perf,
		.settled = is_settled,
		.merge = merge_perf,
		.finish = finish_perf,
		.close = close_perf,
	};
	struct span head;
	return input_peek(reader->input, SURVEY_BYTES, &head, err) &&
	       chunks_read(reader, &parser, err);
}

static enum format_match detect_perf(struct span head)
{
	enum format_match match = MATCH_NO;
	while (head.len) {
		struct span line = span_cut(&head, '\n');
		struct perf_header header;
		struct perf_frame frame;
		span_eat_end(&line, "\r");
		if (span_find_char(line, '\0') != SPAN_NONE)
			break;
		if (span_starts(line, "\t") && perf_parse_frame(line, &frame) &&
		    (frame.module.len || has_perf_padding(line, &frame))) {
			/* bpftrace imitates these lines, so only a header makes sure. */
			match = MATCH_WEAK;
			continue;
		}
		enum perf_header_kind kind = perf_parse_header(line, &header);
		bool timed = header.time_ns && header.tid.len && header.event.len;
		bool framed = starts_with_frame(head) || perf_parse_sampled_frame(&header, &frame);
		if (kind == PERF_HEADER_SIDE_BAND ||
		    (kind == PERF_HEADER_SURE && (timed || framed)))
			return MATCH_SURE;
	}
	return match;
}

static bool annotate_all(void *field, const char *text, struct error *err)
{
	(void)text, (void)err;
	struct collapse_options *options = field;
	options->naming.annotate_kernel = options->naming.annotate_jit = true;
	return true;
}

#define FIELD(name) offsetof(struct collapse_options, name)

static const struct option_spec options[] = {
	{"pid", 0, OPTION_FLAG, FIELD(naming.include_pid), NULL,
	 "add the process id to each thread's name"},
	{"tid", 0, OPTION_FLAG, FIELD(naming.include_tid), NULL, "add the process and thread ids"},
	{"kernel", 0, OPTION_FLAG, FIELD(naming.annotate_kernel), NULL,
	 "mark kernel functions with _[k]"},
	{"jit", 0, OPTION_FLAG, FIELD(naming.annotate_jit), NULL,
	 "mark JIT-compiled functions with _[j]"},
	{"all", 0, OPTION_CUSTOM, 0, NULL, "the same as --kernel --jit", .parse = annotate_all},
	{"addrs", 0, OPTION_FLAG, FIELD(naming.include_addresses), NULL,
	 "give the address of each function that has no name"},
	{"srcline", 0, OPTION_FLAG, FIELD(naming.symbols.lines), NULL,
	 "add file and line to names; needs `perf script -F +srcline`"},
	{"samples", 0, OPTION_FLAG, FIELD(count_samples), NULL,
	 "count each sample as 1 instead of by its period"},
	{"event-filter", 0, OPTION_TEXT, FIELD(event_filter), "EVENT",
	 "count this event instead of the first one"},
	{"skip-after", 0, OPTION_LIST, FIELD(naming.skip_after), "FUNCTION",
	 "leave out the callers of this function; may be repeated"},
	{0},
};

const struct format format_perf = {
	.name = "perf",
	.summary = "perf script text",
	.example = "perf script | stackcollapse-perf > out.folded",
	.options = options,
	.detect = detect_perf,
	.read = read_perf,
	.empty_hint =
		"Check that `perf script` prints samples: the program may have ended too soon, "
		"or have been idle.",
};
