#include "record/model/interpreters.h"

#include "record/model/naming.h"

#define NOTABLE_PERCENT 10
#define FIRST_MINOR_WITH_TRAMPOLINES 12

/* What a frame and its callers hold. */
struct traits {
	const struct module *python; /* the interpreter, if it is running a function */
	bool has_generated_code;
};

static struct traits add_traits(const struct recording *recording, uint32_t address,
				struct traits traits)
{
	const struct module *module = recording->addresses.items[address].module;
	struct address_names names = naming_get(recording->naming, address);
	traits.has_generated_code |= module && module_kind(module) == MODULE_JIT;
	if (span_starts(span_of(names.frames[names.count - 1].name), "_PyEval_EvalFrame"))
		traits.python = module;
	return traits;
}

/* From "python3.11" or "libpython3.11.so.1.0". One that is linked into a program does not tell. */
static bool is_too_old(const struct module *python)
{
	struct span name = span_base_name(span_of(module_path(python)));
	span_eat(&name, "lib");
	if (span_eat(&name, "python3."))
		return strtol(name.ptr, NULL, 10) < FIRST_MINOR_WITH_TRAMPOLINES;
	return span_starts(name, "python2");
}

void interpreters_note(const struct recording *recording, struct note_list *notes)
{
	struct traits *of_frame = mem_alloc(recording->frames.count, sizeof *of_frame);
	for (size_t i = 0; i < recording->frames.count; i++) {
		struct recording_frame frame = recording->frames.items[i];
		of_frame[i] = add_traits(recording, frame.address,
					 frame.caller == RECORDING_NONE ? (struct traits){0}
									: of_frame[frame.caller]);
	}
	const struct module *python = NULL;
	uint64_t plain = 0, shown = 0;
	for (size_t i = 0; i < recording->stacks.count; i++) {
		const struct recording_stack *stack = &recording->stacks.items[i];
		if (!stack->weight || stack->leaf == RECORDING_NONE ||
		    !of_frame[stack->leaf].python)
			continue;
		*(of_frame[stack->leaf].has_generated_code ? &shown : &plain) += stack->weight;
		if (!of_frame[stack->leaf].has_generated_code)
			python = of_frame[stack->leaf].python;
	}
	free(of_frame);

	/* Even with the flag, the interpreter starts up without. */
	double share = python ? 100 * (double)plain / (double)recording->total_weight : 0;
	if (share < NOTABLE_PERCENT || shown > plain / 10)
		return;
	struct buffer note = {0};
	buffer_printf(&note, "%.1f%% of the stacks run Python, and show none of its functions.",
		      share);
	remedy_append(&note, is_too_old(python) ? REMEDY_NEWER_PYTHON : REMEDY_MAP_PYTHON, 0);
	note_list_add(notes, buffer_string(&note));
	buffer_release(&note);
}
