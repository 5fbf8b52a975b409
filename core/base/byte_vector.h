/* Sixteen bytes at a time, in the vectors that every processor has: SSE2 or NEON. Comparing a
 * vector gives one with -1 wherever the comparison holds. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef signed char byte_vector __attribute__((vector_size(16)));

static inline byte_vector byte_vector_load(const char *bytes)
{
	byte_vector vector;
	memcpy(&vector, bytes, sizeof vector);
	return vector;
}

static inline bool byte_vector_any(byte_vector vector)
{
	uint64_t halves[2];
	memcpy(halves, &vector, sizeof halves);
	return halves[0] | halves[1];
}

/* How many bytes come before the first that is not zero. */
static inline size_t byte_vector_zeros_at_start(byte_vector vector)
{
	uint64_t halves[2];
	memcpy(halves, &vector, sizeof halves);
	if (halves[0])
		return (size_t)__builtin_ctzll(le64toh(halves[0])) / 8;
	return halves[1] ? 8 + (size_t)__builtin_ctzll(le64toh(halves[1])) / 8 : sizeof vector;
}

static inline byte_vector byte_vector_within(byte_vector vector, char least, char most)
{
	return (vector >= (signed char)least) & (vector <= (signed char)most);
}
