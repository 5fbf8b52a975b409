#include "core/profile.h"

#include "core/hash.h"
#include "core/text.h"

/* The root is nobody's child, so its id marks a free slot. */
#define FREE_SLOT PROFILE_ROOT

struct profile *profile_new(void)
{
	struct profile *profile = mem_zalloc(1, sizeof *profile);
	profile->names = names_new();
	profile->strings = names_new();
	profile->slot_count = 64;
	profile->slots = mem_zalloc(profile->slot_count, sizeof *profile->slots);
	ARRAY_PUSH(&profile->nodes, (struct profile_node){NODE_NONE, NAME_NONE});
	return profile;
}

void profile_free(struct profile *profile)
{
	if (!profile)
		return;
	names_free(profile->names);
	names_free(profile->strings);
	free(profile->nodes.items);
	free(profile->timeline.items);
	free(profile->notes.items);
	free(profile->before.items);
	free(profile->frames.items);
	free(profile->slots);
	free(profile);
}

name_id profile_name(struct profile *profile, struct span text)
{
	if (text_is_plain_frame(text))
		return names_intern(profile->names, text.len ? text : SPAN(FRAME_UNKNOWN));
	struct buffer clean = {0};
	text_add_frame(&clean, text);
	name_id name = names_intern(profile->names, buffer_span(&clean));
	buffer_release(&clean);
	return name;
}

const char *profile_keep(struct profile *profile, struct span text)
{
	return names_text(profile->strings, names_intern(profile->strings, text)).ptr;
}

void profile_note(struct profile *profile, const char *format, ...)
{
	struct buffer text = {0};
	va_list arguments;
	va_start(arguments, format);
	buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	const char *note = profile_keep(profile, buffer_span(&text));
	buffer_release(&text);

	for (size_t i = 0; i < profile->notes.count; i++)
		if (profile->notes.items[i] == note)
			return;
	ARRAY_PUSH(&profile->notes, note);
}

struct frame_info profile_frame(const struct profile *profile, name_id name)
{
	return name < profile->frames.count ? profile->frames.items[name] : (struct frame_info){0};
}

void profile_set_frame(struct profile *profile, name_id name, struct frame_info info)
{
	while (profile->frames.count <= name)
		ARRAY_PUSH(&profile->frames, (struct frame_info){0});
	profile->frames.items[name] = info;
}

static size_t child_hash(node_id parent, name_id name)
{
	return hash_u64((uint64_t)parent << 32 | name);
}

static void grow_slots(struct profile *profile)
{
	free(profile->slots);
	profile->slot_count *= 4;
	profile->slots = mem_zalloc(profile->slot_count, sizeof *profile->slots);
	size_t mask = profile->slot_count - 1;
	for (node_id id = 1; id < profile->nodes.count; id++) {
		const struct profile_node *node = &profile->nodes.items[id];
		size_t at = child_hash(node->parent, node->name);
		while (profile->slots[at & mask] != FREE_SLOT)
			at++;
		profile->slots[at & mask] = id;
	}
}

node_id profile_child(struct profile *profile, node_id parent, name_id name)
{
	/* A new stack makes a run of nodes, so the child is often the very next one. */
	const struct profile_node *nodes = profile->nodes.items;
	node_id id = parent + 1;
	if (id < profile->nodes.count && nodes[id].parent == parent && nodes[id].name == name)
		return id;

	size_t mask = profile->slot_count - 1, at = child_hash(parent, name);
	for (; (id = profile->slots[at & mask]) != FREE_SLOT; at++)
		if (nodes[id].parent == parent && nodes[id].name == name)
			return id;

	id = profile->nodes.count;
	if (id == NODE_NONE)
		mem_exhausted();
	profile->slots[at & mask] = id;
	ARRAY_PUSH(&profile->nodes, (struct profile_node){parent, name});
	if (profile->nodes.count * 2 > profile->slot_count)
		grow_slots(profile);
	return id;
}

node_id profile_stack_from_leaf(struct profile *profile, node_id parent, const name_id *frames,
				size_t count)
{
	while (count--)
		parent = profile_child(profile, parent, frames[count]);
	return parent;
}

void profile_add(struct profile *profile, node_id node, struct weight weight)
{
	profile_add_moment(profile, (struct profile_moment){.weight = weight, .node = node});
}

void profile_add_untimed(struct profile *profile, node_id node, struct weight weight)
{
	if (weight_add(&profile->total, weight))
		weight_add(&profile->nodes.items[node].self, weight);
	else
		profile->overflowed = true;
}

void profile_add_moment(struct profile *profile, struct profile_moment moment)
{
	profile_add_untimed(profile, moment.node, moment.weight);
	if (profile->keep_timeline && !weight_is_zero(moment.weight))
		ARRAY_PUSH(&profile->timeline, moment);
}

void profile_add_before(struct profile *profile, node_id node, struct weight weight)
{
	profile->differential = true;
	while (profile->before.count <= node)
		ARRAY_PUSH(&profile->before, weight_of(0));
	if (weight_add(&profile->total_before, weight))
		weight_add(&profile->before.items[node], weight);
	else
		profile->overflowed = true;
}

struct weight profile_before(const struct profile *profile, node_id node)
{
	return node < profile->before.count ? profile->before.items[node] : weight_of(0);
}
