/* Chains of awaits, which share their beginnings. Equal chains have one id. One thread at a time.
 */
#pragma once

#include "core/base/intmap.h"
#include "core/base/names.h"

#define CHAIN_EMPTY UINT32_MAX

/* A future, and for a coroutine the await at which it stands. The strings are borrowed, and are
 * told apart by their addresses. */
struct await_step {
	const char *label;
	const char *file; /* NULL if unknown */
	uint64_t line;
};

struct await_link {
	uint32_t before;
	struct await_step step;
};

/* All zeros is empty. */
struct await_chains {
	ARRAY(struct await_link) links; /* by id, each chain's last */
	struct intmap ids;
};

uint32_t await_chains_extend(struct await_chains *chains, uint32_t chain, struct await_step step);
void await_chains_release(struct await_chains *chains);
