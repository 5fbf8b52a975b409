#include "flamegraph/report/annotation.h"

#include "collapse/analysis/frame_parts.h"
#include "core/base/text.h"
#include "flamegraph/report/disassembly.h"

/* The innermost of the frames at an address that is the function's; SIZE_MAX if none is. */
static size_t find_frame(struct annotation *annotation, struct module *module, uint64_t elf_vaddr)
{
	module_frames(module, elf_vaddr, &annotation->frames);
	for (size_t i = 0; i < annotation->frames.count; i++) {
		annotation->clean.len = annotation->name.len = 0;
		const struct symbol_frame *frame = &annotation->frames.items[i];
		if (frame->name)
			buffer_add_string(&annotation->name, frame->name);
		else
			module_add_frame_name(&annotation->name, module, frame);
		text_add_frame(&annotation->clean, buffer_span(&annotation->name));
		annotation->name.len = 0;
		(annotation->is_instance ? functions_add_instance : functions_add_name)(
			&annotation->name, buffer_span(&annotation->clean));
		if (span_equal(buffer_span(&annotation->name),
			       frame_without_annotation(annotation->function)))
			return i;
	}
	return SIZE_MAX;
}

static struct annotation_spot spot_at(const struct annotation *annotation, size_t frame,
				      struct module *module, uint64_t elf_vaddr)
{
	const struct symbol_frame *found = &annotation->frames.items[frame];
	return (struct annotation_spot){found->file, found->line, module, elf_vaddr};
}

