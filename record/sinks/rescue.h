/* Another place for a result that cannot be written where it was asked for. */
#pragma once

#include "core/io/output.h"

/* Has `write` fill a file of this name in the current folder, or else in a new folder under TMPDIR.
 * Gives its path for the caller to free, or NULL. */
char *rescue_write(const char *name, unsigned output_flags,
		   bool (*write)(void *context, struct output *output), void *context);
