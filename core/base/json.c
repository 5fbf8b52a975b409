#include "core/base/json.h"

#include "core/base/bounds.h"
#include "core/base/text.h"

#include <math.h>

/* The values in the order of the text; a member is its key and then its value. */
struct json_token {
	uint32_t at;   /* of its first character, which tells the kind */
	uint32_t size; /* the tokens within an array or object, else the bytes */
};

struct parser {
	struct json_document *document;
	char *text, *at, *end; /* there is a NUL at `end` */
	struct error *err;
};

static bool refuse(struct parser *parser, const char *expected)
{
	struct span rest = {parser->at, (size_t)(parser->end - parser->at)};
	if (!rest.len)
		return error_set(parser->err, "the JSON ends too soon; was the file cut short?");
	struct span found = span_take(span_cut(&rest, '\n'), 20);
	return error_set(parser->err, "invalid JSON: expected %s, but found \"%.*s\"", expected,
			 SPAN_ARG(found));
}

static void skip_space(struct parser *parser)
{
	for (; char_is_space(*parser->at); parser->at++)
		parser->document->line += *parser->at == '\n';
}

static bool eat(struct parser *parser, char wanted)
{
	skip_space(parser);
	if (*parser->at != wanted)
		return false;
	parser->at++;
	return true;
}

static void add_token(struct parser *parser, const char *start, size_t size)
{
	ARRAY_PUSH(&parser->document->tokens,
		   (struct json_token){(uint32_t)(start - parser->text), (uint32_t)size});
}

/* Takes "\uXXXX" if its bits under `mask` are `kind`. */
static bool eat_unit(struct parser *parser, uint64_t mask, uint64_t kind, uint64_t *unit)
{
	struct span rest = {parser->at, (size_t)(parser->end - parser->at)};
	if (!span_eat(&rest, "\\u") || rest.len < 4 || !span_hex_to_u64(span_take(rest, 4), unit) ||
	    (*unit & mask) != kind)
		return false;
	parser->at += strlen("\\u0000");
	return true;
}

/* No escape is shorter than what it stands for, so `into` stays behind the parser. */
static bool unescape(struct parser *parser, char **into)
{
	static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
	const char *letter = parser->at[1] ? strchr(letters, parser->at[1]) : NULL;
	if (letter) {
		*(*into)++ = meanings[letter - letters];
		parser->at += 2;
		return true;
	}
	uint64_t code, low;
	if (!eat_unit(parser, 0, 0, &code)) {
		if (parser->end - parser->at < (ptrdiff_t)strlen("\\u0000"))
			parser->at = parser->end;
		return refuse(parser, "an escape such as \\n");
	}
	if ((code & 0xfc00) == 0xd800 && eat_unit(parser, 0xfc00, 0xdc00, &low))
		code = 0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff);
	else if ((code & 0xf800) == 0xd800)
		code = TEXT_REPLACEMENT;
	char bytes[16];
	struct buffer encoded = {bytes, 0, sizeof bytes};
	text_add_code_point(&encoded, (uint32_t)code);
	*into = mempcpy(*into, bytes, encoded.len);
	return true;
}

static bool parse_string(struct parser *parser)
{
	if (!eat(parser, '"'))
		return refuse(parser, "a string");
	char *start = parser->at, *into = start;
	while (*parser->at != '"') {
		if (!*parser->at || *parser->at == '\n')
			return refuse(parser, "a closing quote");
		if (*parser->at != '\\')
			*into++ = *parser->at++;
		else if (!unescape(parser, &into))
			return false;
	}
	parser->at++;
	*into = '\0';
	add_token(parser, start - 1, (size_t)(into - start));
	return true;
}

static bool skip_digits(struct parser *parser)
{
	if (!char_is_digit(*parser->at))
		return refuse(parser, "a digit");
	while (char_is_digit(*parser->at))
		parser->at++;
	return true;
}

static bool parse_number(struct parser *parser)
{
	const char *start = parser->at;
	parser->at += *parser->at == '-';
	bool ok = skip_digits(parser);
	if (ok && *parser->at == '.') {
		parser->at++;
		ok = skip_digits(parser);
	}
	if (ok && (*parser->at | 0x20) == 'e') {
		parser->at++;
		parser->at += *parser->at == '-' || *parser->at == '+';
		ok = skip_digits(parser);
	}
	add_token(parser, start, (size_t)(parser->at - start));
	return ok;
}

static bool parse_scalar(struct parser *parser)
{
	static const char *const words[] = {"null", "true", "false"};
	if (*parser->at == '"')
		return parse_string(parser);
	if (*parser->at == '-' || char_is_digit(*parser->at))
		return parse_number(parser);
	struct span rest = {parser->at, (size_t)(parser->end - parser->at)};
	for (size_t i = 0; i < COUNT_OF(words); i++) {
		if (span_starts(rest, words[i])) {
			add_token(parser, parser->at, 0);
			parser->at += strlen(words[i]);
			return true;
		}
		if (span_equal(rest, span_take(span_of(words[i]), rest.len)))
			parser->at = parser->end;
	}
	return refuse(parser, "a value");
}

