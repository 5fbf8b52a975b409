/* The one profile type: every reader produces it and every output consumes it.
 *
 * It is a call tree of interned names. To add a stack, step from PROFILE_ROOT with
 * profile_child(), outermost frame first, and call profile_add() on the last node. A parent's id
 * is below its children's, so a plain loop visits callers first, or callees first backwards.
 * Ids depend on the order of reading; for a stable order use core/profile/tree.h.
 * Where the input tells more, profile_add_sample() also keeps when, under which labels and at
 * which source lines the weight fell. One thread at a time may change a profile. */
#pragma once

#include "core/base/arena.h"
#include "core/base/intmap.h"
#include "core/base/memory.h"
#include "core/base/names.h"
#include "core/profile/buckets.h"
#include "core/profile/comparison.h"

typedef uint32_t node_id;
#define PROFILE_ROOT 0u
#define NODE_NONE UINT32_MAX

/* Frames that are not functions. */
#define FRAME_UNKNOWN "[unknown]"
#define FRAME_TRUNCATED "[truncated]"	     /* stands for the callers that a cut stack lacks */
#define FRAME_BLOCKED "[blocked]"	     /* the leaf of a stack that was waiting, not running */
#define FRAME_READY "[waiting for CPU]"	     /* likewise, where it lacked only a processor */
#define FRAME_UNSEEN "[stack not seen]"	     /* stands for the whole stack of such a wait */
#define FRAME_WOKEN_BY "[woken by "	     /* with a name and "]", leads to who ended a wait */
#define FRAME_AWAITING "[awaiting]"	     /* the leaf of a suspended async task */
#define FRAME_WOKEN "[ready to be polled]"   /* likewise, once it has been woken */
#define FRAME_BLOCKING "[blocking a worker]" /* leads to a task's blocking call */
#define FRAME_HIDDEN "[hidden]" /* stands for a stack of which a filter left no frame */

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
	uint32_t line;	    /* the hottest, after collapse/analysis/hot_lines.h */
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

typedef uint32_t label_id;
#define LABELS_NONE 0u
#define MAX_RUNS 10000u

/* Whose a sample is. Each is 0 or NULL if unknown. */
struct labels {
	uint32_t pid, tid;
	uint32_t cpu; /* the processor's number, plus one */
	uint32_t run; /* from 1, in a profile of several */
	bool earlier; /* it belongs to the earlier side of a comparison */
	const char *thread, *process, *cgroup;
};

typedef uint32_t site_id;
#define SITE_NONE 0u

/* The source lines of a stack: the frame `node` was at this line, and its callers at `caller`.
 * Frames without a line have no site, so the caller's node is any ancestor. Its id is lower. */
struct profile_site {
	const char *file; /* NULL if unknown */
	uint32_t line;
	site_id caller;
	node_id node;
};

struct profile_sample {
	uint64_t time_ns; /* on any clock; 0 where the input has none */
	struct weight weight;
	uint32_t count; /* how many samples this stands for; 0 if unknown */
	node_id node;
	site_id site; /* of the innermost frame that has one */
	label_id labels;
};

struct build_id_entry {
	const char *module;
	const char *hex; /* NULL if several files had that path */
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
	struct comparison comparison; /* its strings and paces belong to the profile */

	/* Set before reading to have `timeline` filled, in time order within each thread. */
	bool keep_timeline;
	ARRAY(struct profile_moment) timeline;

	/* Set before reading to have the rest of this group filled. Once the profile is settled, it
	 * has no cells, or those of each node add up to its self weight. In a comparison, the cells
	 * with the label `earlier` do the same for the earlier weights. */
	bool keep_breakdown;
	struct buckets buckets;
	ARRAY(struct labels) labels;	  /* by label_id */
	ARRAY(struct profile_site) sites; /* by site_id */

	/* What was measured. Strings are NULL or from profile_keep(), numbers 0 if unknown. */
	enum weight_unit unit;
	const char *event; /* "cpu-clock", "cycles", "wall", "off-cpu", "heap"... */
	const char *command;
	uint64_t duration_ns;
	uint64_t sample_count;
	uint32_t run_count;
	bool has_time_of_day;
	/* The root frames are threads, which have ORIGIN_THREAD. */
	bool rooted_at_threads;
	bool origins_inferred; /* by collapse/analysis/origin.h, which need not do so again */
	/* What a user must know to trust the result, a sentence each. Programs print them. */
	ARRAY(const char *) notes;

	/* Private. */
	ARRAY(struct weight) before;
	ARRAY(struct frame_info) frames;
	struct names *strings;
	uint64_t clock_to_unix_ns;
	double *paces[2];
	ARRAY(struct build_id_entry) build_ids;
	struct intmap label_index, site_index, build_id_index;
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
static inline struct frame_info profile_frame(const struct profile *profile, name_id name)
{
	return name < profile->frames.count ? profile->frames.items[name] : (struct frame_info){0};
}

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
/* The same, for a reader that knows when or where the sample was taken. */
void profile_add_sample(struct profile *profile, struct profile_sample sample);
/* The same, leaving the timeline alone. */
void profile_add_untimed(struct profile *profile, node_id node, struct weight weight);
/* Adds to the earlier weight, and makes the profile differential. */
void profile_add_before(struct profile *profile, node_id node, struct weight weight);
struct weight profile_before(const struct profile *profile, node_id node);

/* Copies one pace for each of the side's runs. */
void profile_set_paces(struct profile *profile, enum side side, const double *paces);

/* Both intern their arguments, and copy the strings. A frame without a line gives `caller`. */
label_id profile_labels(struct profile *profile, struct labels labels);
site_id profile_site(struct profile *profile, site_id caller, node_id node, const char *file,
		     uint32_t line);
/* The first of `site` and its callers that belongs to `node` or to a caller of it. */
site_id profile_site_on_stack(const struct profile *profile, site_id site, node_id node);
int labels_compare(const struct labels *a, const struct labels *b);

/* Gives one instant on the samples' clock and as the time of day. A reader whose samples have no
 * times gives 0 and the start. */
void profile_set_time_of_day(struct profile *profile, uint64_t clock_ns, uint64_t unix_ns);
/* When the first bucket starts; 0 if that is unknown. */
uint64_t profile_start_unix_ns(const struct profile *profile);
/* By the module's path, in hexadecimal. NULL if it is unknown. */
void profile_set_build_id(struct profile *profile, const char *module, const char *hex);
const char *profile_build_id(const struct profile *profile, const char *module);

/* Gives a cell, with no time or labels, to any weight that is in none. */
void profile_complete_cells(struct profile *profile);
/* Call it after the last sample or merge, before the cells are used. */
void profile_settle(struct profile *profile);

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
 * otherwise differing units become UNIT_SAMPLES, with a note. The two are lined up by the time of
 * day if both have it, and otherwise `from` follows. */
void profile_merge(struct profile *into, const struct profile *from);
/* Adds only the stacks, timeline and cells, which are on the same clock. */
void profile_merge_stacks(struct profile *into, const struct profile *from);
/* The same, where node N of `from` becomes `nodes[N]`. A node mapped
 * to NODE_NONE is dropped. This is the last step of anything that reshapes a profile. */
void profile_add_mapped(struct profile *into, const struct profile *from, const node_id *nodes);
/* The same, where a frame N becomes `frames[N]`, but a stack that ends there ends at `ends[N]`. */
void profile_add_reshaped(struct profile *into, const struct profile *from, const node_id *frames,
			  const node_id *ends);
