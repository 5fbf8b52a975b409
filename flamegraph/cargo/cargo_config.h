/* Cargo's configuration, read from where cargo reads it: --config, the .cargo/config.toml files and
 * those that they include. Stable cargo has no command that prints it. Files that cannot be read
 * are left for cargo to report. */
#pragma once

#include "core/base/arena.h"
#include "core/base/names.h"
#include "core/options/options.h"

struct cargo_value {
	const char *text;
	const char *root; /* the folder at which a relative path in it starts */
	bool from_argument;
};

/* The strongest value of each key. */
struct cargo_config {
	struct names *keys;
	ARRAY(struct cargo_value) values; /* by the key's id */

	/* Private. */
	struct arena arena;
	unsigned file_count;
};

/* `arguments` are the values of --config. The profiles of the workspace's manifest come last. */
void cargo_config_read(struct cargo_config *config, const struct string_list *arguments,
		       const char *workspace_root);
void cargo_config_release(struct cargo_config *config);

/* Of "TABLE.NAME.KEY"; NULL if it is not set. */
const struct cargo_value *cargo_config_find(const struct cargo_config *config, const char *table,
					    struct span name, const char *key);
