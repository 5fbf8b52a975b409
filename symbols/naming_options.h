/* How frames and threads are named, whether they come from a recording or from text. */
#pragma once

#include "symbols/search/request.h"

/* All zeros is the default. A copy borrows the lists of the original. */
struct naming_options {
	bool include_pid, include_tid; /* in the names of threads */
	bool include_addresses;	       /* of code that has no name */
	bool annotate_kernel, annotate_jit;
	struct string_list skip_after;
	struct symbol_options symbols;
};

/* --threads and --skip-after, for a struct naming_options. */
extern const struct option_spec naming_option_table[];
/* --symfs, --debug-dir, --kallsyms, --no-inline and --lines, for a struct symbol_options. */
extern const struct option_spec symbol_option_table[];

/* Leaves the lists empty. */
void naming_options_release(struct naming_options *options);
/* Whether --skip-after names this function. */
bool naming_skips_after(const struct naming_options *options, struct span function);
