#include "collapse/formats/detection.h"

#include "collapse/formats/lookalikes.h"
#include "collapse/text/json_input.h"

/* Detection looks further only if it must: perf's header and side-band records can be long. */
#define FIRST_LOOK_BYTES (16u << 10)
#define LAST_LOOK_BYTES (4u << 20)
#define BINARY_LOOK_BYTES 512
#define TAR_MAGIC_OFFSET 257

struct verdict {
	const struct format *format; /* NULL if none matches */
	enum format_match match;
};

/* A NUL alone may be damage to a text, and so may a run of them after whole lines. */
static bool is_binary(struct span head)
{
	size_t nul = span_find_char(head, '\0');
	if (nul == SPAN_NONE)
		return false;
	char lowest = nul < span_find_char(head, '\n') ? '\0' : '\1';
	struct span after = span_take(span_drop(head, nul + 1), BINARY_LOOK_BYTES);
	for (size_t i = 0; i < after.len; i++)
		if (after.ptr[i] >= lowest && after.ptr[i] < '\t')
			return true;
	return false;
}

/* Text that lies within a binary file, or within JSON, says nothing of what the file is. */
static enum format_match match_of(const struct format *format, struct span head)
{
	if (format->may_be_binary)
		return format->detect(head);
	bool binary = is_binary(head);
	enum format_match match =
		format->detect(binary ? span_take(head, span_find_char(head, '\0')) : head);
	bool doubtful = binary || (!format->is_json && json_input_is_all(head));
	return match == MATCH_WEAK && doubtful ? MATCH_NO : match;
}

static struct verdict detect(struct span head)
{
	struct verdict best = {0};
	for (const struct format *const *row = formats; *row && best.match != MATCH_SURE; row++) {
		enum format_match match = match_of(*row, head);
		if (match > best.match)
			best = (struct verdict){*row, match};
	}
	return best;
}

static bool refuse_program(const char *name, struct span head, struct error *err)
{
	if (!span_starts(head, "\177ELF") && !span_starts(head, "#!/"))
		return true;
	if (strcmp(name, "stdin") == 0)
		return error_set(err, "stdin holds a program, not a profile");
	return error_set(err,
			 "%s is a program, not a profile. To profile it, run: flamegraph -- %s%s",
			 name, strchr(name, '/') ? "" : "./", name);
}

static const char *unpacker_for(struct span head)
{
	if (span_starts(head, "\3757zXZ"))
		return "xzcat";
	if (span_starts(head, "BZh") && span_starts(span_drop(head, 4), "1AY&SY"))
		return "bzcat";
	if (span_starts(head, "\4\"M\30"))
		return "lz4cat";
	if (span_starts(head, "PK\3\4"))
		return "unzip -p";
	return span_starts(span_drop(head, TAR_MAGIC_OFFSET), "ustar") ? "tar -xOf" : NULL;
}

static void explain_unknown(const char *name, struct span head, struct error *err)
{
	const char *explanation = lookalike_explain_unclaimed(head);
	struct buffer known = {0};
	format_add_names(&known);
	struct span rest = span_trim_start(head);
	struct span line = span_take(span_trim_end(span_cut(&rest, '\n')), 80);
	if (unpacker_for(head))
		error_format(err, 0,
			     "%s is packed in a way other than gzip or zstd; pipe it in from "
			     "`%s FILE`",
			     name, unpacker_for(head));
	else if (is_binary(head))
		error_format(err, 0, "%s: a binary file that is no known profile format", name);
	else if (explanation)
		error_format(err, 0, "%s %s", name, explanation);
	else if (json_input_is_all(head))
		error_format(err, 0,
			     "%s: not a known profile format. It is JSON, but not that of V8, "
			     "samply, the Firefox Profiler or speedscope.",
			     name);
	else
		error_format(err, 0,
			     "%s: not a known profile format; it starts with \"%.*s\"\n"
			     "The formats are %s. Folded stacks look like \"main;parse 12\". To "
			     "read what there is of one, pass --input-format NAME.",
			     name, SPAN_ARG(line), buffer_string(&known));
	buffer_release(&known);
}

static const struct format *settle_asked(const char *name, const struct format *asked,
					 enum format_match match, struct verdict found,
					 struct buffer *doubt, struct error *err)
{
	if (found.format && found.match == MATCH_SURE && match == MATCH_NO) {
		error_format(err, 0,
			     "%s: wrong format: this is %s, not %s. `stackcollapse` and "
			     "`flamegraph` read it as it is.",
			     name, found.format->summary, asked->summary);
		return NULL;
	}
	if (found.format && found.format != asked && found.match >= match)
		buffer_printf(doubt, "%s was read as %s, as asked, but looks like %s", name,
			      asked->summary, found.format->summary);
	return asked;
}

const struct format *detection_choose(struct input *input, const struct format *asked,
				      struct buffer *doubt, struct error *err)
{
	const char *name = input_name(input), *lookalike = NULL;
	struct verdict found = {0};
	enum format_match match = MATCH_NO;
	struct span head;
	for (size_t size = FIRST_LOOK_BYTES; size <= LAST_LOOK_BYTES; size *= 16) {
		if (!input_peek(input, size, &head, err) || !refuse_program(name, head, err))
			return NULL;
		match = asked ? match_of(asked, head) : MATCH_NO;
		lookalike = lookalike_explain(head);
		found = detect(head);
		if (lookalike || found.format || head.len < size)
			break;
	}
	if (lookalike && match != MATCH_NO) {
		buffer_printf(doubt, "%s was read as %s, as asked, but it %s", name, asked->summary,
			      lookalike);
		return asked;
	}
	if (lookalike)
		error_format(err, 0, "%s %s", name, lookalike);
	else if (!span_trim(head).len)
		error_format(err, 0, "%s is empty: there are no samples.%s%s", name,
			     asked && asked->empty_hint ? " " : "",
			     asked && asked->empty_hint ? asked->empty_hint : "");
	else if (asked && (found.format || !is_binary(head)))
		return settle_asked(name, asked, match, found, doubt, err);
	else if (found.format)
		return found.format;
	else
		explain_unknown(name, head, err);
	return NULL;
}
