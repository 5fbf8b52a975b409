/* Two profiles, or two sets of runs, as one differential profile. */
#pragma once

#include "collapse/collapse.h"
#include "collapse/compare/align.h"

/* The operand between the files of the earlier side and those of the later. */
#define DIFF_SEPARATOR "vs"

/* All zeros is the default. */
struct diff_options {
	bool normalize; /* scale the earlier weights to the later total */
	bool strip_hex; /* "0x7f12" becomes "0x...", so that addresses compare equal */
	bool same_speed;

	/* Set by the program. With any but the first, the result is for people, and gets advice. */
	enum alignment alignment;
};

/* --normalize (-n) and --strip-hex (-s). */
extern const struct option_spec diff_option_table[];
/* --same-speed, for programs that judge the changes. */
extern const struct option_spec diff_judging_option_table[];
/* One of those flags that was given, or NULL. */
const char *diff_given_flag(const struct diff_options *options);

/* The operands are BEFORE AFTER, or BEFORE... vs AFTER... If not, that is a mistake of usage. */
bool diff_check_operands(char *const *operands, size_t count, struct error *err);
/* Reads the files, of any format; one may be "-". Each is a run, or several if it was recorded
 * with --repeat. NULL on failure. */
struct profile *diff_files(char *const *operands, size_t count,
			   const struct collapse_options *reading,
			   const struct diff_options *options, struct error *err);

/* Warns unless some stack has weight both before and after. Call it after any filter. */
void diff_warn_if_disjoint(const struct profile *profile);
