#include "collapse/formats/perf/perf_syntax.h"

#include "core/base/memory.h"
#include "demangle/function_name.h"

/* The widths that perf pads to. */
#define COMM_WIDTH 16 /* only without call chains */
#define TID_WIDTH 5
#define CPU_WIDTH 3
#define TIME_WIDTH 13 /* with its colon */
#define PERIOD_WIDTH 10
#define ADDRESS_WIDTH 16

static bool is_address(struct span word)
{
	uint64_t value;
	return span_hex_to_u64(word, &value);
}

static bool only_of(struct span word, const char *allowed)
{
	for (size_t i = 0; i < word.len; i++)
		if (!word.ptr[i] || !strchr(allowed, word.ptr[i]))
			return false;
	return word.len > 0;
}

/* Where the parenthesis before the module is, in text that ends in `)`. */
static size_t find_module(struct span text)
{
	size_t open = span_find_last_char(text, '(');
	if (open != SPAN_NONE && open && span_starts(span_drop(text, open - 1), " (/"))
		return open;
	open = text.len;
	for (size_t depth = 0; open > 0;) {
		char c = text.ptr[--open];
		depth += (c == ')') - (c == '(');
		if (!depth)
			break;
	}
	bool apart = text.ptr[open] == '(' && (!open || text.ptr[open - 1] == ' ');
	if (apart && (text.ptr[open + 1] == '/' || text.ptr[open + 1] == '['))
		return open;
	/* A path's parentheses need not be balanced. */
	size_t path = span_find(text, " (/");
	return path != SPAN_NONE ? path + 1 : apart ? open : SPAN_NONE;
}

bool perf_parse_frame(struct span line, struct perf_frame *frame)
{
	*frame = (struct perf_frame){span_cut_word(&line), span_trim(line), SPAN("")};
	if (!is_address(frame->address))
		return false;
	size_t open = span_ends(frame->symbol, ")") ? find_module(frame->symbol) : SPAN_NONE;
	if (open != SPAN_NONE) {
		frame->module =
			span_drop(span_take(frame->symbol, frame->symbol.len - 1), open + 1);
		frame->module = function_name_drop_offset(frame->module);
		span_eat_end(&frame->module, " (deleted)");
		frame->symbol = span_trim_end(span_take(frame->symbol, open));
	}
	return true;
}

static bool parse_time(struct span word, uint64_t *time_ns)
{
	uint64_t seconds, fraction;
	if (!span_eat_end(&word, ":") || !span_to_u64(span_cut(&word, '.'), &seconds) ||
	    word.len > 9 || !span_to_u64(word, &fraction))
		return false;
	for (size_t digits = word.len; digits < 9; digits++)
		fraction *= 10;
	*time_ns = seconds * 1000000000 + fraction;
	return true;
}

bool perf_parse_location(struct span location, struct span *file, uint32_t *line)
{
	location = span_trim(location);
	span_eat_end(&location, " (inlined)");
	size_t colon = span_find_last_char(location, ':');
	uint64_t number;
	if (colon == SPAN_NONE || !span_to_u64(span_drop(location, colon + 1), &number) ||
	    !number || span_starts(location, "??"))
		return false;
	*file = span_take(location, colon);
	*line = (uint32_t)number;
	return true;
}

static bool is_id(struct span word)
{
	return span_is_digits(word) || span_is(word, "-1");
}

static bool is_id_pair(struct span word)
{
	return is_id(span_cut(&word, '/')) && is_id(word);
}

static bool is_cpu(struct span word)
{
	return span_eat(&word, "[") && span_eat_end(&word, "]") && word.len >= CPU_WIDTH &&
	       (span_is_digits(word) || span_is(word, "-01"));
}

static bool is_id_or_cpu(struct span word)
{
	return is_id(word) || is_id_pair(word) || is_cpu(word);
}

static struct span last_word(struct span text)
{
	return span_cut_last_word(&text);
}

/* The last word's length with its padding; the one space that ends each field is not padding. */
static size_t last_width(struct span text)
{
	text = span_trim_end(text);
	struct span before = text;
	span_cut_last_word(&before);
	before = span_trim_end(before);
	return text.len - before.len - (before.len > 0);
}

/* Removes "[CPU] MISC DATE", or those of them that are there. */
static struct span drop_fields_after_ids(struct span text, struct span *cpu)
{
	struct span rest = text, word = span_cut_last_word(&rest);
	if (only_of(word, "0123456789:.") && span_contains(word, ":") &&
	    only_of(span_cut_last_word(&rest), "0123456789-")) {
		text = rest;
		word = span_cut_last_word(&rest);
	}
	if (only_of(word, "KUHGgMESp") && is_id_or_cpu(last_word(rest))) {
		text = rest;
		word = span_cut_last_word(&rest);
	}
	if (!is_cpu(word))
		return text;
	*cpu = span_take(span_drop(word, 1), word.len - 2);
	return rest;
}

