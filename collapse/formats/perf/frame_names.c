#include "collapse/formats/perf/frame_names.h"

#include "demangle/function_name.h"
#include "symbols/spelling.h"

name_id frame_names_thread(struct frame_names *names, const struct perf_header *header)
{
	const struct collapse_options *options = names->reader->options;
	if (!options->naming.include_pid && !options->naming.include_tid)
		return reader_thread(names->reader, header->comm);
	names->text.len = 0;
	spelling_add_thread(&names->text, &options->naming, header->comm, header->pid, header->tid);
	return reader_thread(names->reader, buffer_span(&names->text));
}

static void parse_location(struct frame_names *names, struct span location, struct frame_info *info)
{
	struct span file;
	if (!perf_parse_location(location, &file, &info->line))
		return;
	names->file.len = 0;
	buffer_add(&names->file, file);
	info->file = buffer_string(&names->file);
}

static name_id name_placeholder(struct frame_names *names, const struct frame_place *place)
{
	buffer_add_char(&names->text, '[');
	buffer_add(&names->text,
		   place->module.len ? span_base_name(place->module) : SPAN("unknown"));
	buffer_add_char(&names->text, ']');
	spelling_add_address(&names->text, &names->reader->options->naming, place);
	return profile_name(names->reader->profile, buffer_span(&names->text));
}

static void push_frame(struct frame_names *names, name_id name, const struct frame_place *place,
		       struct frame_info info)
{
	const struct naming_options *options = &names->reader->options->naming;
	struct profile *profile = names->reader->profile;
	struct span function = names_text(profile->names, name);
	if (naming_skips_after(options, function)) {
		names->frames.count = 0;
		names->ends_stack = true;
	}
	names->text.len = 0;
	buffer_add(&names->text, function);
	spelling_add_place(&names->text, options, place);
	if (names->text.len > function.len)
		name = profile_name(profile, buffer_span(&names->text));
	profile_offer_frame(profile, name, info);
	ARRAY_PUSH(&names->frames, name);
}

void frame_names_frame(struct frame_names *names, const struct perf_frame *frame,
		       struct span location, bool in_java)
{
	ARRAY_RESERVE(&names->frames, 1);
	names->frames.count = 0;
	names->text.len = names->module.len = 0;
	names->ends_stack = span_is(frame->symbol, FRAME_SKIPPED);
	names->saw_skipped |= names->ends_stack;
	if (names->ends_stack)
		return;

	struct frame_info info = {0};
	if (!span_is(frame->module, FRAME_UNKNOWN) && !span_is(frame->module, "inlined"))
		buffer_add(&names->module, frame->module);
	info.module = names->module.len ? buffer_string(&names->module) : NULL;
	parse_location(names, location, &info);
	struct frame_place place = {buffer_span(&names->module), frame->address, span_of(info.file),
				    info.line};

	struct span rest = function_name_drop_offset(frame->symbol);
	if (!rest.len || span_is(rest, FRAME_UNKNOWN)) {
		push_frame(names, name_placeholder(names, &place), &place, info);
		return;
	}
	for (; rest.len; place.is_listed_inline = true)
		push_frame(names,
			   reader_symbol(names->reader, spelling_cut_function(&rest, in_java)),
			   &place, info);
}

void frame_names_release(struct frame_names *names)
{
	free(names->frames.items);
	buffer_release(&names->text);
	buffer_release(&names->module);
	buffer_release(&names->file);
}
