/* Prints the frames at each address on stdin, and then the module's status, for tests to compare
 * with other symbolisers. Each frame is a line "NAME<tab>FILE:LINE"; a blank line ends an address.
 */
#include "core/base/diag.h"
#include "symbols/catalogue.h"
#include "symbols/listing.h"

#include <inttypes.h>
#include <stdio.h>

struct settings {
	const char *build_id;
	unsigned pid, jit;
	bool kernel, list;
	uint64_t anchor_addr;
};

static bool parse_address(void *field, const char *text, struct error *err)
{
	return span_hex_to_u64(span_of(text), field) || error_set(err, "not an address");
}

static const struct option_spec option_table[] = {
	{"build-id", 0, OPTION_TEXT, offsetof(struct settings, build_id), "HEX", "require this id"},
	{"pid", 0, OPTION_UNSIGNED, offsetof(struct settings, pid), "PID", "a live process"},
	{"jit", 0, OPTION_UNSIGNED, offsetof(struct settings, jit), "PID", "its generated code"},
	{"kernel", 0, OPTION_FLAG, offsetof(struct settings, kernel), NULL, "the kernel"},
	{"text-at", 0, OPTION_CUSTOM, offsetof(struct settings, anchor_addr), "HEX",
	 "where the kernel's _text lay", .parse = parse_address},
	{"list", 0, OPTION_FLAG, offsetof(struct settings, list), NULL, "list functions and lines"},
	{0},
};

static struct module *open_module(struct catalogue *catalogue, const struct settings *settings,
				  const char *path)
{
	struct build_id id = {0};
	uint64_t byte;
	for (struct span hex = span_of(settings->build_id);
	     id.size < BUILD_ID_MAX && span_hex_to_u64(span_take(hex, 2), &byte);
	     hex = span_drop(hex, 2))
		id.bytes[id.size++] = byte;
	if (settings->jit)
		return catalogue_jit(catalogue, settings->jit, settings->pid);
	if (settings->kernel)
		return catalogue_kernel(
			catalogue, &(struct kernel_request){id, "_text", settings->anchor_addr});
	return catalogue_open(catalogue, &(struct module_request){path, id, .pid = settings->pid});
}

static void print_frames(struct module *module)
{
	struct symbol_frames frames = {0};
	struct buffer name = {0};
	for (uint64_t vaddr; scanf("%" SCNx64, &vaddr) == 1; fflush(stdout)) {
		module_frames(module, vaddr, &frames);
		for (size_t i = 0; i < frames.count; i++) {
			const struct symbol_frame *frame = &frames.items[i];
			name.len = 0;
			module_add_frame_name(&name, module, frame);
			printf("%s\t%s:%u\n", buffer_string(&name),
			       frame->file ? frame->file : "??", frame->line);
		}
		puts("");
	}
	free(frames.items);
	buffer_release(&name);
}

static void print_function(void *out, const struct code_range *range)
{
	fprintf(out, "%s\t%" PRIx64 "\t%" PRIx64 "\t%s\n", range->inlined ? "inlined" : "function",
		range->start, range->end, range->name);
}

static void print_line(void *out, const struct line_range *row)
{
	fprintf(out, "line\t%" PRIx64 "\t%" PRIx64 "\t%s:%u\n", row->start, row->end, row->file,
		row->line);
}

static void print_status(struct module *module)
{
	static const char *const names[] = {"complete", "partial",  "no-debug-info", "stripped",
					    "corrupt",	"mismatch", "missing"};
	struct buffer text = {0};
	module_explain(module, &text);
	printf("%s%s: %s\n", names[module_status(module)],
	       module_is_doubtful(module) ? " refused" : "", buffer_string(&text));
	buffer_release(&text);
}

int main(int argc, char **argv)
{
	struct settings settings = {0};
	struct symbol_options options = {0};
	const struct option_group groups[] = {{"Module", option_table, &settings},
					      {"Symbols", symbol_option_table, &options},
					      {0}};
	const struct program program = {"symbols_lookup", "name addresses", "[FILE]", "", groups};
	struct arguments arguments = options_parse(&program, argc, argv);
	struct error err;
	struct catalogue *catalogue = catalogue_new(&options, &err);
	free(options.debug_dirs.items);
	if (!catalogue)
		return diag_fail(&err);

	const char *path = arguments.operand_count ? arguments.operands[0] : "[vdso]";
	struct module *module = open_module(catalogue, &settings, path);
	if (settings.list) {
		listing_functions(module, true, print_function, stdout);
		listing_lines(module, 0, UINT64_MAX, print_line, stdout);
		puts("");
	}
	print_frames(module);
	print_status(module);
	catalogue_free(catalogue);
	return EXIT_OK;
}
