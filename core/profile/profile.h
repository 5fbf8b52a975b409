/* The one profile type: every reader produces it and every output consumes it.
 *
 * It is a call tree of interned names. To add a stack, step from PROFILE_ROOT with
 * profile_child(), outermost frame first, and call profile_add() on the last node. A parent's id
 * is below its children's, so a plain loop visits callers first, or callees first backwards.
 * Ids depend on the order of reading; for a stable order use core/profile/tree.h.
 * One thread at a time may change a profile. */
#pragma once

#include "core/base/arena.h"
#include "core/base/memory.h"
#include "core/base/names.h"
#include "core/profile/weight.h"

typedef uint32_t node_id;
#define PROFILE_ROOT 0u
#define NODE_NONE UINT32_MAX

/* Frames that are not functions. */
#define FRAME_UNKNOWN "[unknown]"
#define FRAME_TRUNCATED "[truncated]" /* stands for the callers that a cut stack lacks */
#define FRAME_BLOCKED "[blocked]"     /* the leaf of a stack that was waiting, not running */
#define FRAME_HIDDEN "[hidden]"	      /* stands for a stack of which a filter left no frame */

/* Whose code a frame is. The values are stored in SVGs: add new ones at the end. */
enum origin {
	ORIGIN_UNKNOWN,
	ORIGIN_OWN,
	ORIGIN_DEPENDENCY,
	ORIGIN_STANDARD_LIBRARY,
	ORIGIN_SYSTEM,
	ORIGIN_KERNEL,
	ORIGIN_THREAD, /* the root frame that names a thread */
	ORIGIN_BLOCKED,
	ORIGIN_COUNT,
};

/* What is known about a name. Readers set what they know; collapse/analysis/origin.h infers the
 * rest. */
struct frame_info {
	const char *module; /* path of the binary, or NULL; from profile_keep() */
	const char *file;   /* source file, or NULL; from profile_keep() */
	uint32_t line;
	enum origin origin;
};

struct profile_node {
	node_id parent; /* NODE_NONE for the root */
	name_id name;	/* NAME_NONE for the root */
	struct weight self;
};

/* One sample in its place in time, for flame charts. */
struct profile_moment {
	uint64_t time_ns; /* 0 where the input has order but no clock */
	struct weight weight;
	node_id node;
	uint32_t thread; /* 0 where the input has no threads */
};

struct profile {
	/* Frame names are valid UTF-8 without `;`, NUL or line ends: see profile_name(). */
	struct names *names;
	ARRAY(struct profile_node) nodes;
	struct weight total;
	bool overflowed; /* weight was refused because the total would reach 2^64 */

	/* A differential profile has a second, earlier weight per node; `self` is the later. */
	bool differential;
	struct weight total_before;

	/* Set before reading to have `timeline` filled, in time order within each thread. */
	bool keep_timeline;
	ARRAY(struct profile_moment) timeline;

	/* What was measured. Strings are NULL or from profile_keep(), numbers 0 if unknown. */
	enum weight_unit unit;
	const char *event; /* "cpu-clock", "cycles", "wall", "off-cpu", "heap"... */
	const char *command;
	uint64_t duration_ns;
	uint64_t sample_count;
	/* The root frames are threads, which have ORIGIN_THREAD. */
	bool rooted_at_threads;
	bool origins_inferred; /* by collapse/analysis/origin.h, which need not do so again */
	/* What a user must know to trust the result, a sentence each. Programs print them. */
	ARRAY(const char *) notes;

	/* Private. */
	ARRAY(struct weight) before;
	ARRAY(struct frame_info) frames;
	struct names *strings;
	struct child_slot *slots;
	size_t slot_count, slots_used;
	node_id first_without_slot; /* or 0 if every node that needs one has it */
};

struct profile *profile_new(void);
/* An empty profile with the unit, event, command, notes and so on of `model`. */
struct profile *profile_new_like(const struct profile *model);
void profile_free(struct profile *profile);

/* Interns any bytes as a frame name, cleaned by text_add_frame(). Empty gives FRAME_UNKNOWN. */
name_id profile_name(struct profile *profile, struct span text);
/* Interns a name of another profile, with its frame_info. */
name_id profile_import_name(struct profile *profile, const struct profile *from, name_id name);
/* Interns all of them, and gives the new id of each. The caller frees the array. */
name_id *profile_import_names(struct profile *profile, const struct profile *from);
/* The same for its nodes, which arrive without weight. */
node_id *profile_import_nodes(struct profile *profile, const struct profile *from);
/* A copy that lives as long as the profile. Equal texts share one. */
const char *profile_keep(struct profile *profile, struct span text);
/* The same for a string, which may be NULL. */
const char *profile_keep_string(struct profile *profile, const char *string);
/* Adds a note, unless the same one is there. */
void profile_note(struct profile *profile, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* All zeros until set. */
struct frame_info profile_frame(const struct profile *profile, name_id name);
void profile_set_frame(struct profile *profile, name_id name, struct frame_info info);

/* For a name that may be seen in several places: keeps one description, the same whatever the
 * order of the offers. Copies the strings. */
void profile_offer_frame(struct profile *profile, name_id name, struct frame_info info);

/* Finds or makes the node. */
node_id profile_child(struct profile *profile, node_id parent, name_id name);
/* The node of a whole stack below `parent`, given innermost frame first. */
node_id profile_stack_from_leaf(struct profile *profile, node_id parent, const name_id *frames,
				size_t count);

void profile_add(struct profile *profile, node_id node, struct weight weight);
/* The same, for a reader that knows when and where the sample was taken. */
void profile_add_moment(struct profile *profile, struct profile_moment moment);
/* The same, leaving the timeline alone. */
void profile_add_untimed(struct profile *profile, node_id node, struct weight weight);
/* Adds to the earlier weight, and makes the profile differential. */
void profile_add_before(struct profile *profile, node_id node, struct weight weight);
struct weight profile_before(const struct profile *profile, node_id node);

/* Whether a stack ends at the node, on either side of a comparison. */
static inline bool profile_has_stack(const struct profile *profile, node_id node)
{
	return !weight_is_zero(profile->nodes.items[node].self) ||
	       (profile->differential && !weight_is_zero(profile_before(profile, node)));
}

static inline struct span profile_node_name(const struct profile *profile, node_id node)
{
	name_id name = profile->nodes.items[node].name;
	return name == NAME_NONE ? SPAN("") : names_text(profile->names, name);
}

/* False for plain folded stacks, whose counts may be of anything. */
bool profile_states_unit(const struct profile *profile);
/* Adds the stacks, timeline, notes and counts of `from`. An empty `into` takes its description;
 * otherwise differing units become UNIT_SAMPLES, with a note. */
void profile_merge(struct profile *into, const struct profile *from);
/* Adds only the stacks and timeline. */
void profile_merge_stacks(struct profile *into, const struct profile *from);
/* The same, where node N of `from` becomes `nodes[N]`. A node mapped
 * to NODE_NONE is dropped. This is the last step of anything that reshapes a profile. */
void profile_add_mapped(struct profile *into, const struct profile *from, const node_id *nodes);
