/* The other programs that `flamegraph` runs for --post-process and --open. */
#pragma once

#include "core/base/error.h"
#include "core/profile/profile.h"

/* Passes the profile, as folded stacks, through the user's shell command. Takes the profile and
 * returns its replacement, or NULL. */
struct profile *external_filter(struct profile *profile, const char *shell_command,
				struct error *err);
/* Starts $BROWSER or xdg-open on the file, without a shell, and does not wait for it. */
bool external_open(const char *path, struct error *err);
