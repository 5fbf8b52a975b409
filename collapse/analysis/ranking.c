#include "collapse/analysis/ranking.h"

#include "collapse/analysis/frame_parts.h"
#include "collapse/analysis/hot_lines.h"
#include "collapse/analysis/walk.h"

struct subtree {
	struct weight total, before;
};

static struct subtree *sum_subtrees(const struct profile *profile)
{
	struct subtree *sums = mem_zalloc(profile->nodes.count, sizeof *sums);
	for (node_id node = profile->nodes.count; --node > PROFILE_ROOT;) {
		struct subtree *sum = &sums[node],
			       *parent = &sums[profile->nodes.items[node].parent];
		weight_add(&sum->total, profile->nodes.items[node].self);
		weight_add(&sum->before, profile_before(profile, node));
		weight_add(&parent->total, sum->total);
		weight_add(&parent->before, sum->before);
	}
	return sums;
}

/* For each name, its function, or NAME_NONE if it counts with its caller. */
static name_id *find_owners(const struct ranking *ranking, const struct profile *profile,
			    enum ranking_scope scope)
{
	name_id *owners = mem_alloc(names_count(profile->names), sizeof *owners);
	for (name_id name = 0; name < names_count(profile->names); name++) {
		enum origin origin = profile_frame(profile, name).origin;
		bool counts =
			scope == RANKING_OWN
				? origin == ORIGIN_OWN &&
					  !frame_is_whole_module(names_text(profile->names, name))
				: origin != ORIGIN_THREAD && origin != ORIGIN_BLOCKED;
		owners[name] = counts ? ranking->functions.of_frame[name] : NAME_NONE;
	}
	return owners;
}

static name_id function_of(const name_id *of_name, const struct profile *profile, node_id node)
{
	const struct profile_node *entry = &profile->nodes.items[node];
	bool is_thread = entry->parent == PROFILE_ROOT && profile->rooted_at_threads;
	return node == PROFILE_ROOT || is_thread ? NAME_NONE : of_name[entry->name];
}

/* The shortest name is the function itself rather than a closure, whatever the order of reading. */
static void offer_frame(struct ranking_row *row, const struct profile *profile, name_id frame)
{
	if (row->frame != NAME_NONE) {
		struct span held = names_text(profile->names, row->frame);
		struct span offered = names_text(profile->names, frame);
		if (offered.len != held.len ? offered.len > held.len
					    : span_compare(offered, held) > 0)
			return;
	}
	row->frame = frame;
	row->origin = profile_frame(profile, frame).origin;
}

/* Folded stacks do not say which module a function is in, but a library is entered by a name. */
static bool is_unnamed_part_of(const struct profile *profile, name_id frame, name_id caller)
{
	struct span name = names_text(profile->names, frame);
	if (!frame_is_whole_module(name) ||
	    frame_is_whole_module(names_text(profile->names, caller)))
		return false;
	const char *module = profile_frame(profile, frame).module;
	return module ? string_compare(module, profile_frame(profile, caller).module) == 0
		      : span_contains(name, ".so");
}

static void add_self_weights(struct ranking *ranking, const struct profile *profile,
			     enum ranking_scope scope)
{
	name_id *of_name = find_owners(ranking, profile, scope);
	name_id *owners = mem_alloc(profile->nodes.count, sizeof *owners);
	owners[PROFILE_ROOT] = NAME_NONE;
	bool *offered = mem_zalloc(names_count(profile->names), sizeof *offered);
	ranking->outside = profile->nodes.items[PROFILE_ROOT].self;
	for (node_id node = 1; node < profile->nodes.count; node++) {
		const struct profile_node *entry = &profile->nodes.items[node];
		owners[node] = function_of(of_name, profile, node);
		name_id above = owners[entry->parent];
		if (owners[node] == NAME_NONE ||
		    (scope == RANKING_NAMED && above != NAME_NONE &&
		     is_unnamed_part_of(profile, entry->name, ranking->rows.items[above].frame))) {
			owners[node] = above;
		} else if (!offered[entry->name]) {
			offered[entry->name] = true;
			offer_frame(&ranking->rows.items[owners[node]], profile, entry->name);
		}
		if (owners[node] == NAME_NONE) {
			weight_add(&ranking->outside, entry->self);
			continue;
		}
		struct ranking_row *row = &ranking->rows.items[owners[node]];
		if (!weight_is_zero(entry->self))
			weight_add(&row->self, entry->self);
		if (profile->differential)
			weight_add(&row->self_before, profile_before(profile, node));
	}
	free(offered);
	free(owners);
	free(of_name);
}

