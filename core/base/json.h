/* Reads JSON in place. Beside the text it keeps eight bytes for each value, where the libraries
 * that build a tree take up to 80 times the text. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"
#include "core/base/memory.h"

/* A value of a document. All zeros is the absent one, which every function accepts, as each does
 * a value of the wrong type. */
struct json {
	const char *text;
	const struct json_token *token;
};

enum json_kind {
	JSON_KIND_ABSENT, /* also null */
	JSON_KIND_BOOLEAN,
	JSON_KIND_NUMBER,
	JSON_KIND_STRING,
	JSON_KIND_ARRAY,
	JSON_KIND_OBJECT,
};

/* All zeros is empty. */
struct json_document {
	struct buffer text;
	/* Where json_parse() starts, and then where it stopped. It adds the line ends between. */
	size_t offset;
	uint64_t line;

	/* Private. */
	ARRAY(struct json_token) tokens;
};

/* Reads one value, and rewrites the text up to its end. */
bool json_parse(struct json_document *document, struct json *root, struct error *err);
void json_document_release(struct json_document *document);

enum json_kind json_kind(struct json value);
/* The member of an object. This takes time in proportion to the number of members. */
struct json json_member(struct json object, const char *key);
/* Empty unless it is a string. A NUL follows it. */
struct span json_text(struct json value);
bool json_truth(struct json value);
/* These three also take a number in quotes. The first gives NaN for anything else. */
double json_double(struct json value);
/* As it was written; empty unless it is a number. */
struct span json_digits(struct json value);
/* `otherwise` unless it is a number that a double holds without gaps. Drops any fraction. */
int64_t json_int(struct json value, int64_t otherwise);

/* Walks an array:
 *
 *	struct json_items items = json_items(array);
 *	for (struct json item; json_next(&items, &item);)
 */
struct json_items {
	struct json next;
	const struct json_token *end;
};

struct json_items json_items(struct json array);
/* At the end it is false, and `item` is absent. */
bool json_next(struct json_items *items, struct json *item);
/* Both walk the array. */
struct json json_item(struct json array, size_t index);
size_t json_count(struct json array);
