#include "record/sources/interval.h"

#include "core/base/hash.h"
#include "core/base/self.h"

/* A loop with the period that was asked for is then swept once in 40 to 60 samples. */
#define LEAST_EXTRA_PART 60
#define MOST_EXTRA_PART 40

uint64_t interval_off_beat_ns(unsigned frequency)
{
	uint64_t exact_ns = 1000000000 / frequency;
	uint64_t least_ns = exact_ns / LEAST_EXTRA_PART, most_ns = exact_ns / MOST_EXTRA_PART;
	return exact_ns + least_ns + hash_u64(self_now_ns()) % (most_ns - least_ns + 1);
}
