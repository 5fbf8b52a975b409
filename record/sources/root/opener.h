/* Sends the privileged part's events to the caller, with the files that the caller may not be able
 * to open: what a process maps, and where it names its generated code. It reads none of them. */
#pragma once

#include "core/base/intmap.h"
#include "record/sources/root/wire.h"

/* Set `wire`, which is borrowed; the rest starts as zeros. */
struct opener {
	struct wire *wire;

	/* Private. */
	ARRAY(struct generating_process) processes;
	struct intmap by_pid;
	uint64_t looked_ns;
};

struct event_sink opener_sink(struct opener *opener);
/* A runtime may write its names at any time. Unless `at_end`, this looks once a second. */
void opener_look(struct opener *opener, bool at_end);
void opener_release(struct opener *opener);
