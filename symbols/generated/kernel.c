/* The kernel and its loadable modules, named by kallsyms. */
#include "symbols/module/module_kinds.h"

#include "core/io/lines.h"

#include <fcntl.h>
#include <sys/utsname.h>
#include <unistd.h>

#define OUR_KALLSYMS "/proc/kallsyms"
/* kallsyms has no sizes. This keeps the last function before a gap from naming all of it. */
#define MAX_FUNCTION_BYTES (256u << 10)
#define READ_STEP (64u << 10)

struct kernel {
	struct module module;
	char *anchor;
	char *other_release; /* if that is all that tells it from ours */
	uint64_t anchor_addr;
	uint64_t shift; /* from the recording's addresses to the table's */
	int names_fd;	/* from a privileged part; or -1 */
	bool is_read;
	enum module_status status;
	char *problem;
};

struct kallsyms_line {
	uint64_t addr;
	char type;
	struct span name;
	bool in_loadable_module;
};

/* "ffffffffc0a01000 t name\t[module]" */
static bool parse_line(struct span text, struct kallsyms_line *line)
{
	if (!span_hex_to_u64(span_cut_word(&text), &line->addr))
		return false;
	struct span type = span_cut_word(&text);
	line->name = span_cut_word(&text);
	line->type = type.len == 1 ? type.ptr[0] : 0;
	line->in_loadable_module = span_trim(text).len;
	return line->type && line->name.len;
}

static void add_line(struct kernel *kernel, const struct kallsyms_line *line)
{
	struct symbol_table *table = &kernel->module.symbols;
	if (kernel->anchor && !line->in_loadable_module && span_is(line->name, kernel->anchor))
		kernel->shift = line->addr - kernel->anchor_addr;
	/* In another boot, loadable modules have moved by amounts of their own. The padding before
	 * each function never runs. */
	if (!strchr("tTwW", line->type) || (kernel->shift && line->in_loadable_module) ||
	    span_starts(line->name, "__pfx_"))
		return;
	struct symbol symbol = {arena_copy(&table->arena, line->name).ptr, .open_ended = true};
	symbol.scope = line->type == 'T'   ? SYMBOL_GLOBAL
		       : line->type == 't' ? SYMBOL_LOCAL
					   : SYMBOL_WEAK;
	/* Markers such as _stext and __entry_text_start share an address with a function. */
	if (line->name.ptr[0] == '_' &&
	    (span_ends(line->name, "text") || span_ends(line->name, "text_start")))
		symbol.scope = SYMBOL_LOCAL;
	uint64_t end = line->addr + MAX_FUNCTION_BYTES;
	symbol_table_add(table, line->addr, end > line->addr ? end : UINT64_MAX, symbol);
}

static void fail(struct kernel *kernel, enum module_status status, char *problem)
{
	kernel->status = status;
	kernel->problem = problem;
}

/* Opening it anew, even through /proc/self/fd, would lose the rights that it was opened with. */
static struct input *open_handed_over(int fd, struct buffer *text, struct error *err)
{
	for (ssize_t got; (got = read(fd, buffer_reserve(text, READ_STEP), READ_STEP)) > 0;)
		text->len += got;
	return input_from_memory(OUR_KALLSYMS, buffer_span(text), err);
}

static void read_kallsyms(struct kernel *kernel, const char *path)
{
	struct error err;
	struct buffer handed_over = {0};
	struct lines lines = {
		.input = kernel->names_fd >= 0 && strcmp(path, OUR_KALLSYMS) == 0
				 ? open_handed_over(kernel->names_fd, &handed_over, &err)
				 : input_open(path, &err)};
	bool is_hidden = false, was_read = lines.input;
	for (struct span text; lines.input && lines_next(&lines, &text);) {
		struct kallsyms_line line;
		if (!parse_line(text, &line))
			continue;
		if (line.addr) {
			add_line(kernel, &line);
		} else if ((line.type | 0x20) == 't') {
			is_hidden = true;
			break;
		}
	}
	was_read = was_read && lines_finish(&lines, &err);
	input_close(lines.input);
	buffer_release(&handed_over);
	symbol_table_finish(&kernel->module.symbols);

	if (!was_read)
		fail(kernel, MODULE_MISSING,
		     mem_format("The kernel's names could not be read: %s.", err.message));
	else if (is_hidden)
		fail(kernel, MODULE_STRIPPED, mem_format("%s hides the kernel's addresses.", path));
	else if (!kernel->module.symbols.ranges.count)
		fail(kernel, MODULE_CORRUPT, mem_format("%s lists no kernel functions.", path));
}

