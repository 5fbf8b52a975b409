/* Where profiles are pushed to, and as whose. */
#pragma once

#include "record/model/options.h"

#define PUSH_AUTH_VARIABLE "FLAMEKIT_PUSH_AUTH"

/* All zeros is "nothing is pushed". */
struct push_options {
	const char *url;
	struct string_list labels; /* KEY=VALUE */
	const char *tenant;
	const char *auth_path, *ca_path, *certificate_path;
	double queue_mib;
};

extern const struct option_spec push_option_table[];
void push_options_release(struct push_options *options);

/* Gives --interval its default, if anything is pushed. */
void push_options_set_interval(const struct push_options *options, struct record_options *record);
/* False on a mistake of usage. `record` is NULL for a saved profile. */
bool push_options_check(const struct push_options *options, const struct record_options *record,
			struct error *err);
/* The value of a label; NULL if it is not given. */
const char *push_options_label(const struct push_options *options, const char *key);
