#include "flamegraph/picture/color.h"

color color_mix(color from, color to, double share)
{
	color mixed = 0;
	for (unsigned shift = 0; shift < 24; shift += 8) {
		double a = from >> shift & 0xff, b = to >> shift & 0xff;
		mixed |= (color)(int)(a + (b - a) * share + 0.5) << shift;
	}
	return mixed;
}

bool color_is_dark(color value)
{
	return 299 * color_red(value) + 587 * color_green(value) + 114 * color_blue(value) < 118000;
}

static bool parse_hex(struct span digits, color *value)
{
	if (digits.len != 3 && digits.len != 6)
		return false;
	*value = 0;
	for (size_t i = 0; i < 6; i++) {
		uint64_t digit;
		if (!span_hex_to_u64(span_take(span_drop(digits, i * digits.len / 6), 1), &digit))
			return false;
		*value = *value << 4 | (color)digit;
	}
	return true;
}

bool color_parse(struct span text, color *value)
{
	if (span_eat(&text, "#"))
		return parse_hex(text, value);
	if (!span_eat(&text, "rgb(") || !span_eat_end(&text, ")"))
		return false;
	*value = 0;
	for (int i = 0; i < 3; i++) {
		uint64_t channel;
		if (!span_to_u64(span_trim(span_cut(&text, ',')), &channel) || channel > 0xff)
			return false;
		*value = *value << 8 | (color)channel;
	}
	return !text.len;
}

void color_add_hex(struct buffer *out, color value)
{
	char text[7] = "#";
	for (int i = 0; i < 6; i++)
		text[6 - i] = "0123456789abcdef"[value >> 4 * i & 0xf];
	buffer_add_bytes(out, text, sizeof text);
}

void color_add_rgb(struct buffer *out, color value)
{
	buffer_add_string(out, "rgb(");
	buffer_add_u64(out, color_red(value));
	buffer_add_char(out, ',');
	buffer_add_u64(out, color_green(value));
	buffer_add_char(out, ',');
	buffer_add_u64(out, color_blue(value));
	buffer_add_char(out, ')');
}
