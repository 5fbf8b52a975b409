/* Runs the program as often as asked, and adds each run to the profile as it ends. */
#pragma once

#include "causal/results.h"
#include "causal/settings.h"

/* Returns all that the profile then holds, which the caller frees, or NULL on failure. Either way
 * `*status` is the one to exit with: the program's, if all went well. */
struct results *campaign_run(const struct causal_settings *settings, const char *profile_path,
			     int *status, struct error *err);