/* Reads "COMM PID/TID [CPU] MISC DATE" from the right, since a name may hold anything. */
static void parse_thread(struct span text, struct perf_header *header)
{
	struct span rest = text, word = span_cut_last_word(&rest);
	if (!span_is_digits(word)) {
		text = drop_fields_after_ids(text, &header->cpu);
		rest = text;
		word = span_cut_last_word(&rest);
	}
	if (is_id(word)) {
		header->tid = word;
		text = rest;
	} else if (is_id_pair(word)) {
		header->pid = span_cut(&word, '/');
		header->tid = word;
		text = rest;
	}
	header->comm = span_trim(text);
}

static void parse_after_time(struct span text, struct perf_header *header)
{
	header->rest = text;
	struct span word = span_cut_word(&text);
	if (header->rest.len - text.len <= ADDRESS_WIDTH && span_to_u64(word, &header->period)) {
		header->has_period = true;
		header->rest = text;
		word = span_cut_word(&text);
	}
	if (!span_starts(word, "PERF_RECORD_") && span_eat_end(&word, ":")) {
		header->event = word;
		header->rest = text;
	}
}

/* Whether `text`, which ends in a number, can be a whole name as perf prints it. */
static bool may_be_name(struct span text)
{
	text = span_trim_end(text);
	if (span_starts(text, " "))
		return text.len == COMM_WIDTH;
	return text.len < COMM_WIDTH && last_width(text) == last_word(text).len;
}

/* Without a time between them, a thread id and a period are just two numbers. */
static bool ends_in_period(struct span text)
{
	size_t width = last_width(text);
	if (!span_is_digits(span_cut_last_word(&text)))
		return false;
	struct span before = last_word(text);
	if (width >= PERIOD_WIDTH || is_id_pair(before) || is_cpu(before))
		return true;
	if (!is_id(before) || (width >= TID_WIDTH && may_be_name(text)))
		return false;
	return text.len > COMM_WIDTH + before.len ||
	       (last_width(text) >= TID_WIDTH && before.len > 2);
}

static bool has_padded_comm(struct span line)
{
	return line.len > COMM_WIDTH + 1 && line.ptr[0] == ' ' && line.ptr[COMM_WIDTH - 1] != ' ' &&
	       line.ptr[COMM_WIDTH] == ' ';
}

/* The fields up to the event, or else up to the sampled address, or else the whole line. */
static struct span cut_untimed_fields(struct span line, struct perf_header *header)
{
	bool padded = has_padded_comm(line);
	struct span rest = span_drop(line, padded ? COMM_WIDTH : 0), previous = SPAN("");
	for (struct span word; (word = span_cut_word(&rest)).len; previous = word) {
		struct span upto = span_take(line, line.len - rest.len);
		struct span fields = span_take(line, word.ptr - line.ptr);
		bool last = !span_trim(rest).len;
		if (span_starts(word, "PERF_RECORD_") ||
		    (is_address(word) && last_width(upto) >= ADDRESS_WIDTH)) {
			header->rest = span_drop(line, span_trim_end(fields).len);
			return fields;
		}
		if ((is_id_or_cpu(previous) || last || (padded && !previous.len)) &&
		    span_eat_end(&word, ":")) {
			header->event = word;
			header->rest = rest;
			return fields;
		}
	}
	return line;
}

static enum perf_header_kind parse_untimed(struct span line, struct perf_header *header)
{
	struct span fields = cut_untimed_fields(line, header);
	if (ends_in_period(fields))
		header->has_period = span_to_u64(span_cut_last_word(&fields), &header->period);
	parse_thread(fields, header);

	bool numbered = header->tid.len || header->has_period;
	bool nothing_more = !span_trim(header->rest).len;
	struct perf_frame frame;
	/* The kernel keeps 15 bytes of a name. The lines of --header may end in a number too. */
	bool named = header->comm.len < COMM_WIDTH && !span_starts(line, "# ");
	if (named && has_padded_comm(line) &&
	    (numbered || header->event.len || perf_parse_sampled_frame(header, &frame)))
		return PERF_HEADER_SURE;
	if (named && numbered && nothing_more && (header->event.len || span_ends(line, " ")))
		return PERF_HEADER_SURE;
	return numbered || header->event.len ? PERF_HEADER_POSSIBLE : PERF_HEADER_NONE;
}

/* Finds the word that is the time. */
static bool parse_timed(struct span line, struct perf_header *header)
{
	for (size_t end = 0, colon;
	     (colon = span_find_char(span_drop(line, end), ':')) != SPAN_NONE;) {
		end += colon + 1;
		struct span before = span_take(line, end);
		if ((end == line.len || line.ptr[end] == ' ') &&
		    parse_time(span_cut_last_word(&before), &header->time_ns)) {
			parse_thread(before, header);
			parse_after_time(span_drop(line, end), header);
			return true;
		}
	}
	return false;
}

