#include "collapse/text/reader.h"

#include "core/base/bounds.h"
#include "core/base/text.h"
#include "demangle/demangle.h"
#include "demangle/function_name.h"
#include "symbols/spelling.h"

#define QUOTED_BYTES 80

/* The name that each distinct text gave. Most texts give themselves, and are not stored again. */
struct memo {
	ARRAY(bool) unchanged; /* by the profile's name_id */
	struct names *texts;
	ARRAY(name_id) names;
};

struct reader_cache {
	struct memo labels, symbols, threads;
	struct buffer scratch;
};

void reader_init(struct reader *reader, struct input *input, struct profile *profile,
		 const struct collapse_options *options)
{
	*reader = (struct reader){.input = input, .profile = profile, .options = options};
	reader->cache = mem_zalloc(1, sizeof *reader->cache);
}

static void memo_release(struct memo *memo)
{
	names_free(memo->texts);
	free(memo->names.items);
	free(memo->unchanged.items);
}

void reader_release(struct reader *reader)
{
	if (reader->cache) {
		memo_release(&reader->cache->labels);
		memo_release(&reader->cache->symbols);
		memo_release(&reader->cache->threads);
		buffer_release(&reader->cache->scratch);
	}
	free(reader->cache);
	buffer_release(&reader->first_skipped);
	*reader = (struct reader){0};
}

typedef void spelling(struct buffer *out, struct span text, const struct symbol_options *options);

static name_id learn(struct reader *reader, struct memo *memo, struct span text, spelling *spell)
{
	struct buffer *spelled = &reader->cache->scratch;
	spelled->len = 0;
	spell(spelled, text, &reader->options->naming.symbols);
	name_id name = profile_name(reader->profile, buffer_span(spelled));
	if (span_equal(names_text(reader->profile->names, name), text)) {
		while (memo->unchanged.count <= name)
			ARRAY_PUSH(&memo->unchanged, false);
		memo->unchanged.items[name] = true;
	} else {
		memo->texts = memo->texts ? memo->texts : names_new();
		names_intern(memo->texts, text);
		ARRAY_PUSH(&memo->names, name);
	}
	return name;
}

static name_id recall(struct reader *reader, struct memo *memo, struct span text, spelling *spell)
{
	if (text.len > MAX_NAME_BYTES) {
		reader->name_too_long = true;
		text = SPAN("");
	}
	name_id name = names_find(reader->profile->names, text);
	if (name < memo->unchanged.count && memo->unchanged.items[name])
		return name;
	name_id seen = memo->texts ? names_find(memo->texts, text) : NAME_NONE;
	return seen != NAME_NONE ? memo->names.items[seen] : learn(reader, memo, text, spell);
}

static void spell_label(struct buffer *out, struct span text, const struct symbol_options *options)
{
	if (!options->no_demangle)
		demangle_text(out, text);
	else
		buffer_add(out, text);
}

static void spell_symbol(struct buffer *out, struct span text, const struct symbol_options *options)
{
	size_t tick = span_find_char(text, '`');
	size_t module_len = tick == SPAN_NONE ? 0 : tick + 1;
	buffer_add(out, span_take(text, module_len));
	spelling_add_function(out, options, span_drop(text, module_len));
}

static void spell_thread(struct buffer *out, struct span text, const struct symbol_options *options)
{
	(void)options;
	buffer_add(out, text);
	for (size_t i = 0; i < out->len; i++)
		if (out->data[i] == ' ')
			out->data[i] = '_';
}

name_id reader_label(struct reader *reader, struct span text)
{
	return recall(reader, &reader->cache->labels, text, spell_label);
}

name_id reader_symbol(struct reader *reader, struct span text)
{
	return recall(reader, &reader->cache->symbols, function_name_drop_offset(text),
		      spell_symbol);
}

name_id reader_thread(struct reader *reader, struct span text)
{
	reader->profile->rooted_at_threads = true;
	return recall(reader, &reader->cache->threads, text, spell_thread);
}

void reader_skip(struct reader *reader, uint64_t line_number, struct span line)
{
	if (reader->skipped_count++ && line_number >= reader->first_skipped_line)
		return;
	reader->first_skipped_line = line_number;
	reader->first_skipped.len = 0;
	line = span_trim(line);
	text_add_terminal(&reader->first_skipped, span_take(line, QUOTED_BYTES));
	if (line.len > QUOTED_BYTES)
		buffer_add_string(&reader->first_skipped, "...");
}

void reader_merge(struct reader *into, const struct reader *from)
{
	if (from->skipped_count &&
	    (!into->skipped_count || from->first_skipped_line < into->first_skipped_line)) {
		into->first_skipped_line = from->first_skipped_line;
		into->first_skipped.len = 0;
		buffer_add(&into->first_skipped, buffer_span(&from->first_skipped));
	}
	into->skipped_count += from->skipped_count;
	into->name_too_long |= from->name_too_long;
	into->profile->rooted_at_threads |= from->profile->rooted_at_threads;
	profile_merge_stacks(into->profile, from->profile);
}

void reader_set_error(const struct reader *reader, struct error *err, uint64_t line_number,
		      const char *format, ...)
{
	struct buffer message = {0};
	buffer_add_string(&message, input_name(reader->input));
	if (line_number)
		buffer_printf(&message, ":%llu", (unsigned long long)line_number);
	buffer_add_string(&message, ": ");
	va_list arguments;
	va_start(arguments, format);
	buffer_vprintf(&message, format, arguments);
	va_end(arguments);
	error_format(err, 0, "%s", buffer_string(&message));
	buffer_release(&message);
}
