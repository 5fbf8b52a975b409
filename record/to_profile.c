/* From a recording's addresses to a profile's names. */
#include "core/base/intmap.h"
#include "core/base/text.h"
#include "record/model/naming.h"
#include "record/model/quality.h"
#include "record/record.h"
#include "symbols/generated/jit.h"
#include "symbols/spelling.h"

#include <inttypes.h>
#include <stdio.h>

/* The names at one place, outermost first, as a run in converter.names. */
struct place_names {
	uint32_t first, count;
	/* Where in the run the innermost function of --skip-after is, plus one; else 0. */
	uint32_t skip_mark;
};

struct located_name {
	name_id name;
	uint32_t line;
	const char *file;
};

/* Where a frame or a stack is in the profile. */
struct position {
	node_id node;
	site_id site;
};

struct converter {
	const struct recording *recording;
	struct profile *profile;
	bool in_java; /* of the stack at hand, whose generated code then has other names */
	struct place_names *places; /* two for each: the second is for such code */
	ARRAY(struct located_name) names;
	/* With --skip-after: for each frame, whether it or a caller is such a function. */
	bool *below_skip[2];  /* by `in_java`; NULL until it is needed */
	struct intmap placed; /* a root node and a frame, to the frame's position under that root */
	ARRAY(struct position) positions;
	ARRAY(uint32_t) path;
	struct buffer text;
};

static bool is_generated(const struct module *module)
{
	return module && module_kind(module) == MODULE_JIT;
}

/* Adds the function that is spelled in `converter->text` to a run. */
static void add_function(struct converter *converter, const struct module *module,
			 const struct symbol_frame *frame, const struct frame_place *where,
			 struct place_names *run)
{
	const struct naming_options *options = &converter->recording->options->naming;
	struct profile *profile = converter->profile;
	struct buffer *text = &converter->text;
	run->count++;
	if (options->skip_after.count) {
		struct buffer clean = {0};
		text_add_frame(&clean, buffer_span(text));
		if (naming_skips_after(options, buffer_span(&clean)))
			run->skip_mark = run->count;
		buffer_release(&clean);
	}
	spelling_add_place(text, options, where);
	name_id name = profile_name(profile, buffer_span(text));
	ARRAY_PUSH(&converter->names, (struct located_name){name, frame->line, frame->file});
	if (module)
		profile_offer_frame(
			profile, name,
			(struct frame_info){module_path(module), frame->file, frame->line,
					    module_kind(module) == MODULE_KERNEL ? ORIGIN_KERNEL
										 : ORIGIN_UNKNOWN});
}

static void add_frame(struct converter *converter, const struct recording_address *address,
		      const struct symbol_frame *frame, struct place_names *run)
{
	const struct naming_options *options = &converter->recording->options->naming;
	const struct module *module = address->module;
	struct buffer *text = &converter->text;
	struct frame_place where = {
		.module = span_of(module ? module_path(module) : NULL),
		.file = span_base_name(span_of(frame->file)),
		.line = frame->line,
	};
	if (is_generated(module) && frame->stored) {
		for (struct span rest = span_of(frame->stored); rest.len;
		     where.is_listed_inline = true) {
			text->len = 0;
			spelling_add_function(text, &options->symbols,
					      spelling_cut_function(&rest, converter->in_java));
			add_function(converter, module, frame, &where, run);
		}
		return;
	}
	text->len = 0;
	char digits[24];
	if (frame->name || !module) {
		buffer_add_string(text, module ? frame->name : FRAME_UNKNOWN);
	} else {
		snprintf(digits, sizeof digits, "%" PRIx64,
			 is_generated(module) ? jit_runtime_addr(address->elf_vaddr)
					      : address->elf_vaddr);
		where.address = span_of(digits);
		module_add_frame_name(text, module,
				      &(struct symbol_frame){.symbol_start = frame->symbol_start});
		spelling_add_address(text, options, &where);
	}
	add_function(converter, module, frame, &where, run);
}

static struct place_names names_of(struct converter *converter, uint32_t frame)
{
	const struct recording *recording = converter->recording;
	uint32_t index = recording->frames.items[frame].address;
	const struct recording_address *address = &recording->addresses.items[index];
	struct place_names *place =
		&converter->places[2 * (size_t)naming_place(recording->naming, index) +
				   (converter->in_java && is_generated(address->module))];
	if (place->count)
		return *place;
	struct address_names found = naming_get(recording->naming, index);
	place->first = (uint32_t)converter->names.count;
	for (size_t i = found.count; i-- > 0;)
		add_frame(converter, address, &found.frames[i], place);
	return *place;
}

static bool is_below_skip(struct converter *converter, uint32_t frame)
{
	const struct recording *recording = converter->recording;
	bool **below = &converter->below_skip[converter->in_java];
	if (!recording->options->naming.skip_after.count || frame == RECORDING_NONE)
		return false;
	if (!*below) {
		*below = mem_alloc(recording->frames.count, sizeof(bool));
		for (uint32_t i = 0; i < recording->frames.count; i++) {
			uint32_t caller = recording->frames.items[i].caller;
			(*below)[i] = names_of(converter, i).skip_mark ||
				      (caller != RECORDING_NONE && (*below)[caller]);
		}
	}
	return (*below)[frame];
}