static bool parse_value(struct parser *parser)
{
	struct json_document *document = parser->document;
	uint32_t open[MAX_JSON_DEPTH];
	size_t depth = 0;
	for (;;) {
		skip_space(parser);
		bool opened = *parser->at == '[' || *parser->at == '{';
		if (opened && depth == MAX_JSON_DEPTH)
			return error_set(parser->err, "the JSON nests deeper than the limit of %u",
					 MAX_JSON_DEPTH);
		if (opened) {
			open[depth++] = (uint32_t)document->tokens.count;
			add_token(parser, parser->at++, 0);
		} else if (!parse_scalar(parser)) {
			return false;
		}
		bool in_object;
		for (;; depth--, opened = false) {
			if (!depth)
				return true;
			struct json_token *within = &document->tokens.items[open[depth - 1]];
			in_object = parser->text[within->at] == '{';
			if (!eat(parser, in_object ? '}' : ']'))
				break;
			within->size = (uint32_t)document->tokens.count - open[depth - 1] - 1;
		}
		if (!opened && !eat(parser, ','))
			return refuse(parser, in_object ? "a comma or }" : "a comma or ]");
		if (in_object && !parse_string(parser))
			return false;
		if (in_object && !eat(parser, ':'))
			return refuse(parser, "a colon");
	}
}

bool json_parse(struct json_document *document, struct json *root, struct error *err)
{
	*root = (struct json){0};
	if (document->text.len >= UINT32_MAX)
		return error_set(err, "the JSON is larger than 4 GiB");
	char *text = (char *)buffer_string(&document->text);
	struct parser parser = {document, text, text + document->offset, text + document->text.len,
				err};
	document->tokens.count = 0;
	bool ok = parse_value(&parser);
	document->offset = (size_t)(parser.at - text);
	if (ok)
		*root = (struct json){text, document->tokens.items};
	return ok;
}

void json_document_release(struct json_document *document)
{
	buffer_release(&document->text);
	free(document->tokens.items);
	*document = (struct json_document){0};
}

enum json_kind json_kind(struct json value)
{
	switch (value.token ? value.text[value.token->at] : 'n') {
	case 'n':
		return JSON_KIND_ABSENT;
	case 't':
	case 'f':
		return JSON_KIND_BOOLEAN;
	case '"':
		return JSON_KIND_STRING;
	case '[':
		return JSON_KIND_ARRAY;
	case '{':
		return JSON_KIND_OBJECT;
	default:
		return JSON_KIND_NUMBER;
	}
}

static struct json_items contents(struct json value, enum json_kind kind)
{
	if (json_kind(value) != kind)
		return (struct json_items){0};
	const struct json_token *first = value.token + 1;
	return (struct json_items){{value.text, first}, first + value.token->size};
}

struct json_items json_items(struct json array)
{
	return contents(array, JSON_KIND_ARRAY);
}

bool json_next(struct json_items *items, struct json *item)
{
	if (!items->next.token || items->next.token == items->end) {
		*item = (struct json){0};
		return false;
	}
	*item = items->next;
	items->next.token += 1 + (json_kind(*item) >= JSON_KIND_ARRAY ? item->token->size : 0);
	return true;
}

struct json json_member(struct json object, const char *key)
{
	struct span wanted = span_of(key);
	struct json_items items = contents(object, JSON_KIND_OBJECT);
	for (struct json name, value; json_next(&items, &name) && json_next(&items, &value);)
		if (span_equal(json_text(name), wanted))
			return value;
	return (struct json){0};
}

struct json json_item(struct json array, size_t index)
{
	struct json_items items = json_items(array);
	struct json item;
	while (json_next(&items, &item) && index)
		index--;
	return item;
}

size_t json_count(struct json array)
{
	size_t count = 0;
	struct json_items items = json_items(array);
	for (struct json item; json_next(&items, &item);)
		count++;
	return count;
}

struct span json_text(struct json value)
{
	if (json_kind(value) != JSON_KIND_STRING)
		return SPAN("");
	return (struct span){value.text + value.token->at + 1, value.token->size};
}

bool json_truth(struct json value)
{
	return value.token && value.text[value.token->at] == 't';
}

static bool is_decimal(struct span text)
{
	char *end = NULL;
	if (text.len && strspn(text.ptr, "0123456789+-.eE") == text.len)
		strtod(text.ptr, &end);
	return end == text.ptr + text.len;
}

struct span json_digits(struct json value)
{
	if (is_decimal(json_text(value)))
		return json_text(value);
	if (json_kind(value) != JSON_KIND_NUMBER)
		return SPAN("");
	return (struct span){value.text + value.token->at, value.token->size};
}

double json_double(struct json value)
{
	struct span digits = json_digits(value);
	uint64_t whole;
	if (span_to_u64(digits, &whole))
		return (double)whole;
	return digits.len ? strtod(digits.ptr, NULL) : NAN;
}

int64_t json_int(struct json value, int64_t otherwise)
{
	double number = json_double(value);
	return number > -0x1p53 && number < 0x1p53 ? (int64_t)number : otherwise;
}
