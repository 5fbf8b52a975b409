/* Files from the servers in $DEBUGINFOD_URLS. Unless that is set, nothing is loaded and nothing is
 * sent. Safe from any thread. */
#pragma once

#include "symbols/elf/build_id.h"

enum debuginfod_part {
	DEBUGINFOD_BINARY,
	DEBUGINFOD_DEBUG_FILE,
};

bool debuginfod_is_enabled(void);
/* True if servers are named but libdebuginfod is not installed. */
bool debuginfod_lacks_library(void);
/* The path of the file in the client's cache, for the caller to free; or NULL. */
char *debuginfod_fetch(const struct build_id *id, enum debuginfod_part part);