static node_id thread_node(struct converter *converter, const struct recording_thread *thread)
{
	const struct naming_options *options = &converter->recording->options->naming;
	char pid[16], tid[16];
	snprintf(pid, sizeof pid, "%d", (int)thread->pid);
	snprintf(tid, sizeof tid, "%d", (int)thread->tid);
	converter->text.len = 0;
	spelling_add_thread(&converter->text, options,
			    span_of(recording_root_name(converter->recording, thread)),
			    span_of(pid), span_of(tid));
	name_id name = profile_name(converter->profile, buffer_span(&converter->text));
	profile_offer_frame(converter->profile, name, (struct frame_info){.origin = ORIGIN_THREAD});
	/* What --skip-after has cut starts with a function. */
	converter->profile->rooted_at_threads = !options->skip_after.count || options->include_tid;
	return profile_child(converter->profile, PROFILE_ROOT, name);
}

static uint64_t node_key(const struct converter *converter, node_id root, uint32_t frame)
{
	return ((uint64_t)root << 1 | converter->in_java) << 32 | frame;
}

static struct position place_frame(struct converter *converter, node_id root, uint32_t leaf)
{
	const struct recording_frame *frames = converter->recording->frames.items;
	struct position position = {root};
	for (uint32_t at = leaf; at != RECORDING_NONE; at = frames[at].caller) {
		uint32_t known = intmap_get(&converter->placed, node_key(converter, root, at));
		if (known != INTMAP_NONE) {
			position = converter->positions.items[known];
			break;
		}
		ARRAY_PUSH(&converter->path, at);
		if (converter->below_skip[converter->in_java] && names_of(converter, at).skip_mark)
			break;
	}
	while (converter->path.count) {
		uint32_t frame = converter->path.items[--converter->path.count];
		struct place_names place = names_of(converter, frame);
		for (uint32_t i = place.skip_mark ? place.skip_mark - 1 : 0; i < place.count; i++) {
			struct located_name name = converter->names.items[place.first + i];
			position.node = profile_child(converter->profile, position.node, name.name);
			position.site = profile_site(converter->profile, position.site,
						     position.node, name.file, name.line);
		}
		intmap_put(&converter->placed, node_key(converter, root, frame),
			   (uint32_t)converter->positions.count);
		ARRAY_PUSH(&converter->positions, position);
	}
	return position;
}

/* The time is the waiter's, and so stays on the waiter's lines. */
static node_id place_waker(struct converter *converter, node_id node,
			   const struct recording_stack *stack)
{
	struct profile *profile = converter->profile;
	converter->text.len = 0;
	recording_name_waker(converter->recording, stack, &converter->text);
	name_id name = profile_name(profile, buffer_span(&converter->text));
	profile_set_frame(profile, name, (struct frame_info){.origin = ORIGIN_BLOCKED});
	node = profile_child(profile, node, name);
	const struct recording_stack *waker = &converter->recording->stacks.items[stack->waker - 1];
	if (waker->end != UNWIND_ROOT)
		node = profile_child(profile, node, profile_name(profile, SPAN(FRAME_TRUNCATED)));
	return place_frame(converter, node, waker->leaf).node;
}

static struct position place_stack(struct converter *converter, const struct recording_stack *stack,
				   node_id *thread_nodes)
{
	struct profile *profile = converter->profile;
	converter->in_java =
		spelling_is_java(span_of(converter->recording->threads.items[stack->thread].name));
	bool skips = is_below_skip(converter, stack->leaf);
	node_id node = PROFILE_ROOT;
	if (!skips || converter->recording->options->naming.include_tid) {
		if (!thread_nodes[stack->thread])
			thread_nodes[stack->thread] = thread_node(
				converter, &converter->recording->threads.items[stack->thread]);
		node = thread_nodes[stack->thread];
	}
	if (!skips && stack->end != UNWIND_ROOT)
		node = profile_child(profile, node, profile_name(profile, SPAN(FRAME_TRUNCATED)));
	bool waits = stack->blocked || stack->ready;
	if (waits && stack->leaf == RECORDING_NONE)
		node = profile_child(profile, node, profile_name(profile, SPAN(FRAME_UNSEEN)));
	struct position position = place_frame(converter, node, stack->leaf);
	if (stack->waker)
		position.node = place_waker(converter, position.node, stack);
	if (waits) {
		name_id name = profile_name(profile,
					    stack->ready ? SPAN(FRAME_READY) : SPAN(FRAME_BLOCKED));
		profile_set_frame(profile, name, (struct frame_info){.origin = ORIGIN_BLOCKED});
		position.node = profile_child(profile, position.node, name);
	}
	return position;
}

static label_id labels_of(struct converter *converter, const struct recording_stack *stack,
			  uint32_t run)
{
	const struct recording_thread *thread = &converter->recording->threads.items[stack->thread];
	return profile_labels(converter->profile, (struct labels){
							  .pid = thread->pid,
							  .tid = thread->tid,
							  .cpu = stack->cpu,
							  .run = run,
							  .thread = thread->name,
							  .process = thread->process_name,
							  .cgroup = thread->cgroup,
						  });
}

