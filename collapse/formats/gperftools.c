/* The profiles of gperftools. A CPU profile is machine words: a header, records of a count, a depth
 * and that many addresses, and an end mark. A heap profile is text:
 *
 *	heap profile:     50:  5000000 [    50:  5000000] @ heapprofile
 *	    50:  5000000 [    50:  5000000] @ 0x55fee2ead1a8 0x55fee2ead1bf
 *
 * Both end with the process's mappings. */
#include "collapse/formats/address_dump.h"

enum {
	HEADER_WORDS = 5,
	PERIOD_WORD = 3,
};

struct words {
	struct span rest;
	size_t size;
	bool big_endian;
};

static bool next_word(struct words *words, uint64_t *value)
{
	*value = 0;
	if (words->rest.len < words->size)
		return false;
	for (size_t i = 0; i < words->size; i++) {
		size_t at = words->big_endian ? i : words->size - 1 - i;
		*value = *value << 8 | (unsigned char)words->rest.ptr[at];
	}
	words->rest = span_drop(words->rest, words->size);
	return true;
}

/* The header is 0, 3, 0, the period and 0, which also tells the size and order of a word. */
static bool start_words(struct span bytes, struct words *words)
{
	for (unsigned kind = 0; kind < 4; kind++) {
		*words = (struct words){bytes, kind < 2 ? 8 : 4, kind % 2};
		unsigned at = 0;
		for (uint64_t word; at < HEADER_WORDS && next_word(words, &word); at++)
			if (at == PERIOD_WORD ? !word : word != (at == 1 ? 3 : 0))
				break;
		if (at == HEADER_WORDS)
			return true;
	}
	return false;
}

static void parse_cpu_profile(struct address_dump *dump, struct words words)
{
	for (uint64_t count, depth; next_word(&words, &count) && next_word(&words, &depth);) {
		if (depth > words.rest.len / words.size)
			return;
		uint64_t address = 0;
		for (uint64_t i = 0; i < depth && next_word(&words, &address); i++)
			ARRAY_PUSH(&dump->addresses, address);
		address_dump_end_stack(dump, count);
		if (!count && !address) {
			while (words.rest.len)
				address_dump_take_mapping(dump, span_cut(&words.rest, '\n'));
			return;
		}
	}
}

static bool read_cpu_profile(struct address_dump *dump, struct reader *reader, struct error *err)
{
	struct buffer bytes = {0};
	struct words words;
	bool ok = input_read_all(reader->input, &bytes, err);
	if (ok && start_words(buffer_span(&bytes), &words))
		parse_cpu_profile(dump, words);
	buffer_release(&bytes);
	return ok;
}

/* Go's heap profiles as text say "heap/", and are named in comments. */
static bool parse_heap_header(struct span line, uint64_t *sample_bytes)
{
	*sample_bytes = 0;
	if (!span_eat(&line, "heap profile:"))
		return false;
	span_cut(&line, '@');
	line = span_trim(line);
	return span_eat(&line, "heap_v2/")
		       ? span_to_u64(line, sample_bytes)
		       : span_is(line, "heapprofile") || span_is(line, "growth");
}

static bool on_heap_line(struct line_parser *parser, struct span line, void *context)
{
	struct address_dump *dump = context;
	struct span text = span_trim(line);
	uint64_t number;
	if (parse_heap_header(text, &number)) {
		dump->sample_bytes = (double)number;
		return address_dump_flush(dump, parser->reader, parser->err);
	}
	if (!text.len || address_dump_take_mapping(dump, text))
		return true;
	if (address_dump_cut_counts(dump, &text, &number) && span_eat(&text, "@") &&
	    address_dump_parse_stack(dump, text))
		address_dump_end_stack(dump, number);
	else
		line_skip(parser, line);
	return true;
}

static bool read_gperftools(struct reader *reader, struct error *err)
{
	struct address_dump dump = {0};
	struct span head;
	struct words words;
	bool ok = input_peek(reader->input, HEADER_WORDS * sizeof(uint64_t), &head, err);
	if (ok && start_words(head, &words))
		ok = read_cpu_profile(&dump, reader, err);
	else if (ok)
		ok = address_dump_start_heap(&dump, reader, err) &&
		     line_format_read(reader, on_heap_line, NULL, &dump, err);
	ok = ok && address_dump_flush(&dump, reader, err);
	address_dump_release(&dump);
	return ok;
}

static bool is_heap_header(struct span line)
{
	uint64_t sample_bytes;
	return parse_heap_header(line, &sample_bytes);
}

static enum format_match detect(struct span head)
{
	struct words words;
	struct span text = span_take(head, span_find_char(head, '\0'));
	return start_words(head, &words) || line_format_any(text, is_heap_header) ? MATCH_SURE
										  : MATCH_NO;
}

const struct format format_gperftools = {
	.name = "gperftools",
	.summary = "a CPU or heap profile of gperftools",
	.example = "LD_PRELOAD=libprofiler.so.0 CPUPROFILE=app.prof ./app; "
		   "stackcollapse-gperftools app.prof",
	.options = address_dump_options,
	.may_be_binary = true,
	.reads_binaries = true,
	.detect = detect,
	.read = read_gperftools,
	.empty_hint = "A CPU profile is written when the program exits normally. For memory that "
		      "has been freed, pass --sample-index alloc_space.",
};
