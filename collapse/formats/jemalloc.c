/* jemalloc's heap dumps. Each stack has its totals, and then those of each thread:
 *
 *	heap_v2/524288
 *	  t*: 34: 3815609 [0: 0]
 *	@ 0x7f19746a2630 0x5604d8e5b1a8
 *	  t*: 33: 3736752 [0: 0]
 *	  t0: 33: 3736752 [0: 0]
 *
 *	MAPPED_LIBRARIES:
 */
#include "collapse/formats/address_dump.h"

struct jemalloc {
	struct address_dump dump;
	bool has_stack;
};

static bool parse_header(struct span line, uint64_t *sample_bytes)
{
	return span_eat(&line, "heap_v2/") && span_to_u64(line, sample_bytes);
}

static bool on_line(struct line_parser *parser, struct span line, void *context)
{
	struct jemalloc *jemalloc = context;
	struct address_dump *dump = &jemalloc->dump;
	struct span text = span_trim(line);
	uint64_t number;
	if (parse_header(text, &number)) {
		dump->sample_bytes = (double)number;
		jemalloc->has_stack = false;
		return address_dump_flush(dump, parser->reader, parser->err);
	}
	bool known = true;
	if (span_eat(&text, "@")) {
		known = jemalloc->has_stack = address_dump_parse_stack(dump, text);
	} else if (span_eat(&text, "t")) {
		struct span thread = span_cut(&text, ':');
		known = (span_is(thread, "*") || span_is_digits(thread)) &&
			address_dump_cut_counts(dump, &text, &number);
		if (known && jemalloc->has_stack && span_is(thread, "*"))
			address_dump_end_stack(dump, number);
		jemalloc->has_stack = false;
	} else if (text.len && !span_starts(text, "f:")) { /* the sizes of live objects */
		known = address_dump_take_mapping(dump, text);
	}
	if (!known)
		line_skip(parser, line);
	return true;
}

static bool read_jemalloc(struct reader *reader, struct error *err)
{
	struct jemalloc jemalloc = {0};
	bool ok = address_dump_start_heap(&jemalloc.dump, reader, err) &&
		  line_format_read(reader, on_line, NULL, &jemalloc, err) &&
		  address_dump_flush(&jemalloc.dump, reader, err);
	address_dump_release(&jemalloc.dump);
	return ok;
}

static bool is_header(struct span line)
{
	uint64_t sample_bytes;
	return parse_header(line, &sample_bytes);
}

static enum format_match detect(struct span head)
{
	return line_format_any(head, is_header) ? MATCH_SURE : MATCH_NO;
}

const struct format format_jemalloc = {
	.name = "jemalloc",
	.summary = "a heap dump of jemalloc",
	.example =
		"MALLOC_CONF=prof:true,prof_final:true ./app; stackcollapse-jemalloc jeprof.*.heap",
	.options = address_dump_options,
	.reads_binaries = true,
	.detect = detect,
	.read = read_jemalloc,
	.empty_hint = "A lower lg_prof_sample in MALLOC_CONF samples more often, and alloc_space "
		      "and alloc_objects need prof_accum:true.",
};
