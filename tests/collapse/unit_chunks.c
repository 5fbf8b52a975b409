/* Seeded properties of the threaded readers: weight is conserved, and neither the output nor the
 * notes depend on the threads, the chunk size, or whether the input is a file or a stream. */
#include "collapse/collapse.h"
#include "collapse/export/folded_write.h"
#include "collapse/formats/format.h"
#include "core/base/hash.h"
#include "tests/kit/check.h"

#define RECORDS 150

static uint64_t seed;

static unsigned pick(unsigned count)
{
	return hash_u64(++seed) % count;
}

static const char *any_name(void)
{
	static const char *const names[] = {"f", "f2", "f x", "g<a, b>", "_ZN1m1hEv", "a->b"};
	return names[pick(COUNT_OF(names))];
}

static unsigned any_depth(void)
{
	return pick(20) ? pick(5) : pick(200);
}

static const char *any_line_end(void)
{
	return pick(4) ? "\n" : "\r\n";
}

/* Each adds a record, and gives the weight that should count. */
static unsigned add_perf(struct buffer *text)
{
	unsigned period = 1 + pick(1000);
	bool other = text->len && !pick(5);
	if (!pick(15))
		buffer_add_string(text, "Warning: something happened\n");
	buffer_printf(text, "%s %u 4.%06u: %u %s: \n", pick(2) ? "java" : "dead beef", pick(9),
		      pick(1000000), period, other ? "faults" : "cycles:u");
	for (unsigned depth = any_depth(); depth; depth--) {
		buffer_printf(text, "%s%x %s+0x4 (/m)%s", pick(9) ? "\t" : "    ", 0x1000 + pick(3),
			      any_name(), any_line_end());
		if (!pick(9))
			buffer_printf(text, "  m.c:%u\n", 1 + pick(3));
	}
	if (pick(5))
		buffer_add_string(text, any_line_end());
	return other ? 0 : period;
}

static unsigned add_dtrace(struct buffer *text)
{
	unsigned count = 1 + pick(1000);
	if (!pick(15))
		buffer_add_string(text, "dtrace: 3 drops\n");
	for (unsigned depth = any_depth(); depth; depth--)
		buffer_printf(text, "   m`%s+0x%u%s%s", any_name(), pick(3), any_line_end(),
			      pick(9) ? "" : "\n");
	buffer_printf(text, "   %u\n\n", count);
	return count;
}

static unsigned add_folded(struct buffer *text)
{
	unsigned count = 1 + pick(1000);
	if (!pick(15))
		buffer_add_string(text, pick(2) ? "f;f2;no count\n" : "# f;f2;f\n");
	for (unsigned depth = any_depth(); depth; depth--)
		buffer_printf(text, "%s;", any_name());
	buffer_printf(text, "%s %u%s", pick(9) ? any_name() : "f 7", count, any_line_end());
	return count;
}

static void check_sorted(struct span folded)
{
	for (struct span previous = SPAN(""); folded.len;) {
		struct span stack = span_cut(&folded, '\n');
		stack = span_take(stack, span_find_last_char(stack, ' '));
		CHECK(span_compare(previous, stack) < 0);
		previous = stack;
	}
}

/* Gives the folded stacks and then the notes. */
static void fold(struct input *input, const struct collapse_options *options, uint64_t total,
		 struct buffer *result)
{
	struct error err;
	struct profile *profile = collapse_input(input, options, &err);
	input_close(input);
	result->len = 0;
	if (!CHECK(profile)) {
		fprintf(stderr, "%s\n", err.message);
		return;
	}
	CHECK(profile->total.whole == total);
	struct output *output = output_to_buffer(result);
	folded_write(profile, output);
	output_discard(output);
	check_sorted(buffer_span(result));
	for (size_t i = 0; i < profile->notes.count; i++)
		buffer_add_string(result, profile->notes.items[i]);
	profile_free(profile);
}

static void check_format(const struct format *format, unsigned (*add_record)(struct buffer *))
{
	static const size_t chunk_sizes[] = {1, 37, 500, 9000};
	struct buffer text = {0}, want = {0}, got = {0};
	uint64_t total = 0;
	for (unsigned i = 0; i < RECORDS; i++)
		total += add_record(&text);
	text.len -= pick(2);
	struct error err;
	struct output *file = output_open("input", 0, &err);
	output_write(file, buffer_span(&text));
	CHECK(output_commit(file, &err));

	struct collapse_options options = {.format = format, .threads = 1, .chunk_bytes = text.len};
	options.include_offset = format == &format_dtrace && pick(2);
	options.naming.symbols.lines = format == &format_perf && pick(2);
	fold(input_open("input", &err), &options, total, &want);
	for (size_t i = 0; i < COUNT_OF(chunk_sizes); i++) {
		options.chunk_bytes = chunk_sizes[i];
		options.threads = 1 + pick(5);
		fold(input_open("input", &err), &options, total, &got);
		CHECK(span_equal(buffer_span(&got), buffer_span(&want)));
		fold(input_from_memory("input", buffer_span(&text), &err), &options, total, &got);
		CHECK(span_equal(buffer_span(&got), buffer_span(&want)));
	}
	buffer_release(&text);
	buffer_release(&want);
	buffer_release(&got);
}

int main(void)
{
	for (unsigned round = 0; round < 8; round++) {
		check_format(&format_perf, add_perf);
		check_format(&format_dtrace, add_dtrace);
		check_format(&format_folded, add_folded);
	}
	return check_result();
}