/* Offsets count from the start of the recording, even if nothing ran then. */
static void set_clock(const struct recording *recording, struct profile *profile)
{
	if (recording->clock.unix_ns)
		profile_set_time_of_day(profile, recording->clock.clock_ns,
					recording->clock.unix_ns);
	buckets_join(&profile->buckets, &recording->buckets, 0);
	if (recording->start_ns) {
		buckets_cover(&profile->buckets, recording->start_ns);
		buckets_cover(&profile->buckets, recording->start_ns + recording->duration_ns);
	}
}

/* From 1; or 0 without --repeat. */
static uint32_t run_at(const struct recording *recording, uint64_t time_ns)
{
	/* The first run has all that came before it, too. */
	return (uint32_t)SORTED_COUNT(i, recording->run_starts.count,
				      !i || recording->run_starts.items[i] <= time_ns);
}

/* `stacks` holds what the samples of each stack have in common. */
static void add_cell(struct converter *converter, struct profile_sample *stacks, uint64_t time_ns,
		     struct cell cell)
{
	struct profile_sample *sample = &stacks[cell.node];
	uint32_t run = run_at(converter->recording, time_ns);
	if (run && converter->profile->labels.items[sample->labels].run != run)
		sample->labels =
			labels_of(converter, &converter->recording->stacks.items[cell.node], run);
	sample->time_ns = time_ns;
	sample->weight = cell.weight;
	sample->count = cell.count;
	profile_add_sample(converter->profile, *sample);
}

static void add_samples(struct converter *converter, struct profile_sample *stacks)
{
	const struct recording *recording = converter->recording;
	for (size_t i = 0; i < recording->samples.count; i++) {
		const struct recording_sample *sample = &recording->samples.items[i];
		add_cell(converter, stacks, sample->time_ns,
			 (struct cell){weight_of(sample->weight), .count = 1,
				       .node = sample->stack});
	}
	const struct buckets *buckets = &recording->buckets;
	for (size_t i = 0; i < buckets->cells.count; i++) {
		struct cell cell = buckets->cells.items[i];
		bool timed = cell.time_ns != CELL_UNTIMED;
		add_cell(converter, stacks, timed ? buckets->origin_ns + (uint64_t)cell.time_ns : 0,
			 cell);
	}
}

static void add_stacks(struct converter *converter)
{
	const struct recording *recording = converter->recording;
	node_id *thread_nodes = mem_zalloc(recording->threads.count, sizeof *thread_nodes);
	struct profile_sample *stacks = mem_zalloc(recording->stacks.count, sizeof *stacks);
	for (size_t i = 0; i < recording->stacks.count; i++) {
		const struct recording_stack *stack = &recording->stacks.items[i];
		if (!stack->sample_count)
			continue;
		struct position position = place_stack(converter, stack, thread_nodes);
		stacks[i] = (struct profile_sample){
			.node = position.node,
			.site = position.site,
			.labels = labels_of(converter, stack, 0),
		};
	}
	add_samples(converter, stacks);
	free(stacks);
	free(thread_nodes);
}

static void add_build_ids(const struct recording *recording, struct profile *profile)
{
	const struct module *last = NULL;
	for (size_t i = 0; profile->keep_breakdown && i < recording->addresses.count; i++) {
		const struct module *module = recording->addresses.items[i].module;
		if (module && module != last && module_build_id(module)->size)
			profile_set_build_id(profile, module_path(module),
					     build_id_text(module_build_id(module)).hex);
		last = module;
	}
}

static void add_note(void *profile, const char *note)
{
	profile_note(profile, "%s", note);
}

static const char *keep(struct profile *profile, const char *text)
{
	return text ? profile_keep(profile, span_of(text)) : NULL;
}

void record_fill_profile(struct recording *recording, struct profile *profile)
{
	recording_finish(recording);
	profile->keep_timeline = recording->options->keep_timeline;
	profile->unit = recording->unit;
	profile->event = keep(profile, recording->event);
	profile->command = keep(profile, recording->command);
	profile->duration_ns = recording->duration_ns;

	struct converter converter = {.recording = recording, .profile = profile};
	converter.places =
		mem_zalloc(2 * naming_place_count(recording->naming), sizeof *converter.places);
	profile->run_count = (uint32_t)recording->run_starts.count;
	set_clock(recording, profile);
	add_stacks(&converter);
	profile->sample_count = recording->sample_count;
	add_build_ids(recording, profile);
	quality_notes(recording, add_note, profile);

	free(converter.places);
	free(converter.names.items);
	free(converter.below_skip[0]);
	free(converter.below_skip[1]);
	free(converter.path.items);
	free(converter.positions.items);
	intmap_release(&converter.placed);
	buffer_release(&converter.text);
}

struct profile *record_profile(struct recording *recording, struct error *err)
{
	if (!record_has_samples(recording, err))
		return NULL;
	struct profile *profile = profile_new();
	profile->keep_breakdown = true;
	record_fill_profile(recording, profile);
	profile_settle(profile);
	return profile;
}
