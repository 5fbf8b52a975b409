/* How much a stack counts. Exact decimal arithmetic, so that sums do not depend on their order. */
#pragma once

#include "core/base/buffer.h"

#define WEIGHT_ONE 1000000000000000000u

/* whole + fraction / WEIGHT_ONE. All zeros is zero. */
struct weight {
	uint64_t whole;
	uint64_t fraction;
};

enum weight_unit {
	UNIT_SAMPLES, /* also plain folded stacks, which do not say */
	UNIT_NANOSECONDS,
	UNIT_BYTES,
	UNIT_EVENTS, /* cycles, cache misses...: the profile names the event */
};

static inline struct weight weight_of(uint64_t whole)
{
	return (struct weight){whole, 0};
}

static inline bool weight_is_zero(struct weight weight)
{
	return !weight.whole && !weight.fraction;
}

/* False, with `sum` unchanged, if it would reach 2^64. Sums within one profile never do. */
static inline bool weight_add(struct weight *sum, struct weight more)
{
	uint64_t fraction = sum->fraction + more.fraction, carry = fraction >= WEIGHT_ONE, whole;
	if (__builtin_add_overflow(sum->whole, more.whole, &whole) ||
	    __builtin_add_overflow(whole, carry, &whole))
		return false;
	*sum = (struct weight){whole, fraction - carry * WEIGHT_ONE};
	return true;
}

static inline int weight_compare(struct weight a, struct weight b)
{
	if (a.whole != b.whole)
		return a.whole < b.whole ? -1 : 1;
	return (a.fraction > b.fraction) - (a.fraction < b.fraction);
}

static inline double weight_to_double(struct weight weight)
{
	return (double)weight.whole + (double)weight.fraction / (double)WEIGHT_ONE;
}

/* a - b, or zero if b is larger. */
struct weight weight_subtract(struct weight a, struct weight b);
/* Rounded to six decimals and clamped to the range. */
struct weight weight_from_double(double value);

enum weight_syntax {
	WEIGHT_VALID,
	WEIGHT_NOT_A_NUMBER,
	WEIGHT_TOO_LARGE
};

/* Reads "12", "0.25" or "1.5e3". Digits past the 18th decimal are dropped. */
enum weight_syntax weight_parse(struct span text, struct weight *weight);
/* Exactly, as folded stacks hold it: "12", "0.25". */
void weight_format(struct buffer *out, struct weight weight);
/* For people: "1.25 s", "3.40 MiB", "12,345 samples". `noun` names what samples or events count;
 * NULL gives "samples" or "events". */
void weight_describe(struct buffer *out, double amount, enum weight_unit unit, const char *noun);
/* "12,345" */
void weight_format_grouped(struct buffer *out, uint64_t count);
