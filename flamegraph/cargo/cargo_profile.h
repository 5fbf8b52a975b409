/* What the user has said about debug info and stripping in one of cargo's profiles. Cargo has no
 * way to supply a mere default, nor to tell a default from a setting, so we look for ourselves. */
#pragma once

#include "flamegraph/cargo/cargo_config.h"

enum cargo_setting {
	CARGO_UNSET,
	CARGO_HELPS, /* debug info is on, or stripping is off */
	CARGO_HINDERS,
};

struct cargo_profile {
	enum cargo_setting debug, strip;
	bool built_on_dev; /* which has debug info by default */
};

struct cargo_profile cargo_profile_read(const struct cargo_config *config, const char *name);

/* The name of the variable that sets `key` in a profile. The caller frees it. */
char *cargo_profile_variable(const char *name, const char *key);