enum perf_header_kind perf_parse_header(struct span line, struct perf_header *header)
{
	struct span none = SPAN("");
	*header = (struct perf_header){none, none, none, none, .rest = none};
	enum perf_header_kind kind =
		parse_timed(line, header) ? PERF_HEADER_SURE : parse_untimed(line, header);
	bool side_band =
		!header->event.len && span_starts(span_trim_start(header->rest), "PERF_RECORD_");
	return side_band ? PERF_HEADER_SIDE_BAND : kind;
}

bool perf_parse_sampled_frame(const struct perf_header *header, struct perf_frame *frame)
{
	/* Registers, instructions and branches come after the function. */
	static const char *const later_fields[] = {" ABI:", " ilen:", " insn:", "\t", " 0x"};
	struct span text = header->rest;

	/* A data address comes before the instruction's, and is padded like it. */
	struct span found = SPAN(""), rest = text;
	for (struct span word; (word = span_cut_word(&rest)).len;) {
		struct span upto = span_take(text, text.len - rest.len);
		bool first = word.ptr == span_trim_start(text).ptr;
		bool padded = last_width(upto) >= ADDRESS_WIDTH;
		/* Or it ends the line as a physical address, after the function. */
		bool trailing = found.len && !span_trim(rest).len;
		if (is_address(word) && !trailing &&
		    (padded || (first && span_ends(span_trim_end(text), ")"))))
			found = span_drop(text, word.ptr - text.ptr);
	}
	for (size_t i = 0; i < COUNT_OF(later_fields); i++)
		found = span_take(found, span_find(found, later_fields[i]));
	rest = found;
	if (is_address(span_cut_last_word(&rest)) && span_ends(span_trim_end(rest), ")"))
		found = rest;
	return perf_parse_frame(found, frame);
}

/* The name and the number after it, if one space parts them and a name can be that long. */
static struct span name_with_id(const struct perf_header *header)
{
	struct span comm = header->comm, tid = header->tid;
	if (!tid.len || header->pid.len)
		return SPAN("");
	if (!comm.len)
		return tid;
	struct span both = {comm.ptr, tid.ptr + tid.len - comm.ptr};
	bool fits =
		both.len == comm.len + 1 + tid.len && both.len < COMM_WIDTH && tid.ptr[-1] == ' ';
	return fits ? both : SPAN("");
}

void perf_header_take_id_as_name(struct perf_header *header)
{
	struct span name = name_with_id(header);
	if (name.len) {
		header->comm = name;
		header->tid = SPAN("");
	}
}

/* Other programs imitate perf without its padding, and pasting may squeeze it. */
static bool keeps_padding(struct span fields, struct span next_line)
{
	for (struct span rest = fields, word; (word = span_cut_word(&rest)).len;) {
		size_t width = last_width(span_take(fields, fields.len - rest.len)) -
			       (word.ptr == fields.ptr + 1);
		uint64_t time_ns;
		if (parse_time(word, &time_ns) ? width < TIME_WIDTH
					       : span_is_digits(word) && width < PERIOD_WIDTH)
			return false;
	}
	struct span rest = next_line;
	return span_ends(fields, " ") && is_address(span_cut_word(&rest)) &&
	       next_line.len - rest.len == 1 + ADDRESS_WIDTH;
}

enum id_evidence {
	ID_UNCERTAIN,
	ID_ABSENT,
	ID_PRESENT,
};

static enum id_evidence weigh_id(struct span line, const struct perf_header *header,
				 struct span next_line)
{
	if (!header->tid.len)
		return ID_ABSENT;
	size_t end = header->tid.ptr + header->tid.len - line.ptr;
	if (has_padded_comm(line) && (header->comm.len || end == COMM_WIDTH))
		return end == COMM_WIDTH ? ID_ABSENT : end > COMM_WIDTH ? ID_PRESENT : ID_UNCERTAIN;
	if (!name_with_id(header).len || (line.ptr[0] == ' ' && end != COMM_WIDTH))
		return ID_PRESENT;
	bool narrow = header->tid.len < TID_WIDTH;
	return narrow && keeps_padding(span_drop(line, end), next_line) ? ID_ABSENT : ID_UNCERTAIN;
}

bool perf_text_lacks_ids(struct span head)
{
	bool absent = false;
	/* The last line may be cut. */
	if (head.len)
		span_cut_last_line(&head);
	while (head.len) {
		struct span line = span_cut(&head, '\n'), rest = head;
		span_eat_end(&line, "\r");
		if (!line.len || line.ptr[0] == '\t' || line.ptr[0] == '#')
			continue;
		struct span next_line = span_cut(&rest, '\n');
		struct perf_header header;
		enum perf_header_kind kind = perf_parse_header(line, &header);
		bool framed = span_starts(next_line, "\t") && span_ends(line, " ");
		if (kind == PERF_HEADER_SIDE_BAND || (kind != PERF_HEADER_SURE && !framed))
			continue;
		enum id_evidence evidence = weigh_id(line, &header, next_line);
		if (evidence == ID_PRESENT)
			return false;
		absent |= evidence == ID_ABSENT;
	}
	return absent;
}
