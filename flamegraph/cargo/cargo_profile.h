/* What the user has said about debug info and stripping in one of cargo's profiles. Cargo has no
 * way to supply a mere default, nor to tell a default from a setting, so we read the same places:
 * --config, the environment, .cargo/config.toml files and the workspace's Cargo.toml. */
#pragma once

#include "core/options/options.h"

enum cargo_setting {
	CARGO_UNSET,
	CARGO_HELPS, /* debug info is on, or stripping is off */
	CARGO_HINDERS,
};

struct cargo_profile {
	enum cargo_setting debug, strip;
	bool built_on_dev; /* which has debug info by default */
};

/* `configs` are the values of --config. Files that cannot be read are left for cargo to report. */
struct cargo_profile cargo_profile_read(const char *name, const char *workspace_root,
					const struct string_list *configs);

/* The name of the variable that sets `key` in a profile. The caller frees it. */
char *cargo_profile_variable(const char *name, const char *key);
