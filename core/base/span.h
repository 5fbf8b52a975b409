/* A borrowed run of bytes, not terminated and not necessarily text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct span {
	const char *ptr;
	size_t len;
};

#define SPAN(literal) ((struct span){"" literal, sizeof(literal) - 1})
/* For printf("%.*s"). */
#define SPAN_ARG(text) (int)(text).len, (text).ptr
#define SPAN_NONE SIZE_MAX

static inline bool char_is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static inline bool char_is_letter(char c)
{
	return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

static inline bool char_is_hex(char c)
{
	return char_is_digit(c) || ((c | 0x20) >= 'a' && (c | 0x20) <= 'f');
}

static inline bool char_is_space(char c)
{
	return c == ' ' || (c >= '\t' && c <= '\r');
}

/* NULL gives the empty span. */
static inline struct span span_of(const char *string)
{
	return string ? (struct span){string, strlen(string)} : SPAN("");
}

/* The first `count` bytes, or all if there are fewer. */
static inline struct span span_take(struct span text, size_t count)
{
	return (struct span){text.ptr, count < text.len ? count : text.len};
}

/* All but the first `count` bytes. */
static inline struct span span_drop(struct span text, size_t count)
{
	count = count < text.len ? count : text.len;
	return count ? (struct span){text.ptr + count, text.len - count} : text;
}

static inline bool span_equal(struct span a, struct span b)
{
	return a.len == b.len && (a.len == 0 || memcmp(a.ptr, b.ptr, a.len) == 0);
}

static inline bool span_is(struct span text, const char *string)
{
	return span_equal(text, span_of(string));
}

static inline bool span_starts(struct span text, const char *prefix)
{
	return span_is(span_take(text, strlen(prefix)), prefix);
}

static inline bool span_ends(struct span text, const char *suffix)
{
	size_t len = strlen(suffix);
	return text.len >= len && span_is(span_drop(text, text.len - len), suffix);
}

/* Removes the prefix or suffix if it is there, and says whether it was. */
static inline bool span_eat(struct span *text, const char *prefix)
{
	if (!span_starts(*text, prefix))
		return false;
	*text = span_drop(*text, strlen(prefix));
	return true;
}

static inline bool span_eat_end(struct span *text, const char *suffix)
{
	if (!span_ends(*text, suffix))
		return false;
	text->len -= strlen(suffix);
	return true;
}

static inline struct span span_trim_start(struct span text)
{
	while (text.len && char_is_space(text.ptr[0]))
		text = span_drop(text, 1);
	return text;
}

static inline struct span span_trim_end(struct span text)
{
	while (text.len && char_is_space(text.ptr[text.len - 1]))
		text.len--;
	return text;
}

static inline struct span span_trim(struct span text)
{
	return span_trim_end(span_trim_start(text));
}

/* Byte order, with a prefix before what extends it. */
int span_compare(struct span a, struct span b);
/* The same for qsort() and bsearch(), on items that are spans or start with one. */
int span_compare_items(const void *a, const void *b);
/* How many bytes at the start are the same. */
size_t span_common_length(struct span a, struct span b);

/* Each gives an offset, or SPAN_NONE. */
size_t span_find_char(struct span text, char c);
size_t span_find_last_char(struct span text, char c);
size_t span_find(struct span text, const char *needle);

static inline bool span_contains(struct span text, const char *needle)
{
	return span_find(text, needle) != SPAN_NONE;
}

/* Removes and returns what precedes the first `separator`, or everything if there is none. */
struct span span_cut(struct span *rest, char separator);
/* Remove and return the first or last word between white space; empty when none is left. */
struct span span_cut_word(struct span *rest);
struct span span_cut_last_word(struct span *rest);
/* Removes and returns the last line, with its LF, of a text that is not empty. */
struct span span_cut_last_line(struct span *rest);
/* What follows the last slash. */
struct span span_base_name(struct span path);
/* What precedes the last slash, or "." if there is none. */
struct span span_folder(struct span path);

/* True for one or more decimal digits and nothing else. */
bool span_is_digits(struct span text);
/* The whole span must be the number. False when it is not one or does not fit. */
bool span_to_u64(struct span text, uint64_t *value);
/* The same in hexadecimal, with or without "0x". */
bool span_hex_to_u64(struct span text, uint64_t *value);

/* A total order of strings, in which NULL comes last. */
static inline int string_compare(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) : !a - !b;
}
