/* Reshapes a profile: selects stacks, hides frames, folds recursion. Differential profiles and
 * timelines are reshaped along with the rest. */
#pragma once

#include "core/options/options.h"
#include "core/profile/profile.h"

enum recursion {
	RECURSION_KEEP,
	RECURSION_FOLD_DIRECT, /* a;a;b becomes a;b */
	RECURSION_FOLD_ALL,    /* and a;b;a;c becomes a;c */
};

/* All zeros changes nothing. Selecting and hiding see the stacks as they were; then generics are
 * stripped, and last recursion is folded. */
struct filter_options {
	struct string_list rule_files; /* extend the built-in rules of collapse/analysis/origin.h */
	struct string_list own_names;  /* crates and namespaces that are the user's */
	struct string_list keep, drop; /* regular expressions */
	const char *reroot;
	bool merge_threads;
	struct string_list hide; /* regular expressions */
	bool own_code, only_own_code;
	bool strip_generics;
	enum recursion recursion;
};

/* Long flags only. Bad regular expressions are refused while parsing, before any long work. */
extern const struct option_spec filter_option_table[];
void filter_options_release(struct filter_options *options);

/* Whether any stack or name could change. */
bool filter_reshapes(const struct filter_options *options);

/* For a program that writes folded stacks, which do not say whose code a frame is. */
void filter_warn_of_idle_rules(const struct filter_options *options);

/* Takes the profile and returns it or its replacement. NULL, with the profile freed, on failure,
 * which includes that no stack is left. */
struct profile *filter_apply(struct profile *profile, const struct filter_options *options,
			     struct error *err);
