/* objdump is given the bytes that we hold and not a path, since the file may have been replaced. */
#include "flamegraph/report/disassembly.h"

#include "core/io/process.h"

#include <elf.h>
#include <inttypes.h>
#include <sys/utsname.h>

#define MNEMONIC_COLUMNS 7

static const struct architecture {
	unsigned machine;
	const char *uname, *objdump_name;
} architectures[] = {
	{EM_X86_64, "x86_64", "i386:x86-64"},
	{EM_AARCH64, "aarch64", "aarch64"},
};

static char *objdump_for(const struct architecture *architecture)
{
	struct utsname here;
	if (span_of(getenv("OBJDUMP")).len)
		return mem_strdup(getenv("OBJDUMP"));
	if (uname(&here) == 0 && strcmp(here.machine, architecture->uname) != 0)
		return mem_format("%s-linux-gnu-objdump", architecture->uname);
	return mem_strdup("objdump");
}

static bool run_objdump(struct module *module, const struct code_range *function,
			struct buffer *listing, struct error *err)
{
	const struct architecture *architecture = NULL;
	for (size_t i = 0; i < COUNT_OF(architectures); i++)
		if (architectures[i].machine == module_machine(module))
			architecture = &architectures[i];
	struct span code =
		span_take(module_code(module, function->start), function->end - function->start);
	if (!architecture || !code.len)
		return error_set(err, "the machine code of %s is not at hand", module_path(module));

	char *objdump = objdump_for(architecture);
	char *origin = mem_format("--adjust-vma=0x%" PRIx64, function->start);
	const char *argv[] = {objdump, "-D",	     "-z", "--no-show-raw-insn",
			      "-b",    "binary",     "-m", architecture->objdump_name,
			      origin,  "/dev/stdin", NULL};
	bool ok = process_capture((char *const *)argv, code, listing, err) ||
		  error_set(err,
			    "%s\n--asm needs GNU objdump, from the package binutils; "
			    "$OBJDUMP may name one",
			    err->message);
	free(origin);
	free(objdump);
	return ok;
}

/* "  1a2b:\tcall   0x1c00" */
static bool parse_line(struct span line, uint64_t *address, struct span *text)
{
	struct span label = span_trim(span_cut(&line, '\t'));
	*text = span_trim(line);
	return text->len && span_eat_end(&label, ":") && span_hex_to_u64(label, address);
}

static void add_target(struct buffer *out, struct module *module, const struct code_range *function,
		       struct span text)
{
	struct span last = span_cut_last_word(&text);
	uint64_t address;
	struct code_range target;
	if (!span_starts(last, "0x") || !span_hex_to_u64(last, &address) ||
	    (address >= function->start && address < function->end) ||
	    !listing_function_at(module, address, &target) || !target.name)
		return;
	buffer_printf(out, " <%s", target.name);
	if (address != target.start)
		buffer_printf(out, "+0x%" PRIx64, address - target.start);
	buffer_add_char(out, '>');
}

static void add_tidied(struct buffer *out, struct span text)
{
	struct span mnemonic = span_cut_word(&text);
	buffer_printf(out, "%-*.*s", text.len ? MNEMONIC_COLUMNS - 1 : 0, SPAN_ARG(mnemonic));
	for (struct span word; (word = span_cut_word(&text)).len;)
		buffer_printf(out, " %.*s", SPAN_ARG(word));
}

bool disassembly_visit(struct module *module, const struct code_range *function,
		       void (*visit)(void *context, const struct instruction *instruction),
		       void *context, struct error *err)
{
	struct buffer listing = {0}, tidy = {0};
	bool ok = run_objdump(module, function, &listing, err);
	/* An instruction is passed on once the next has shown where it ends. */
	struct instruction pending = {0};
	for (struct span rest = buffer_span(&listing); ok && (rest.len || pending.text.len);) {
		uint64_t address = function->end;
		struct span text = SPAN("");
		if (rest.len && !parse_line(span_cut(&rest, '\n'), &address, &text))
			continue;
		pending.end = address;
		if (pending.text.len)
			visit(context, &pending);
		tidy.len = 0;
		add_tidied(&tidy, text);
		add_target(&tidy, module, function, text);
		pending = (struct instruction){address, .text = buffer_span(&tidy)};
	}
	buffer_release(&listing);
	buffer_release(&tidy);
	return ok;
}
