#include "record/sources/async/await_chains.h"

uint32_t await_chains_extend(struct await_chains *chains, uint32_t chain, struct await_step step)
{
	uint64_t key = hash_bytes((struct span){(const char *)&step, sizeof step}) + chain;
	for (uint32_t id; (id = intmap_get(&chains->ids, key)) != INTMAP_NONE;
	     key = hash_u64(key)) {
		const struct await_link *link = &chains->links.items[id];
		if (link->before == chain && memcmp(&link->step, &step, sizeof step) == 0)
			return id;
	}
	intmap_put(&chains->ids, key, (uint32_t)chains->links.count);
	ARRAY_PUSH(&chains->links, (struct await_link){chain, step});
	return (uint32_t)chains->links.count - 1;
}

void await_chains_release(struct await_chains *chains)
{
	free(chains->links.items);
	intmap_release(&chains->ids);
}