static void read_symbols(struct kernel *kernel)
{
	const struct module *module = &kernel->module;
	struct build_id ours = build_id_of_kernel();
	char *copy = search_perf_cache_path(&module->build_id, "kallsyms");
	if (module->options->kallsyms)
		read_kallsyms(kernel, module->options->kallsyms);
	else if (kernel->other_release)
		fail(kernel, MODULE_MISMATCH,
		     mem_format("This machine's kernel symbols were refused: the recording is of "
				"Linux %s.",
				kernel->other_release));
	else if (!ours.size || build_id_equal(&ours, &module->build_id))
		read_kallsyms(kernel, OUR_KALLSYMS);
	else if (copy && access(copy, R_OK) == 0)
		read_kallsyms(kernel, copy);
	else
		fail(kernel, MODULE_MISMATCH,
		     mem_format(
			     "This machine's kernel symbols were refused: its build id is %s, not "
			     "%s.",
			     build_id_text(&ours).hex, build_id_text(&module->build_id).hex));
	free(copy);

	struct range_index *ranges = &kernel->module.symbols.ranges;
	for (size_t i = 0; kernel->shift && i < ranges->count; i++) {
		ranges->items[i].start -= kernel->shift;
		ranges->items[i].end -= kernel->shift;
	}
	range_index_sort(ranges);
	kernel->is_read = true;
}

static const struct range *find(struct module *module, uint64_t runtime_addr)
{
	struct kernel *kernel = (struct kernel *)module;
	if (!kernel->is_read)
		read_symbols(kernel);
	return range_index_find(&module->symbols.ranges, runtime_addr);
}

static enum module_status assess(struct module *module, struct buffer *out)
{
	struct kernel *kernel = (struct kernel *)module;
	find(module, 0);
	buffer_add(out, span_of(kernel->problem));
	module->is_doubtful = kernel->status == MODULE_MISMATCH;
	module->need = kernel->status == MODULE_COMPLETE ? NEED_NOTHING : NEED_KALLSYMS;
	return kernel->status;
}

static void release(struct module *module)
{
	struct kernel *kernel = (struct kernel *)module;
	if (kernel->names_fd >= 0)
		close(kernel->names_fd);
	free(kernel->anchor);
	free(kernel->other_release);
	free(kernel->problem);
}

struct module *kernel_new(const struct kernel_request *request,
			  const struct symbol_options *options)
{
	static const struct module_methods methods = {
		.find = find, .assess = assess, .release = release};
	struct module *module = module_new(sizeof(struct kernel), &methods, MODULE_KERNEL,
					   "[kernel.kallsyms]", options);
	struct kernel *kernel = (struct kernel *)module;
	struct utsname here;
	if (request->build_id.size)
		module->build_id = request->build_id;
	else if (request->release && uname(&here) == 0 &&
		 strcmp(request->release, here.release) != 0)
		kernel->other_release = mem_strdup(request->release);
	else
		module->build_id = build_id_of_kernel();
	if (request->anchor && request->anchor_addr)
		kernel->anchor = mem_strdup(request->anchor);
	kernel->anchor_addr = request->anchor_addr;
	kernel->names_fd = request->has_fd ? fcntl(request->fd, F_DUPFD_CLOEXEC, 0) : -1;
	module->is_proven = options->kallsyms;
	return module;
}
