/* What a comparison has found, in the order and the words that pictures and reports share. */
#pragma once

#include "collapse/compare/changes.h"

#define FINDINGS_NOTHING "No function's change stands out from the noise"

struct finding {
	const struct ranking_row *row;
	struct change self, total;
	double amount; /* of self weight, gained or lost */
};

struct findings {
	/* First those whose self weight stands out, by the size of the change; then the others by
	 * their weight. */
	ARRAY(struct finding) list;
	size_t standing_count;
	struct ranking ranking;
};

/* Call origin_infer() and changes_prepare() first. */
void findings_init(struct findings *findings, const struct profile *profile,
		   enum ranking_scope scope);
void findings_release(struct findings *findings);

/* Each appends a phrase without a full stop, or nothing if it has nothing to say. */

/* "a change of 8% in parse would have shown" */
void findings_add_sensitivity(struct buffer *out, const struct findings *findings,
			      const struct profile *profile);
/* "1.00 s → 2.22 s (+122% ±4%)", as measured. `noun` and `factor` are as for --countname and
 * --factor. */
void findings_add_totals(struct buffer *out, const struct profile *profile, const char *noun,
			 double factor);
/* Where the margins come from. */
void findings_add_basis(struct buffer *out, const struct profile *profile);
/* What was done to make the sides comparable. */
void findings_add_allowance(struct buffer *out, const struct profile *profile);

/* The last two as sentences. */
void findings_add_method(struct buffer *out, const struct profile *profile);

/* "CPU time" for "cpu-clock", and so on. */
const char *findings_event_in_words(const char *event);
