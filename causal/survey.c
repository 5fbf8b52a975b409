#include "causal/survey.h"

#include "collapse/analysis/functions.h"
#include "demangle/function_name.h"

#include <unistd.h>

void survey_init(struct survey *survey, bool by_line)
{
	*survey = (struct survey){
		.profile = profile_new(),
		.labels = names_new(),
		.by_line = by_line,
		.folder = getcwd(NULL, 0),
	};
	ARRAY_PUSH(&survey->places, (struct place_frames){0});
}

void survey_release(struct survey *survey)
{
	profile_free(survey->profile);
	names_free(survey->labels);
	free(survey->codes.items);
	free(survey->code_of_frame.items);
	free(survey->seen_ns.items);
	free(survey->folder);
	free(survey->places.items);
	free(survey->frames.items);
	intmap_release(&survey->steps);
	free(survey->found.items);
	buffer_release(&survey->text);
}

name_id survey_code(struct survey *survey, struct span label)
{
	name_id code = names_intern(survey->labels, label);
	if (code == survey->codes.count)
		ARRAY_PUSH(&survey->codes, (struct code){code, NAME_NONE, code});
	return code;
}

/* Generic instances are one function. A closure is not its parent: it is often a thread's body. */
void survey_add_function_label(struct buffer *out, struct span name)
{
	if (span_contains(name, "::{"))
		function_name_add_without_generics(out, name);
	else
		functions_add_name(out, name);
}

static struct span short_path(const struct survey *survey, const char *path)
{
	struct span rest = span_of(path);
	if (survey->folder && span_eat(&rest, survey->folder) && span_eat(&rest, "/"))
		return rest;
	return span_of(path);
}

static name_id code_of(struct survey *survey, const struct symbol_frame *frame)
{
	if (!frame->name)
		return NAME_NONE;
	struct buffer *text = &survey->text;
	text->len = 0;
	survey_add_function_label(text, span_of(frame->name));
	name_id function = survey_code(survey, buffer_span(text));
	text->len = 0;
	functions_add_name(text, span_of(frame->name));
	name_id family = survey_code(survey, buffer_span(text));
	survey->codes.items[function].family = family;
	if (!frame->file)
		return function;
	struct span file = short_path(survey, frame->file);
	if (!survey->by_line || !frame->line) {
		name_id where = survey_code(survey, file);
		survey->codes.items[function].where = where;
		return function;
	}
	text->len = 0;
	buffer_printf(text, "%.*s:%u", SPAN_ARG(file), frame->line);
	name_id line = survey_code(survey, buffer_span(text));
	survey->codes.items[line].function = survey->codes.items[line].where = function;
	return line;
}

/* The code behind a progress point belongs to the line that visits it. */
static bool is_instrumentation(const struct symbol_frame *frame)
{
	struct span file = span_of(frame->file), name = span_of(frame->name);
	span_eat(&name, "<");
	return span_ends(file, "/coz.h") || span_ends(file, "flamekit/causal.h") ||
	       span_starts(name, "coz::") || span_starts(name, "stackcausal::");
}

static name_id intern_frame(struct survey *survey, struct span text)
{
	name_id name = profile_name(survey->profile, text);
	while (survey->code_of_frame.count <= name)
		ARRAY_PUSH(&survey->code_of_frame, NAME_NONE);
	return name;
}

static name_id name_frame(struct survey *survey, struct module *module,
			  const struct symbol_frame *frame)
{
	survey->text.len = 0;
	module_add_frame_name(&survey->text, module, frame);
	name_id name = intern_frame(survey, buffer_span(&survey->text));
	if (profile_frame(survey->profile, name).module)
		return name;
	profile_offer_frame(survey->profile, name,
			    (struct frame_info){module_path(module), frame->file, frame->line});
	name_id code = code_of(survey, frame);
	survey->code_of_frame.items[name] = code;
	return name;
}

void survey_add_place(struct survey *survey, struct module *module, uint64_t elf_vaddr)
{
	struct place_frames place = {.first = (uint32_t)survey->frames.count};
	survey->found.count = 0;
	if (module)
		module_frames(module, elf_vaddr, &survey->found);
	for (size_t i = survey->found.count;
	     i-- > 0 && !is_instrumentation(&survey->found.items[i]);) {
		name_id name = name_frame(survey, module, &survey->found.items[i]);
		ARRAY_PUSH(&survey->frames, name);
		place.count++;
	}
	ARRAY_PUSH(&survey->places, place);
}

bool survey_place_is_in(const struct survey *survey, uint32_t place, name_id code)
{
	struct place_frames frames = survey->places.items[place];
	for (uint32_t i = 0; code != NAME_NONE && i < frames.count; i++)
		if (survey->code_of_frame.items[survey->frames.items[frames.first + i]] == code)
			return true;
	return false;
}

static node_id step_down(struct survey *survey, node_id node, uint32_t place)
{
	uint64_t key = (uint64_t)node << 32 | place;
	uint32_t known = intmap_get(&survey->steps, key);
	if (known != INTMAP_NONE)
		return known;
	struct place_frames frames = survey->places.items[place];
	for (uint32_t i = 0; i < frames.count; i++)
		node = profile_child(survey->profile, node, survey->frames.items[frames.first + i]);
	intmap_put(&survey->steps, key, node);
	return node;
}

void survey_forget_samples(struct survey *survey)
{
	for (size_t node = 0; node < survey->profile->nodes.count; node++)
		survey->profile->nodes.items[node].self = weight_of(0);
	survey->profile->total = weight_of(0);
	survey->seen_ns.count = 0;
	survey->cpu_ns = survey->cut_ns = 0;
}

void survey_add_sample(struct survey *survey, const struct shared_sample *sample, uint64_t now_ns)
{
	uint32_t cpu_ns = sample->cpu_ns, depth = sample->depth;
	node_id node = PROFILE_ROOT;
	if (sample->cut || depth >= SHARED_SAMPLE_DEPTH)
		node = profile_child(survey->profile, node,
				     intern_frame(survey, SPAN(FRAME_TRUNCATED)));
	for (uint32_t i = depth < SHARED_SAMPLE_DEPTH ? depth : SHARED_SAMPLE_DEPTH; i-- > 0;) {
		uint32_t place = sample->places[i];
		if (place < survey->places.count)
			node = step_down(survey, node, place);
	}
	survey->cpu_ns += cpu_ns;
	survey->cut_ns += sample->cut ? cpu_ns : 0;
	if (node == PROFILE_ROOT)
		return;
	profile_add_untimed(survey->profile, node, weight_of(cpu_ns));
	while (survey->seen_ns.count <= node)
		ARRAY_PUSH(&survey->seen_ns, 0);
	survey->seen_ns.items[node] = now_ns;
}
