#include "collapse/formats/perf/frame_names.h"

#include "demangle/function_name.h"

name_id frame_names_thread(struct frame_names *names, const struct perf_header *header)
{
	const struct collapse_options *options = names->reader->options;
	if (!options->naming.include_pid && !options->naming.include_tid)
		return reader_thread(names->reader, header->comm);
	struct buffer *text = &names->text;
	text->len = 0;
	buffer_add(text, header->comm.len ? header->comm : SPAN(FRAME_UNKNOWN));
	buffer_add_char(text, '-');
	buffer_add(text, header->pid.len ? header->pid : SPAN("?"));
	if (options->naming.include_tid) {
		buffer_add_char(text, '/');
		buffer_add(text, header->tid.len ? header->tid : SPAN("?"));
	}
	return reader_thread(names->reader, buffer_span(text));
}

/* As in other tools, the vDSO counts as the kernel's code. */
static bool is_kernel(struct span module)
{
	struct span file = span_base_name(module);
	return span_starts(module, "[") || span_starts(file, "vmlinux") || span_ends(file, ".ko") ||
	       span_contains(file, ".ko.");
}

static bool is_jit(struct span module)
{
	struct span file = span_base_name(module);
	return (span_starts(file, "perf-") && span_ends(file, ".map")) ||
	       (span_starts(file, "jitted-") && span_ends(file, ".so"));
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

static void add_placeholder(struct buffer *text, const struct perf_frame *frame, struct span module,
			    bool with_address)
{
	buffer_add_char(text, '[');
	buffer_add(text, module.len ? span_base_name(module) : SPAN("unknown"));
	if (with_address)
		buffer_printf(text, " <%.*s>", SPAN_ARG(frame->address));
	buffer_add_char(text, ']');
}

static void push_frame(struct frame_names *names, name_id name, const char *suffix,
		       struct frame_info info)
{
	const struct collapse_options *options = names->reader->options;
	struct profile *profile = names->reader->profile;
	if (string_list_has(&options->naming.skip_after, names_text(profile->names, name))) {
		names->frames.count = 0;
		names->ends_stack = true;
	}
	bool located = options->naming.symbols.lines && info.file;
	if (located || *suffix) {
		names->text.len = 0;
		buffer_add(&names->text, names_text(profile->names, name));
		if (located)
			buffer_printf(&names->text, ":%s:%u", info.file, info.line);
		buffer_add_string(&names->text, suffix);
		name = profile_name(profile, buffer_span(&names->text));
	}
	profile_offer_frame(profile, name, info);
	ARRAY_PUSH(&names->frames, name);
}

void frame_names_frame(struct frame_names *names, const struct perf_frame *frame,
		       struct span location, bool in_java)
{
	const struct collapse_options *options = names->reader->options;
	names->frames.count = 0;
	names->ends_stack = false;
	names->text.len = names->module.len = 0;

	struct frame_info info = {0};
	if (!span_is(frame->module, FRAME_UNKNOWN) && !span_is(frame->module, "inlined"))
		buffer_add(&names->module, frame->module);
	info.module = names->module.len ? buffer_string(&names->module) : NULL;
	parse_location(names, location, &info);
	struct span module = buffer_span(&names->module);
	const char *suffix = options->naming.annotate_kernel && is_kernel(module) ? "_[k]"
			     : options->naming.annotate_jit && is_jit(module)	  ? "_[j]"
										  : "";

	struct span rest = function_name_drop_offset(frame->symbol);
	if (!rest.len || span_is(rest, FRAME_UNKNOWN)) {
		add_placeholder(&names->text, frame, module, options->naming.include_addresses);
		push_frame(names, profile_name(names->reader->profile, buffer_span(&names->text)),
			   suffix, info);
		return;
	}
	for (; rest.len; suffix = "_[i]") {
		struct span symbol = function_name_cut_inlined(&rest);
		/* The JVM writes a class as "Ljava/io/File;". */
		if (in_java && span_find_char(symbol, '/') != SPAN_NONE)
			span_eat(&symbol, "L");
		push_frame(names, reader_symbol(names->reader, symbol), suffix, info);
	}
}

void frame_names_release(struct frame_names *names)
{
	free(names->frames.items);
	buffer_release(&names->text);
	buffer_release(&names->module);
	buffer_release(&names->file);
}
