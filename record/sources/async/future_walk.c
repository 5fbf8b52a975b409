#include "record/sources/async/future_walk.h"

#include "record/sources/async/rust_names.h"
#include "record/sources/async/tokio.h"

#define MAX_DEPTH 400
#define MAX_STEPS 20000
#define MAX_SLICE_ITEMS 256
#define MAX_FETCH_BYTES 16384
#define EVIDENCE_OF_STATE 3

bool future_is_shown(struct span label)
{
	return !rust_is_wrapper(label) && !tokio_is_wrapper(label);
}

static struct rust_part part_of(struct rust_part value, const struct rust_field *field)
{
	return (struct rust_part){field->type, value.offset + field->offset};
}

/* NULL if the tag is impossible. */
static const struct rust_field *variant_of(struct future_walk *walk, struct rust_part value)
{
	const struct rust_type *type = value.type;
	const struct rust_field *untagged = NULL;
	uint64_t tag = 0;
	if (type->tag_size && !target_memory_number(walk->memory, value.offset + type->tag_offset,
						    type->tag_size, &tag))
		return NULL;
	for (size_t i = 0; i < type->field_count; i++) {
		if (!type->fields[i].has_tag)
			untagged = &type->fields[i];
		else if (type->fields[i].tag == tag)
			return &type->fields[i];
	}
	return untagged;
}

static bool is_suspended(const struct rust_field *state)
{
	return span_starts(span_of(state->name), "Suspend");
}

static struct rust_part awaited_in(struct rust_part coroutine, const struct rust_field *state)
{
	const struct rust_type *locals = rust_type_complete(state->type);
	for (size_t i = locals->field_count; i--;)
		if (strcmp(locals->fields[i].name, "__awaitee") == 0)
			return part_of(part_of(coroutine, state), &locals->fields[i]);
	return (struct rust_part){0};
}

static uint64_t word_of(struct future_walk *walk, struct rust_part value, const char *field)
{
	return target_memory_word(walk->memory, rust_part_named(value, field).offset);
}

static bool add_leaf(struct future_walk *walk, uint32_t chain)
{
	ARRAY_PUSH(&walk->leaves, (struct future_leaf){chain, 1});
	return true;
}

static bool share_out(struct future_walk *walk, size_t first_leaf, unsigned branches)
{
	for (size_t i = first_leaf; i < walk->leaves.count; i++)
		walk->leaves.items[i].share /= branches;
	return branches;
}

/* Adds leaves whose shares sum to 1, and gives true, if something in the value is pending.
 * `is_awaited` says that the value is a future, and is pending. */
static bool explore(struct future_walk *walk, struct rust_part value, uint32_t chain,
		    bool is_awaited, int depth);

static bool explore_coroutine(struct future_walk *walk, struct rust_part value, uint32_t chain,
			      bool is_awaited, int depth)
{
	const struct rust_field *state = variant_of(walk, value);
	if (!state) {
		walk->is_torn |= is_awaited;
		return false;
	}
	if (!is_suspended(state) && !is_awaited)
		return false;
	if (future_is_shown(span_of(value.type->label)))
		chain = await_chains_extend(
			walk->chains, chain,
			(struct await_step){value.type->label, state->file, state->line});
	struct rust_part awaited = awaited_in(value, state);
	return (awaited.type && explore(walk, awaited, chain, true, depth)) ||
	       add_leaf(walk, chain);
}

static bool explore_behind(struct future_walk *walk, struct rust_part target, uint32_t chain,
			   bool is_awaited, int depth)
{
	uint64_t size = target.type->size < MAX_FETCH_BYTES ? target.type->size : MAX_FETCH_BYTES;
	if (size && target_memory_fetch(walk->memory, target.offset, size).len < size) {
		walk->is_torn |= is_awaited;
		return false;
	}
	return explore(walk, target, chain, is_awaited, depth);
}

