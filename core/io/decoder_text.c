/* Text as other systems save it: UTF-16, and lines that end in CR alone. */
#include "core/io/decoder.h"

#include "core/base/memory.h"
#include "core/base/text.h"

struct utf16 {
	bool big_endian;
	struct buffer converted;
};

/* Without a byte order mark: ASCII text, with a zero as every other byte. */
static bool alternates_with_zero(struct span head, size_t zero_at)
{
	head = span_take(head, 32);
	for (size_t i = 0; i + 1 < head.len; i += 2) {
		char c = head.ptr[i + !zero_at];
		if (head.ptr[i + zero_at] || !((c >= ' ' && c <= '~') || char_is_space(c)))
			return false;
	}
	return head.len >= 8;
}

static void *utf16_open(struct span head)
{
	bool big_endian = span_starts(head, "\xfe\xff") || alternates_with_zero(head, 0);
	if (!big_endian && !span_starts(head, "\xff\xfe") && !alternates_with_zero(head, 1))
		return NULL;
	struct utf16 *utf16 = mem_zalloc(1, sizeof *utf16);
	utf16->big_endian = big_endian;
	return utf16;
}

static uint32_t unit_at(const struct utf16 *utf16, const char *bytes)
{
	return (unsigned char)bytes[!utf16->big_endian] << 8 |
	       (unsigned char)bytes[utf16->big_endian];
}

static bool utf16_step(void *state, struct decoding *turn, struct error *err)
{
	struct utf16 *utf16 = state;
	struct buffer *out = &utf16->converted;
	out->len = 0;
	while (turn->from.len >= 2 && out->len + DECODER_MIN_ROOM <= turn->room) {
		uint32_t c = unit_at(utf16, turn->from.ptr);
		bool wants_pair = (c & 0xfc00) == 0xd800;
		if (wants_pair && turn->from.len < 4 && !turn->last)
			break;
		turn->from = span_drop(turn->from, 2);
		if (wants_pair && turn->from.len >= 2 &&
		    (unit_at(utf16, turn->from.ptr) & 0xfc00) == 0xdc00) {
			c = 0x10000 +
			    ((c & 0x3ff) << 10 | (unit_at(utf16, turn->from.ptr) & 0x3ff));
			turn->from = span_drop(turn->from, 2);
		}
		text_add_code_point(out, c);
	}
	if (!out->len && turn->last && turn->from.len)
		return error_set(err, "the UTF-16 text stops in the middle of a character");
	memcpy(turn->into, buffer_span(out).ptr, out->len);
	turn->produced = out->len;
	return true;
}

static void utf16_close(void *state)
{
	buffer_release(&((struct utf16 *)state)->converted);
	free(state);
}

const struct decoder decoder_utf16 = {utf16_open, utf16_step, utf16_close};

struct lone_cr {
	bool after_cr;
};

static void *lone_cr_open(struct span head)
{
	/* Other control bytes mean a binary format, which must stay as it is. */
	for (size_t i = 0; i < head.len; i++)
		if ((unsigned char)head.ptr[i] < ' ' && head.ptr[i] != '\r' && head.ptr[i] != '\t')
			return NULL;
	return span_find_char(head, '\r') == SPAN_NONE ? NULL
						       : mem_zalloc(1, sizeof(struct lone_cr));
}

static bool lone_cr_step(void *state, struct decoding *turn, struct error *err)
{
	(void)err;
	struct lone_cr *ends = state;
	for (; turn->from.len && turn->produced < turn->room;
	     turn->from = span_drop(turn->from, 1)) {
		char c = turn->from.ptr[0];
		if (c != '\n' || !ends->after_cr)
			turn->into[turn->produced++] = c == '\r' ? '\n' : c;
		ends->after_cr = c == '\r';
	}
	return true;
}

const struct decoder decoder_lone_cr = {lone_cr_open, lone_cr_step, free};
