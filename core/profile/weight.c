#include "core/profile/weight.h"

#include "core/base/memory.h"

#include <inttypes.h>
#include <math.h>

#define FRACTION_DIGITS 18

struct weight weight_subtract(struct weight a, struct weight b)
{
	if (weight_compare(a, b) <= 0)
		return weight_of(0);
	uint64_t borrow = a.fraction < b.fraction;
	return (struct weight){a.whole - b.whole - borrow,
			       a.fraction + borrow * WEIGHT_ONE - b.fraction};
}

struct weight weight_from_double(double value)
{
	if (!(value > 0))
		return weight_of(0);
	if (value >= 0x1p64)
		return weight_of(UINT64_MAX);
	uint64_t whole = (uint64_t)value;
	uint64_t millionths = llround((value - (double)whole) * 1e6);
	return (struct weight){whole + millionths / 1000000,
			       millionths % 1000000 * (WEIGHT_ONE / 1000000)};
}

static struct span cut_digits(struct span *text)
{
	size_t len = 0;
	while (len < text->len && char_is_digit(text->ptr[len]))
		len++;
	struct span digits = span_take(*text, len);
	*text = span_drop(*text, len);
	return digits;
}

static bool parse_exponent(struct span text, int64_t *exponent)
{
	*exponent = 0;
	if (!text.len)
		return true;
	if (!span_eat(&text, "e") && !span_eat(&text, "E"))
		return false;
	bool negative = !span_eat(&text, "+") && span_eat(&text, "-");
	uint64_t size;
	if (text.len > 3 || !span_to_u64(text, &size))
		return false;
	*exponent = negative ? -(int64_t)size : (int64_t)size;
	return true;
}

/* Counted from the first digit of `whole`, with zeros on both sides. */
static unsigned digit_at(struct span whole, struct span decimals, int64_t place)
{
	if (place < 0 || (size_t)place >= whole.len + decimals.len)
		return 0;
	return ((size_t)place < whole.len ? whole.ptr[place] : decimals.ptr[place - whole.len]) -
	       '0';
}

enum weight_syntax weight_parse(struct span text, struct weight *weight)
{
	struct weight result = {0};
	if (span_to_u64(text, &result.whole)) {
		*weight = result;
		return WEIGHT_VALID;
	}

	struct span whole = cut_digits(&text);
	struct span decimals = span_eat(&text, ".") ? cut_digits(&text) : SPAN("");
	int64_t exponent;
	if (whole.len + decimals.len == 0 || !parse_exponent(text, &exponent))
		return WEIGHT_NOT_A_NUMBER;
	int64_t point = (int64_t)whole.len + exponent;
	for (int64_t place = 0; place < point; place++)
		if (__builtin_mul_overflow(result.whole, 10, &result.whole) ||
		    __builtin_add_overflow(result.whole, digit_at(whole, decimals, place),
					   &result.whole))
			return WEIGHT_TOO_LARGE;
	for (int64_t place = point; place < point + FRACTION_DIGITS; place++)
		result.fraction = result.fraction * 10 + digit_at(whole, decimals, place);
	*weight = result;
	return WEIGHT_VALID;
}

void weight_format(struct buffer *out, struct weight weight)
{
	buffer_add_u64(out, weight.whole);
	if (!weight.fraction)
		return;
	buffer_printf(out, ".%0*" PRIu64, FRACTION_DIGITS, weight.fraction);
	while (out->data[out->len - 1] == '0')
		out->len--;
}

void weight_format_grouped(struct buffer *out, uint64_t count)
{
	char text[26];
	size_t start = sizeof text;
	for (unsigned digits = 0; count || !digits; digits++, count /= 10) {
		if (digits && digits % 3 == 0)
			text[--start] = ',';
		text[--start] = (char)('0' + count % 10);
	}
	buffer_add_bytes(out, text + start, sizeof text - start);
}

/* Three significant digits, in the largest unit that leaves at least one. */
static void describe_scaled(struct buffer *out, double amount, double step,
			    const char *const *units, size_t unit_count)
{
	size_t unit = 0;
	for (; unit + 1 < unit_count && amount >= step - 0.5; unit++)
		amount /= step;
	int decimals = unit == 0 || amount >= 99.95 ? 0 : amount >= 9.995 ? 1 : 2;
	buffer_printf(out, "%.*f %s", decimals, amount, units[unit]);
}

void weight_describe(struct buffer *out, double amount, enum weight_unit unit, const char *noun)
{
	static const char *const times[] = {"ns", "µs", "ms", "s"};
	static const char *const sizes[] = {"B", "KiB", "MiB", "GiB", "TiB"};
	if (unit == UNIT_NANOSECONDS) {
		describe_scaled(out, amount, 1000, times, COUNT_OF(times));
	} else if (unit == UNIT_BYTES) {
		describe_scaled(out, amount, 1024, sizes, COUNT_OF(sizes));
	} else {
		struct weight rounded = weight_from_double(amount);
		weight_format_grouped(out, rounded.whole);
		if (rounded.fraction) {
			/* Written as "0.25", of which the zero goes. */
			size_t zero = out->len;
			weight_format(out, (struct weight){0, rounded.fraction});
			memmove(out->data + zero, out->data + zero + 1, --out->len - zero);
		}
		buffer_add_char(out, ' ');
		buffer_add_string(out, noun ? noun : unit == UNIT_EVENTS ? "event" : "sample");
		if (!noun && weight_compare(rounded, weight_of(1)) != 0)
			buffer_add_char(out, 's');
	}
}
