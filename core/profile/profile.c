#include "core/profile/profile.h"

#include "core/base/hash.h"
#include "core/base/text.h"

/* The root is nobody's child, so its id marks a free slot. */
#define FREE_SLOT PROFILE_ROOT

/* A new stack makes a run of nodes, each the child of the one before. Only the other nodes, the
 * first of each run, need a slot to be found by. */
struct child_slot {
	node_id parent;
	name_id name;
	node_id child;
};

struct profile *profile_new(void)
{
	struct profile *profile = mem_zalloc(1, sizeof *profile);
	profile->names = names_new();
	profile->strings = names_new();
	profile->slot_count = 64;
	profile->slots = mem_zalloc(profile->slot_count, sizeof *profile->slots);
	ARRAY_PUSH(&profile->nodes, (struct profile_node){NODE_NONE, NAME_NONE});
	ARRAY_PUSH(&profile->labels, (struct labels){0});
	ARRAY_PUSH(&profile->sites, (struct profile_site){0});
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
	buckets_release(&profile->buckets);
	free(profile->paces[SIDE_BEFORE]);
	free(profile->paces[SIDE_AFTER]);
	free(profile->labels.items);
	free(profile->sites.items);
	free(profile->build_ids.items);
	intmap_release(&profile->label_index);
	intmap_release(&profile->site_index);
	intmap_release(&profile->build_id_index);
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

void profile_set_frame(struct profile *profile, name_id name, struct frame_info info)
{
	while (profile->frames.count <= name)
		ARRAY_PUSH(&profile->frames, (struct frame_info){0});
	profile->frames.items[name] = info;
}

/* The child's slot, or the free one where it belongs. */
static struct child_slot *find_slot(const struct profile *profile, node_id parent, name_id name)
{
	for (size_t at = hash_u64((uint64_t)parent << 32 | name);; at++) {
		struct child_slot *slot = &profile->slots[at & (profile->slot_count - 1)];
		if (slot->child == FREE_SLOT || (slot->parent == parent && slot->name == name))
			return slot;
	}
}

static void grow_slots(struct profile *profile)
{
	struct child_slot *old = profile->slots;
	size_t old_count = profile->slot_count;
	profile->slot_count *= 2;
	profile->slots = mem_zalloc(profile->slot_count, sizeof *profile->slots);
	for (size_t i = 0; i < old_count; i++)
		if (old[i].child != FREE_SLOT)
			*find_slot(profile, old[i].parent, old[i].name) = old[i];
	free(old);
}

static void fill_slot(struct profile *profile, struct child_slot *slot, struct child_slot child)
{
	*slot = child;
	if (++profile->slots_used * 8 > profile->slot_count * 5)
		grow_slots(profile);
}

static node_id add_node(struct profile *profile, node_id parent, name_id name)
{
	if (profile->nodes.count == NODE_NONE)
		mem_exhausted();
	ARRAY_PUSH(&profile->nodes, (struct profile_node){parent, name});
	return (node_id)profile->nodes.count - 1;
}

/* An import leaves this until it is needed, which after the last one it seldom is. */
static void give_slots(struct profile *profile)
{
	for (node_id id = profile->first_without_slot; id < profile->nodes.count; id++) {
		struct profile_node node = profile->nodes.items[id];
		if (node.parent != id - 1)
			fill_slot(profile, find_slot(profile, node.parent, node.name),
				  (struct child_slot){node.parent, node.name, id});
	}
	profile->first_without_slot = 0;
}

static inline bool is_next_in_run(const struct profile *profile, node_id parent, name_id name)
{
	const struct profile_node *next = &profile->nodes.items[parent + 1];
	return next->parent == parent && next->name == name;
}

node_id profile_child(struct profile *profile, node_id parent, name_id name)
{
	if (profile->first_without_slot)
		give_slots(profile);
	node_id fresh = profile->nodes.count;
	if (parent + 1 < fresh) {
		if (is_next_in_run(profile, parent, name))
			return parent + 1;
		struct child_slot *slot = find_slot(profile, parent, name);
		if (slot->child != FREE_SLOT)
			return slot->child;
		fill_slot(profile, slot, (struct child_slot){parent, name, fresh});
	}
	return add_node(profile, parent, name);
}

node_id *profile_import_nodes(struct profile *profile, const struct profile *from)
{
	if (profile->first_without_slot)
		give_slots(profile);
	name_id *names = profile_import_names(profile, from);
	node_id *nodes = mem_alloc(from->nodes.count, sizeof *nodes);
	nodes[PROFILE_ROOT] = PROFILE_ROOT;
	/* No two nodes of `from` are alike, so only those that were here before can match. */
	node_id old_count = profile->nodes.count;
	for (node_id id = 1; id < from->nodes.count; id++) {
		node_id parent = nodes[from->nodes.items[id].parent], found = FREE_SLOT;
		name_id name = names[from->nodes.items[id].name];
		if (parent + 1 < old_count)
			found = is_next_in_run(profile, parent, name)
					? parent + 1
					: find_slot(profile, parent, name)->child;
		nodes[id] = found != FREE_SLOT ? found : add_node(profile, parent, name);
	}
	profile->first_without_slot = old_count;
	free(names);
	return nodes;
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
	profile_add_untimed(profile, node, weight);
	if (profile->keep_timeline && !weight_is_zero(weight))
		ARRAY_PUSH(&profile->timeline,
			   (struct profile_moment){.weight = weight, .node = node});
}

void profile_add_untimed(struct profile *profile, node_id node, struct weight weight)
{
	if (weight_add(&profile->total, weight))
		weight_add(&profile->nodes.items[node].self, weight);
	else
		profile->overflowed = true;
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

void profile_set_paces(struct profile *profile, enum side side, const double *paces)
{
	size_t count = profile->comparison.sides[side].run_count;
	free(profile->paces[side]);
	profile->paces[side] =
		memcpy(mem_alloc(count, sizeof *paces), paces, count * sizeof *paces);
	profile->comparison.sides[side].paces = profile->paces[side];
}

const char *profile_keep_string(struct profile *profile, const char *string)
{
	return string ? profile_keep(profile, span_of(string)) : NULL;
}

/* A total order, in which knowing more comes first. */
static int compare_frames(struct frame_info a, struct frame_info b)
{
	int order = (int)b.origin - (int)a.origin;
	/* A compiler leaves any file at all on an instruction that belongs to no line. */
	order = order ? order : !a.line - !b.line;
	order = order ? order : string_compare(a.file, b.file);
	order = order ? order : string_compare(a.module, b.module);
	return order ? order : (a.line - 1 > b.line - 1) - (a.line - 1 < b.line - 1);
}

void profile_offer_frame(struct profile *profile, name_id name, struct frame_info info)
{
	if (compare_frames(info, profile_frame(profile, name)) >= 0)
		return;
	info.module = profile_keep_string(profile, info.module);
	info.file = profile_keep_string(profile, info.file);
	profile_set_frame(profile, name, info);
}

name_id profile_import_name(struct profile *profile, const struct profile *from, name_id name)
{
	name_id imported = names_intern(profile->names, names_text(from->names, name));
	profile_offer_frame(profile, imported, profile_frame(from, name));
	return imported;
}

name_id *profile_import_names(struct profile *profile, const struct profile *from)
{
	name_id *names = mem_alloc(names_count(from->names), sizeof *names);
	for (name_id name = 0; name < names_count(from->names); name++)
		names[name] = profile_import_name(profile, from, name);
	return names;
}