static int compare_numbers(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

static int compare_by_address(const void *left, const void *right)
{
	const struct annotation_spot *a = left, *b = right;
	if (!a->module || !b->module)
		return 0;
	int order = compare_numbers(module_index(a->module), module_index(b->module));
	return order ? order : compare_numbers(a->elf_vaddr, b->elf_vaddr);
}

static int compare_by_line(const void *left, const void *right)
{
	const struct annotation_spot *a = left, *b = right;
	int order = span_compare(span_of(a->file), span_of(b->file));
	order = order ? order : compare_numbers(a->line, b->line);
	return order ? order : compare_by_address(left, right);
}

static void sort_spots(struct annotation *annotation, int (*compare)(const void *, const void *))
{
	mem_sort(annotation->spots.items, annotation->spots.count, sizeof *annotation->spots.items,
		 compare);
}

struct address_fact {
	uint32_t spot;	/* RECORDING_NONE outside the function */
	bool innermost; /* nothing is inlined into it here */
};

static struct address_fact *find_addresses(struct annotation *annotation,
					   const struct recording *recording)
{
	struct address_fact *facts = mem_alloc(recording->addresses.count, sizeof *facts);
	for (size_t i = 0; i < recording->addresses.count; i++) {
		struct recording_address address = recording->addresses.items[i];
		size_t frame = address.module
				       ? find_frame(annotation, address.module, address.elf_vaddr)
				       : SIZE_MAX;
		facts[i] = (struct address_fact){RECORDING_NONE, frame == 0};
		if (frame == SIZE_MAX)
			continue;
		facts[i].spot = annotation->spots.count;
		ARRAY_PUSH(&annotation->spots,
			   spot_at(annotation, frame, address.module, address.elf_vaddr));
	}
	return facts;
}

static void add_weights(struct annotation *annotation, const struct recording *recording,
			const struct address_fact *facts)
{
	uint32_t *innermost_spot = mem_alloc(recording->frames.count, sizeof *innermost_spot);
	for (size_t i = 0; i < recording->frames.count; i++) {
		struct recording_frame frame = recording->frames.items[i];
		innermost_spot[i] = facts[frame.address].spot;
		if (innermost_spot[i] == RECORDING_NONE && frame.caller != RECORDING_NONE)
			innermost_spot[i] = innermost_spot[frame.caller];
	}
	for (size_t i = 0; i < recording->stacks.count; i++) {
		const struct recording_stack *stack = &recording->stacks.items[i];
		if (stack->leaf == RECORDING_NONE || innermost_spot[stack->leaf] == RECORDING_NONE)
			continue;
		struct annotation_spot *spot =
			&annotation->spots.items[innermost_spot[stack->leaf]];
		bool is_self = facts[recording->frames.items[stack->leaf].address].innermost;
		spot->total += stack->weight;
		spot->self += is_self ? stack->weight : 0;
		annotation->total += stack->weight;
		annotation->self += is_self ? stack->weight : 0;
	}
	free(innermost_spot);
}

/* A call through a pointer or the GOT does not say where it goes, but the stacks do. */
static void add_callees(struct annotation *annotation, const struct recording *recording,
			const struct address_fact *facts)
{
	for (size_t i = 0; i < recording->frames.count; i++) {
		struct recording_frame frame = recording->frames.items[i];
		if (frame.caller == RECORDING_NONE)
			continue;
		uint32_t index = facts[recording->frames.items[frame.caller].address].spot;
		struct recording_address address = recording->addresses.items[frame.address];
		struct code_range callee;
		/* Interrupts enter the kernel from any instruction. */
		if (index == RECORDING_NONE || !address.module ||
		    module_kind(address.module) == MODULE_KERNEL ||
		    !listing_function_at(address.module, address.elf_vaddr, &callee) ||
		    !callee.name)
			continue;
		struct annotation_spot *spot = &annotation->spots.items[index];
		if (!spot->callee)
			spot->callee = callee.name;
		spot->other_callees |= strcmp(spot->callee, callee.name) != 0;
	}
}

void annotation_init(struct annotation *annotation, const struct recording *recording,
		     struct span function)
{
	*annotation = (struct annotation){.function = function,
					  .is_instance = functions_names_instance(function)};
	struct address_fact *facts = find_addresses(annotation, recording);
	add_weights(annotation, recording, facts);
	add_callees(annotation, recording, facts);
	free(facts);

	size_t kept = 0;
	for (size_t i = 0; i < annotation->spots.count; i++)
		if (annotation->spots.items[i].total)
			annotation->spots.items[kept++] = annotation->spots.items[i];
	annotation->spots.count = kept;
	sort_spots(annotation, compare_by_line);
}

/* For each node, the innermost frame of the function on its stack; or else the root. */
static node_id *find_innermost(struct annotation *annotation, const struct profile *profile,
			       const name_id *of_frame, name_id function)
{
	node_id *innermost = mem_zalloc(profile->nodes.count, sizeof *innermost);
	for (node_id id = 1; id < profile->nodes.count; id++) {
		const struct profile_node *node = &profile->nodes.items[id];
		bool is_thread = profile->rooted_at_threads && node->parent == PROFILE_ROOT;
		bool matches = !is_thread && of_frame[node->name] == function;
		innermost[id] = matches ? id : innermost[node->parent];
		const char *binary = profile_frame(profile, node->name).module;
		if (matches && string_compare(binary, annotation->binary) < 0)
			annotation->binary = binary;
		if (innermost[id] != PROFILE_ROOT)
			annotation->total += node->self.whole;
		annotation->self += matches ? node->self.whole : 0;
	}
	return innermost;
}

void annotation_init_lines(struct annotation *annotation, const struct profile *profile,
			   const struct functions *functions, name_id function)
{
	*annotation = (struct annotation){.function = names_text(functions->names, function)};
	node_id *innermost = find_innermost(annotation, profile, functions->of_frame, function);
	struct annotation_spot *by_site = mem_zalloc(profile->sites.count, sizeof *by_site);
	for (size_t i = 0; i < profile->buckets.cells.count; i++) {
		const struct cell *cell = &profile->buckets.cells.items[i];
		node_id frame = innermost[cell->node];
		if (frame == PROFILE_ROOT || profile->labels.items[cell->labels].earlier)
			continue;
		site_id site = profile_site_on_stack(profile, cell->site, frame);
		struct annotation_spot *spot =
			&by_site[profile->sites.items[site].node == frame ? site : SITE_NONE];
		spot->total += cell->weight.whole;
		spot->self += frame == cell->node ? cell->weight.whole : 0;
	}
	for (site_id site = 0; site < profile->sites.count; site++) {
		by_site[site].file = profile->sites.items[site].file;
		by_site[site].line = profile->sites.items[site].line;
		if (by_site[site].total)
			ARRAY_PUSH(&annotation->spots, by_site[site]);
	}
	sort_spots(annotation, compare_by_line);
	free(by_site);
	free(innermost);
}

/* Goes through the instructions and the sampled addresses together, both in address order. */
struct merge {
	struct annotation *annotation;
	struct module *module;
	const struct annotation_spot *next, *end;
	uint32_t sequence;
};

static const char *keep_text(struct annotation *annotation, struct span text,
			     const struct annotation_spot *spot)
{
	struct buffer *whole = &annotation->clean;
	whole->len = 0;
	buffer_add(whole, text);
	if (spot->callee && !span_ends(text, ">"))
		buffer_printf(whole, " → %s%s", spot->callee,
			      spot->other_callees ? " and others" : "");
	return arena_copy(&annotation->arena, buffer_span(whole)).ptr;
}

static void add_instruction(void *context, const struct instruction *instruction)
{
	struct merge *merge = context;
	struct annotation *annotation = merge->annotation;
	merge->sequence++;
	struct annotation_spot spot = {0};
	for (; merge->next < merge->end && merge->next->module == merge->module &&
	       merge->next->elf_vaddr < instruction->end;
	     merge->next++) {
		uint64_t total = spot.total, self = spot.self;
		if (!spot.callee)
			spot = *merge->next;
		spot.total = total + merge->next->total;
		spot.self = self + merge->next->self;
	}
	if (!spot.total) {
		size_t frame = find_frame(annotation, merge->module, instruction->start);
		if (frame == SIZE_MAX)
			return;
		spot = spot_at(annotation, frame, merge->module, instruction->start);
	}
	spot.elf_vaddr = instruction->start;
	spot.instruction = keep_text(annotation, instruction->text, &spot);
	spot.sequence = merge->sequence;
	ARRAY_PUSH(&annotation->spots, spot);
}

/* Of the spots from `first` on. */
static void keep_near_samples(struct annotation *annotation, size_t first, unsigned context)
{
	struct annotation_spot *spots = annotation->spots.items;
	size_t count = annotation->spots.count, kept = first, sampled = first;
	uint64_t wanted_until = 0;
	for (size_t i = first; i < count; i++) {
		while (sampled < count && (sampled < i || !spots[sampled].total))
			sampled++;
		if (spots[i].total)
			wanted_until = (uint64_t)spots[i].sequence + context;
		if (spots[i].sequence <= wanted_until ||
		    (sampled < count && spots[sampled].sequence - spots[i].sequence <= context))
			spots[kept++] = spots[i];
	}
	annotation->spots.count = kept;
}

bool annotation_add_instructions(struct annotation *annotation, unsigned context, struct error *err)
{
	sort_spots(annotation, compare_by_address);
	struct annotation_spot *sampled = annotation->spots.items;
	struct merge merge = {annotation, NULL, sampled, sampled + annotation->spots.count};
	memset(&annotation->spots, 0, sizeof annotation->spots);
	bool ok = true;
	while (ok && merge.next < merge.end) {
		const struct annotation_spot *first = merge.next;
		size_t first_added = annotation->spots.count;
		struct code_range function;
		merge.module = first->module;
		merge.sequence++;
		if (listing_function_at(first->module, first->elf_vaddr, &function))
			ok = disassembly_visit(first->module, &function, add_instruction, &merge,
					       err);
		keep_near_samples(annotation, first_added, context);
		/* No symbol says where the code around this address starts. */
		if (merge.next == first)
			ARRAY_PUSH(&annotation->spots, *merge.next++);
	}
	free(sampled);
	sort_spots(annotation, compare_by_line);
	return ok;
}

void annotation_release(struct annotation *annotation)
{
	free(annotation->spots.items);
	free(annotation->frames.items);
	arena_release(&annotation->arena);
	buffer_release(&annotation->clean);
	buffer_release(&annotation->name);
}