static bool explore_pointer(struct future_walk *walk, struct rust_part value, uint32_t chain,
			    bool is_awaited, int depth)
{
	struct rust_type *type = value.type;
	if (rust_type_is_dyn_future(type)) {
		Dwarf_Die entry;
		uint64_t vtable = word_of(walk, value, "vtable") - walk->bias;
		if (!rust_index_vtable_at(walk->index, vtable, &entry))
			return add_leaf(walk,
					await_chains_extend(walk->chains, chain,
							    (struct await_step){"dyn Future"}));
		struct rust_part target = {rust_type_of(walk->types, &entry),
					   word_of(walk, value, "pointer")};
		return explore_behind(walk, target, chain, is_awaited, depth);
	}
	if (type->target) {
		struct rust_part target = {type->target,
					   target_memory_word(walk->memory, value.offset)};
		return explore_behind(walk, target, chain, is_awaited, depth);
	}
	struct rust_part item = {rust_type_slice_item(type), word_of(walk, value, "data_ptr")};
	uint64_t count = item.type ? word_of(walk, value, "length") : 0;
	size_t first_leaf = walk->leaves.count;
	unsigned branches = 0;
	for (uint64_t i = 0; i < count && i < MAX_SLICE_ITEMS; i++, item.offset += item.type->size)
		branches += explore_behind(walk, item, chain, false, depth);
	return share_out(walk, first_leaf, branches);
}

static bool explore_fields(struct future_walk *walk, struct rust_part value, uint32_t chain,
			   bool is_awaited, int depth)
{
	const struct rust_type *type = value.type;
	if (type->kind == RUST_ENUM) {
		const struct rust_field *variant = variant_of(walk, value);
		return variant && explore(walk, part_of(value, variant), chain, false, depth);
	}
	/* What a Pin holds is as much awaited as the Pin. */
	is_awaited = is_awaited && span_starts(span_of(type->name), "Pin<");
	size_t first_leaf = walk->leaves.count;
	unsigned branches = 0;
	for (size_t i = 0; i < type->field_count; i++)
		if (!tokio_is_deadline(type, &type->fields[i]))
			branches += explore(walk, part_of(value, &type->fields[i]), chain,
					    is_awaited, depth);
	return share_out(walk, first_leaf, branches);
}

static bool explore(struct future_walk *walk, struct rust_part value, uint32_t chain,
		    bool is_awaited, int depth)
{
	struct rust_type *type = rust_type_complete(value.type);
	if (++walk->steps > MAX_STEPS || ++depth > MAX_DEPTH)
		return false;
	if (type->is_coroutine)
		return explore_coroutine(walk, value, chain, is_awaited, depth);
	bool holds_futures = rust_type_holds_futures(type);
	if (rust_type_owns(type))
		return (holds_futures || (is_awaited && type->target)) &&
		       explore_pointer(walk, value, chain, is_awaited, depth);

	bool has_frame = (type->is_future || is_awaited) && future_is_shown(span_of(type->label));
	if (has_frame)
		chain = await_chains_extend(walk->chains, chain, (struct await_step){type->label});
	if ((holds_futures || is_awaited) && explore_fields(walk, value, chain, is_awaited, depth))
		return true;
	/* One that could hold a pending future and does not, as a finished branch of join!, is
	 * done. */
	return has_frame && (is_awaited || !holds_futures) && add_leaf(walk, chain);
}

bool future_walk_run(struct future_walk *walk, struct rust_part future)
{
	walk->leaves.count = walk->steps = 0;
	walk->is_torn = false;
	if (!explore(walk, future, CHAIN_EMPTY, true, 0))
		add_leaf(walk, await_chains_extend(walk->chains, CHAIN_EMPTY,
						   (struct await_step){future.type->label}));
	return !walk->is_torn;
}

static int weigh(struct future_walk *walk, struct rust_part value, int depth)
{
	const struct rust_type *type = rust_type_complete(value.type);
	if (++walk->steps > MAX_STEPS || ++depth > MAX_DEPTH)
		return 0;
	if (type->kind == RUST_POINTER) {
		uint64_t address = target_memory_word(walk->memory, value.offset);
		return target_memory_is_mapped(walk->memory, address);
	}
	if (type->kind == RUST_ENUM) {
		const struct rust_field *variant = variant_of(walk, value);
		if (!variant)
			return -EVIDENCE_OF_STATE;
		return weigh(walk, part_of(value, variant), depth) +
		       (type->is_coroutine && is_suspended(variant) ? EVIDENCE_OF_STATE : 0);
	}
	int evidence = 0;
	for (size_t i = 0; i < type->field_count; i++)
		evidence += weigh(walk, part_of(value, &type->fields[i]), depth);
	return evidence;
}

int future_walk_evidence(struct future_walk *walk, struct rust_part future)
{
	/* Along a chain of coroutines, each must be suspended. */
	struct rust_part link = future;
	for (int depth = 0; link.type && rust_type_complete(link.type)->is_coroutine; depth++) {
		const struct rust_field *state = variant_of(walk, link);
		if (!state || !is_suspended(state) || depth > MAX_DEPTH)
			return 0;
		link = awaited_in(link, state);
	}
	walk->steps = 0;
	return weigh(walk, future, 0);
}
