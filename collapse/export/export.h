/* Writes profiles in other tools' formats. A format is one file, and one row in export.c. */
#pragma once

#include "core/io/output.h"
#include "core/options/options.h"
#include "core/profile/tree.h"

/* A piece of a profile, for a server. Of its samples' own labels only the process and the cgroup
 * stay, since a server makes a series of each value. */
struct export_part {
	const struct string_list *labels; /* KEY=VALUE, for every sample */
	size_t max_samples, max_bytes;	  /* the latter before compression, and roughly */

	/* Zeros at first, and then how far the parts have come. */
	size_t next;
	struct weight weight;
	bool is_last;
};

/* What a format's write() works with. */
struct export_job {
	const struct profile *profile;
	struct output *output;
	struct tree tree;
	/* The names in use, in an order that depends on the profile's content alone, and the place
	 * of each name_id among them. */
	ARRAY(name_id) names;
	uint32_t *place;
	/* A differential profile has two sides: 0 is before and 1 after. Others have side 0. */
	unsigned side_count;
	/* What export_whole() multiplies by. */
	uint64_t scale;
	struct export_part *part; /* NULL for the whole profile */
};

struct exporter {
	const char *name;
	const char *const *path_marks; /* parts of file names that suggest it; ends with NULL */
	bool binary;
	bool whole_numbers;  /* it has no fractions */
	bool has_time_order; /* it writes the timeline, if the profile has kept one */
	void (*write)(const struct export_job *job);
};

extern const struct exporter exporter_pprof, exporter_speedscope, exporter_callgrind;

/* Both give NULL if there is none. */
const struct exporter *export_named(const char *name);
const struct exporter *export_for_path(const char *path);

/* Does not commit the output. Sets `*scale` to what weights were multiplied by, to make whole
 * numbers of them. False if they are too large for the format. */
bool export_profile(const struct profile *profile, const struct exporter *exporter,
		    struct output *output, uint64_t *scale, struct error *err);
/* Writes the next part, as a pprof file that stands alone. */
bool export_pprof_part(const struct profile *profile, struct export_part *part,
		       struct output *output, struct error *err);

/* For the formats. */
struct weight export_self(const struct export_job *job, node_id node, unsigned side);
struct weight export_total(const struct export_job *job, node_id node, unsigned side);
bool export_has_self(const struct export_job *job, node_id node);
uint64_t export_whole(const struct export_job *job, struct weight weight);
/* Appends one word for what a side counts: "samples", "cpu", "cycles_before"... */
void export_add_quantity(struct buffer *out, const struct export_job *job, unsigned side);
