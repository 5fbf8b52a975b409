/* Writes a recording in the form that `perf script` prints. */
#include "core/base/text.h"
#include "record/model/naming.h"
#include "record/model/quality.h"
#include "record/record.h"
#include "symbols/generated/jit.h"
#include "symbols/spelling.h"

#include <inttypes.h>

#define MARKER_START "\t               0 "
#define MARKER_END " ([unknown])\n"
#define MARKER_LINE(name) MARKER_START name MARKER_END

/* An address's lines, as a run in writer.lines. */
struct address_text {
	size_t start, len;
	bool ends_stack; /* it holds a function of --skip-after */
};

struct writer {
	const struct recording *recording;
	struct address_text *texts;
	struct buffer lines, name;
};

static bool skips_after(struct writer *writer, struct span symbol)
{
	const struct naming_options *options = &writer->recording->options->naming;
	struct buffer function = {0};
	spelling_add_function(&function, &options->symbols, symbol);
	writer->name.len = 0;
	text_add_frame(&writer->name, buffer_span(&function));
	buffer_release(&function);
	return naming_skips_after(options, buffer_span(&writer->name));
}

/* A symbol of generated code is written as it is, for the reader to take apart. This gives its part
 * from the innermost function of --skip-after on, and sets `*ends_stack` if there is one. */
static struct span cut_generated(struct writer *writer, struct span symbol, bool *ends_stack)
{
	for (struct span rest = symbol;
	     rest.len && writer->recording->options->naming.skip_after.count;) {
		struct span from = rest, as_java = rest;
		if (skips_after(writer, spelling_cut_function(&rest, false)) ||
		    skips_after(writer, spelling_cut_function(&as_java, true))) {
			symbol = from;
			*ends_stack = true;
		}
	}
	return symbol;
}

/* A reader makes a placeholder from the module, unless that would differ from ours. */
static bool has_own_placeholder(const struct writer *writer, const struct module *module)
{
	return module && (writer->recording->options->naming.symbols.split_unnamed ||
			  span_starts(span_of(module_path(module)), "["));
}

static void add_frame_line(struct writer *writer, const struct recording_address *address,
			   const struct symbol_frame *frame, bool *ends_stack)
{
	struct buffer *out = &writer->lines;
	bool is_generated = address->module && module_kind(address->module) == MODULE_JIT;
	buffer_printf(out, "\t%16" PRIx64 " ",
		      is_generated ? jit_runtime_addr(address->elf_vaddr) : address->elf_vaddr);
	struct symbol_frame shown = *frame;
	if (is_generated && frame->stored)
		shown.name = cut_generated(writer, span_of(frame->stored), ends_stack).ptr;
	else
		*ends_stack = naming_skips_after(&writer->recording->options->naming,
						 span_of(frame->name));
	writer->name.len = 0;
	if (frame->name || has_own_placeholder(writer, address->module))
		module_add_frame_name(&writer->name, address->module, &shown);
	else
		buffer_add_string(&writer->name, FRAME_UNKNOWN);
	text_add_on_one_line(out, buffer_span(&writer->name));
	if (frame->name && frame->symbol_start && frame->symbol_start <= address->elf_vaddr)
		buffer_printf(out, "+0x%" PRIx64, address->elf_vaddr - frame->symbol_start);
	buffer_add_string(out, " (");
	const char *module = address->module ? module_path(address->module) : FRAME_UNKNOWN;
	text_add_on_one_line(out, span_of(frame->inlined && frame->name ? "inlined" : module));
	buffer_add_string(out, ")\n");
}

static struct address_text text_of(struct writer *writer, uint32_t address)
{
	const struct recording *recording = writer->recording;
	struct address_text *text = &writer->texts[address];
	if (text->len)
		return *text;
	struct address_names names = naming_get(recording->naming, address);
	text->start = writer->lines.len;
	for (size_t i = 0; i < names.count && !text->ends_stack; i++)
		add_frame_line(writer, &recording->addresses.items[address], &names.frames[i],
			       &text->ends_stack);
	text->len = writer->lines.len - text->start;
	return *text;
}

static void add_frames(struct writer *writer, struct buffer *out,
		       const struct recording_stack *stack)
{
	const struct recording *recording = writer->recording;
	if ((stack->blocked || stack->ready) && stack->leaf == RECORDING_NONE)
		buffer_add_string(out, MARKER_LINE(FRAME_UNSEEN));
	struct address_text text = {0};
	for (uint32_t at = stack->leaf; at != RECORDING_NONE && !text.ends_stack;) {
		text = text_of(writer, recording->frames.items[at].address);
		buffer_add(out,
			   span_take(span_drop(buffer_span(&writer->lines), text.start), text.len));
		at = recording->frames.items[at].caller;
	}
	if (stack->end != UNWIND_ROOT && !text.ends_stack)
		buffer_add_string(out, MARKER_LINE(FRAME_TRUNCATED));
	if (text.ends_stack && !recording->options->naming.include_tid)
		buffer_add_string(out, MARKER_LINE(FRAME_SKIPPED));
}

static void add_sample(struct writer *writer, struct buffer *out,
		       const struct recording_sample *sample)
{
	const struct recording *recording = writer->recording;
	const struct recording_stack *stack = &recording->stacks.items[sample->stack];
	const struct recording_thread *thread = &recording->threads.items[stack->thread];
	struct span name = span_trim(span_of(recording_root_name(recording, thread)));
	text_add_on_one_line(out, name.len ? name : SPAN(FRAME_UNKNOWN));
	if (recording->options->naming.include_tid)
		buffer_printf(out, "-%d/%d", (int)thread->pid, (int)thread->tid);
	buffer_printf(out, " %d/%d %" PRIu64 ".%06" PRIu64 ": %10" PRIu64 " %s: \n",
		      (int)thread->pid, (int)thread->tid, sample->time_ns / 1000000000,
		      sample->time_ns % 1000000000 / 1000, sample->weight,
		      recording->event ? recording->event : "samples");

	if (stack->blocked)
		buffer_add_string(out, MARKER_LINE(FRAME_BLOCKED));
	if (stack->ready)
		buffer_add_string(out, MARKER_LINE(FRAME_READY));
	if (stack->waker) {
		add_frames(writer, out, &recording->stacks.items[stack->waker - 1]);
		writer->name.len = 0;
		recording_name_waker(recording, stack, &writer->name);
		buffer_add_string(out, MARKER_START);
		text_add_on_one_line(out, buffer_span(&writer->name));
		buffer_add_string(out, MARKER_END);
	}
	add_frames(writer, out, stack);
	buffer_add_char(out, '\n');
}

static void add_comment(struct buffer *out, const char *key, const char *text)
{
	buffer_printf(out, "# %s : ", key);
	text_add_on_one_line(out, span_of(text));
	buffer_add_char(out, '\n');
}

static void add_note(void *out, const char *note)
{
	add_comment(out, "note", note);
}

void record_write_script(struct recording *recording, struct output *output)
{
	recording_finish(recording);
	if (recording->command)
		add_comment(output_buffer(output), "command", recording->command);
	quality_notes(recording, add_note, output_buffer(output));

	struct writer writer = {.recording = recording};
	writer.texts = mem_zalloc(recording->addresses.count, sizeof *writer.texts);
	for (size_t i = 0; i < recording->samples.count; i++) {
		add_sample(&writer, output_buffer(output), &recording->samples.items[i]);
		output_drain(output);
	}
	free(writer.texts);
	buffer_release(&writer.lines);
	buffer_release(&writer.name);
}
