/* The augmentations of a CIE, on tables that are put together byte by byte. */
#include "tests/kit/check.h"

#include "core/base/buffer.h"
#include "record/unwind/cfi.h"

#define START_VADDR 0x1000
#define WIDE_RANGE SPAN("\0\x10\0\0\0\0\0\0\x20\0\0\0\0\0\0\0")
#define NARROW_RANGE SPAN("\0\x10\0\0\x20\0\0\0")
#define NONE SPAN("")

enum outcome {
	REFUSED,
	MISREAD,
	ORDINARY,
	SIGNAL_FRAME
};

static void add_entry(struct buffer *section, struct buffer *body)
{
	uint32_t length = (uint32_t)body->len;
	buffer_add_bytes(section, &length, sizeof length);
	buffer_add(section, buffer_span(body));
	body->len = 0;
}

/* One function, whose frame grows from 8 to 48 bytes after its first instruction. */
static enum outcome compile(const char *letters, struct span data, struct span range)
{
	struct buffer section = {0}, body = {0};
	bool is_sized = strchr(letters, 'z');
	buffer_add(&body, SPAN("\xff\xff\xff\xff\x01"));
	buffer_add_bytes(&body, letters, strlen(letters) + 1);
	if (span_starts(span_of(letters), "eh"))
		buffer_add(&body, SPAN("any word"));
	buffer_add(&body, SPAN("\x01\x78\x10"));
	if (is_sized)
		buffer_add_char(&body, (char)data.len);
	buffer_add(&body, data);
	buffer_add(&body, SPAN("\x0c\x07\x08\x90\x01"));
	add_entry(&section, &body);

	buffer_add(&body, SPAN("\0\0\0\0"));
	buffer_add(&body, range);
	buffer_add(&body, is_sized ? SPAN("\x02\x0b\x0b") : NONE);
	buffer_add(&body, SPAN("\x41\x0e\x30"));
	add_entry(&section, &body);

	struct cfi_table *table = cfi_table_of_debug_frame(&arch_x86_64, buffer_span(&section));
	struct cfi_rule rule;
	enum outcome outcome = REFUSED;
	if (cfi_compile(table, START_VADDR + 1, &rule))
		outcome = rule.is_signal_frame ? SIGNAL_FRAME : ORDINARY;
	if (table && (outcome == REFUSED || rule.cfa_offset != 48 || rule.saved_count != 1))
		outcome = MISREAD;
	cfi_table_free(table);
	buffer_release(&section);
	buffer_release(&body);
	return outcome;
}

static void test_without_a_size(void)
{
	CHECK(compile("", NONE, WIDE_RANGE) == ORDINARY);
	CHECK(compile("eh", NONE, WIDE_RANGE) == ORDINARY);
	CHECK(compile("S", NONE, WIDE_RANGE) == SIGNAL_FRAME);
	CHECK(compile("BS", NONE, WIDE_RANGE) == SIGNAL_FRAME);
	CHECK(compile("X", SPAN("\x41"), WIDE_RANGE) == REFUSED);
	CHECK(compile("R", SPAN("\x03"), NARROW_RANGE) == REFUSED);
}

static void test_with_a_size(void)
{
	CHECK(compile("z", NONE, WIDE_RANGE) == ORDINARY);
	CHECK(compile("ehzR", SPAN("\x03"), NARROW_RANGE) == ORDINARY);
	CHECK(compile("zBGRS", SPAN("\x03"), NARROW_RANGE) == SIGNAL_FRAME);
	CHECK(compile("zPLR", SPAN("\x9bword\x1b\x03"), NARROW_RANGE) == ORDINARY);
	CHECK(compile("zPR", SPAN("\xff\x03"), NARROW_RANGE) == ORDINARY);
	CHECK(compile("zRXS", SPAN("\x03more"), NARROW_RANGE) == SIGNAL_FRAME);
	CHECK(compile("zXR", SPAN("\x03\x04"), NARROW_RANGE) == REFUSED);
	CHECK(compile("zR", NONE, WIDE_RANGE) == REFUSED);
}

static void test_encodings_that_we_cannot_follow(void)
{
	CHECK(compile("zR", SPAN("\x07"), WIDE_RANGE) == REFUSED);
	CHECK(compile("zR", SPAN("\x23"), NARROW_RANGE) == REFUSED);
	CHECK(compile("zR", SPAN("\x83"), NARROW_RANGE) == REFUSED);
}

int main(void)
{
	test_without_a_size();
	test_with_a_size();
	test_encodings_that_we_cannot_follow();
	return check_result();
}