struct ranking_map ranking_map(const struct ranking *ranking, const struct profile *profile,
			       enum ranking_scope scope)
{
	name_id *of_name = find_owners(ranking, profile, scope);
	struct ranking_map map = {mem_alloc(profile->nodes.count, sizeof *map.owners),
				  mem_zalloc(profile->nodes.count, sizeof *map.outermost)};
	map.owners[PROFILE_ROOT] = NAME_NONE;
	uint32_t *on_stack = mem_zalloc(names_count(ranking->functions.names), sizeof *on_stack);
	struct walk walk;
	for (walk_init(&walk, profile); walk_next(&walk);) {
		name_id function = function_of(of_name, profile, walk.node);
		if (function == NAME_NONE)
			map.owners[walk.node] = map.owners[profile->nodes.items[walk.node].parent];
		else if (walk.leaving)
			map.outermost[walk.node] = --on_stack[function] == 0;
		else
			on_stack[map.owners[walk.node] = function]++;
	}
	walk_release(&walk);
	free(on_stack);
	free(of_name);
	return map;
}

void ranking_map_release(struct ranking_map *map)
{
	free(map->owners);
	free(map->outermost);
}

static void add_total_weights(struct ranking *ranking, const struct profile *profile,
			      enum ranking_scope scope)
{
	struct ranking_map map = ranking_map(ranking, profile, scope);
	struct subtree *sums = sum_subtrees(profile);
	for (node_id node = 1; node < profile->nodes.count; node++) {
		if (!map.outermost[node])
			continue;
		struct ranking_row *row = &ranking->rows.items[map.owners[node]];
		weight_add(&row->total, sums[node].total);
		weight_add(&row->total_before, sums[node].before);
	}
	free(sums);
	ranking_map_release(&map);
}

static void add_places(struct ranking *ranking, const struct profile *profile)
{
	struct hot_lines lines = hot_lines_of(profile, ranking->functions.of_frame);
	for (name_id function = 0; function < ranking->rows.count; function++) {
		struct ranking_row *row = &ranking->rows.items[function];
		const struct hot_line *hottest = hot_lines_hottest(&lines, function);
		row->place = profile_frame(profile, row->frame);
		if (hottest) {
			row->place.file = hottest->file;
			row->place.line = hottest->line;
		}
	}
	free(lines.items);
}

static int compare_by_self(const void *left, const void *right)
{
	const struct ranking_row *a = left, *b = right;
	int order = weight_compare(b->self, a->self);
	order = order ? order : weight_compare(b->total, a->total);
	return order ? order : span_compare(a->name, b->name);
}

static int compare_by_total(const void *left, const void *right)
{
	const struct ranking_row *a = left, *b = right;
	int order = weight_compare(b->total, a->total);
	return order ? order : compare_by_self(left, right);
}

void ranking_init_self(struct ranking *ranking, const struct profile *profile,
		       enum ranking_scope scope)
{
	*ranking = (struct ranking){0};
	functions_init(&ranking->functions, profile);
	ranking_recount_self(ranking, profile, scope);
}

void ranking_recount_self(struct ranking *ranking, const struct profile *profile,
			  enum ranking_scope scope)
{
	ranking->rows.count = names_count(ranking->functions.names);
	struct ranking_row *rows = ARRAY_RESERVE(&ranking->rows, ranking->rows.count);
	for (name_id function = 0; function < ranking->rows.count; function++)
		rows[function] = (struct ranking_row){
			names_text(ranking->functions.names, function), NAME_NONE};
	add_self_weights(ranking, profile, scope);
}

void ranking_init(struct ranking *ranking, const struct profile *profile, enum ranking_scope scope)
{
	ranking_init_self(ranking, profile, scope);
	add_total_weights(ranking, profile, scope);
	add_places(ranking, profile);

	size_t count = ranking->rows.count;
	struct ranking_row *rows = ranking->rows.items;
	ranking->rows.count = 0;
	for (size_t i = 0; i < count; i++)
		if (!weight_is_zero(rows[i].total) || !weight_is_zero(rows[i].total_before))
			rows[ranking->rows.count++] = rows[i];
	mem_sort(rows, ranking->rows.count, sizeof *rows, compare_by_self);
}

void ranking_sort_by_total(struct ranking *ranking)
{
	mem_sort(ranking->rows.items, ranking->rows.count, sizeof *ranking->rows.items,
		 compare_by_total);
}

void ranking_release(struct ranking *ranking)
{
	free(ranking->rows.items);
	functions_release(&ranking->functions);
}
