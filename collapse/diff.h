/* Two profiles as one differential profile. */
#pragma once

#include "collapse/collapse.h"

/* All zeros is the default. */
struct diff_options {
	bool normalize; /* scale the earlier weights to the later total */
	bool strip_hex; /* "0x7f12" becomes "0x...", so that addresses compare equal */
};

/* --normalize (-n) and --strip-hex (-s). */
extern const struct option_spec diff_option_table[];

/* Reads both files, of any format; one may be "-". NULL on failure. */
struct profile *diff_files(char *before_path, char *after_path,
			   const struct collapse_options *reading,
			   const struct diff_options *options, struct error *err);

/* Warns unless some stack has weight both before and after. Call it after any filter. */
void diff_warn_if_disjoint(const struct profile *profile);
