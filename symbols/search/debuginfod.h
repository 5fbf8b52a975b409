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
/* The path of the file in the client's cache, for the caller to free; or NULL. Once the servers
 * have kept us waiting or a fetch has been cancelled, only that cache is looked in, and `*failure`
 * is set to a sentence that says so. */
char *debuginfod_fetch(const struct build_id *id, enum debuginfod_part part, const char **failure);
/* Ends the fetches under way, and starts no more. Safe in a signal handler. A
 * Ctrl-C that would otherwise end the program does the same during a fetch. */
void debuginfod_cancel(void);
