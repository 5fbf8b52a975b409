#include "symbols/spelling.h"

#include "demangle/function_name.h"

static void add_id(struct buffer *out, char separator, struct span id)
{
	buffer_add_char(out, separator);
	buffer_add(out, id.len ? id : SPAN("?"));
}

void spelling_add_thread(struct buffer *out, const struct naming_options *options, struct span name,
			 struct span pid, struct span tid)
{
	name = span_trim(name).len ? span_trim(name) : SPAN("[unknown]");
	for (size_t i = 0; i < name.len; i++)
		buffer_add_char(out, name.ptr[i] == ' ' ? '_' : name.ptr[i]);
	if (options->include_pid || options->include_tid)
		add_id(out, '-', pid);
	if (options->include_tid)
		add_id(out, '/', tid);
}

bool spelling_is_java(struct span thread_name)
{
	return span_is(thread_name, "java");
}

struct span spelling_cut_function(struct span *symbol, bool is_java)
{
	struct span function = function_name_cut_inlined(symbol);
	/* The JVM writes a class as "Ljava/io/File;". */
	if (is_java && span_find_char(function, '/') != SPAN_NONE)
		span_eat(&function, "L");
	return function;
}

void spelling_add_function(struct buffer *out, const struct symbol_options *options,
			   struct span symbol)
{
	if (options->instances)
		function_name_add_instance(out, symbol, !options->no_demangle);
	else
		function_name_add_frame(out, symbol, !options->no_demangle);
}

void spelling_add_address(struct buffer *out, const struct naming_options *options,
			  const struct frame_place *place)
{
	if (!options->include_addresses)
		return;
	out->len--;
	buffer_printf(out, " <%.*s>]", SPAN_ARG(place->address));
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

void spelling_add_place(struct buffer *out, const struct naming_options *options,
			const struct frame_place *place)
{
	if (options->symbols.lines && place->file.len && place->line)
		buffer_printf(out, ":%.*s:%u", SPAN_ARG(place->file), place->line);
	if (place->is_listed_inline)
		buffer_add_string(out, "_[i]");
	else if (options->annotate_kernel && is_kernel(place->module))
		buffer_add_string(out, "_[k]");
	else if (options->annotate_jit && is_jit(place->module))
		buffer_add_string(out, "_[j]");
}
