/* The text of bcc's profile, offcputime, stackcount, offwaketime and wakeuptime. A stack is listed
 * innermost frame first, then comes its thread, and then its count:
 *
 *	    vfs_read
 *	    --
 *	    read
 *	    main
 *	    -                ledger (4100)
 *	        12
 *
 * The result is what each tool gives with -f. */
#include "collapse/formats/line_format.h"

#define SHORTEST_ADDRESS 6

struct bcc {
	/* The line before, which is the thread if a count follows. */
	struct buffer last;
	bool has_last;
};

static bool is_title(struct span line)
{
	return (span_starts(line, "Sampling at ") && span_contains(line, " stack")) ||
	       (span_starts(line, "Tracing ") &&
		(span_contains(line, " time (us)") || span_contains(line, " functions for \"")));
}

/* Removes "(12)", "[12]" or "12" from the end. */
static bool cut_id(struct span *text, const char *open, const char *close, struct span *id)
{
	struct span rest = *text;
	*id = span_cut_last_word(&rest);
	if (!span_eat(id, open) || !span_eat_end(id, close) || !span_is_digits(*id))
		return false;
	*text = span_trim(rest);
	return true;
}

static bool parse_sampled_thread(struct span *text, struct span *id)
{
	return span_eat(text, "-  ") && cut_id(text, "(", ")", id);
}

static bool parse_thread(struct span line, struct span *name, struct span *id)
{
	*name = line;
	if (span_eat(name, "waker:  ") || span_eat(name, "target:  ")) {
		if (!cut_id(name, "", "", id))
			*id = SPAN("");
		*name = span_trim(*name);
		return true;
	}
	if (parse_sampled_thread(name, id))
		return true;
	/* stackcount prints Python's bytes. */
	*name = line;
	if (!cut_id(name, "[", "]", id))
		return false;
	if (span_ends(*name, "'") && span_eat(name, "b'"))
		span_eat_end(name, "'");
	return true;
}

static bool push_line(struct line_parser *parser, struct span text)
{
	struct span name, id, rest = text, word = span_cut_word(&rest);
	uint64_t address;
	if (span_is(text, "--") || span_is(text, "-")) /* between the kernel and the program */
		return true;
	if (span_is(word, "--")) /* between the waker and the thread that it woke */
		text = word;
	else if (span_starts(text, "waker:") || span_starts(text, "target:"))
		text = parse_thread(text, &name, &id) ? name : text;
	else if (word.len >= SHORTEST_ADDRESS && span_hex_to_u64(word, &address) && rest.len)
		text = span_trim(rest);
	return line_push_frame(parser, reader_symbol(parser->reader, text));
}

static bool end_stack(struct line_parser *parser, struct bcc *bcc, struct span digits)
{
	struct profile *profile = parser->reader->profile;
	struct profile_sample sample = {0};
	struct span last = buffer_span(&bcc->last), name, id;
	if (!span_to_u64(digits, &sample.weight.whole))
		return line_fail(parser, "the count is 2^64 or more");
	if (bcc->has_last && parse_thread(last, &name, &id)) {
		uint64_t number = 0;
		span_to_u64(id, &number);
		name_id thread = reader_thread(parser->reader, name);
		sample.node = profile_child(profile, PROFILE_ROOT, thread);
		sample.labels = profile_labels(
			profile, (struct labels){.tid = (uint32_t)number,
						 .thread = profile_keep(profile, name)});
	} else if (!push_line(parser, bcc->has_last ? last : SPAN(FRAME_UNKNOWN))) {
		return false;
	}
	bcc->has_last = false;
	sample.node = line_pop_stack(parser, sample.node);
	if (sample.node == PROFILE_ROOT)
		sample.node = profile_child(profile, PROFILE_ROOT,
					    profile_name(profile, SPAN(FRAME_UNKNOWN)));
	profile_add_sample(profile, sample);
	return true;
}

static bool on_line(struct line_parser *parser, struct span line, void *context)
{
	struct bcc *bcc = context;
	struct profile *profile = parser->reader->profile;
	span_eat(&line, "^C");
	struct span text = span_trim(line);
	if (is_title(text)) {
		if (span_contains(text, " time (us)")) {
			profile->unit = UNIT_EVENTS;
			profile->event = profile_keep_string(profile, "microseconds");
		}
		return true;
	}
	if (!text.len || span_is(text, "Detaching..."))
		return true;
	if (!char_is_space(line.ptr[0])) {
		line_skip(parser, line);
		return true;
	}
	if (span_is_digits(text))
		return end_stack(parser, bcc, text);
	if (bcc->has_last && !push_line(parser, buffer_span(&bcc->last)))
		return false;
	bcc->has_last = true;
	bcc->last.len = 0;
	buffer_add(&bcc->last, text);
	return true;
}

static bool read_bcc(struct reader *reader, struct error *err)
{
	struct bcc bcc = {0};
	bool ok = line_format_read(reader, on_line, NULL, &bcc, err);
	if (bcc.has_last)
		profile_note(reader->profile, "the last stack has no count, and is left out");
	buffer_release(&bcc.last);
	return ok;
}

static bool is_bcc_line(struct span line)
{
	struct span id;
	return span_starts(line, "waker:    ") || span_starts(line, "target:    ") ||
	       parse_sampled_thread(&line, &id);
}

static enum format_match detect(struct span head)
{
	return line_format_any(head, span_is_digits) && (line_format_any(head, is_bcc_line) ||
							 line_format_any(head, is_title))
		       ? MATCH_SURE
		       : MATCH_NO;
}

const struct format format_bcc = {
	.name = "bcc",
	.summary = "stacks from bcc's profile, offcputime or stackcount",
	.example = "profile-bpfcc -p 1234 30 | stackcollapse-bcc",
	.detect = detect,
	.read = read_bcc,
	.empty_hint = "The tools print their stacks when they end. Did the program run meanwhile?",
};
