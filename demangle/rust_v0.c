/* Rust's v0 mangling, parsed and printed in one pass. The grammar is in the rustc book, under
 * "v0 Symbol Format". After an error the input reads as ended, so every rule just returns. */
#include "demangle/rust.h"

#include "core/base/bounds.h"
#include "demangle/rust_literal.h"

/* Back-references can make a short symbol stand for an endless or enormous name. */
#define MAX_DEPTH 500
#define MAX_STEPS (4 * MAX_NAME_BYTES)

struct parser {
	const char *start, *at, *end;
	struct buffer *out;
	size_t max_out_len;
	size_t steps;
	uint64_t bound_lifetimes;
	unsigned depth;
	bool skipping; /* within a part that is not shown; it is cut from `out` afterwards */
	bool failed;
};

struct identifier {
	struct span text;
	bool punycode;
};

/* Generic arguments need `::` in an expression, and constants need braces in a type. */
enum context {
	IN_TYPE,
	IN_VALUE
};

typedef void rule(struct parser *p);

static rule type, type_path, argument_constant, constant;

static void fail(struct parser *p)
{
	p->failed = true;
	p->at = p->end;
}

static inline char peek(const struct parser *p)
{
	return p->at < p->end ? *p->at : '\0';
}

static inline char next(struct parser *p)
{
	return p->at < p->end ? *p->at++ : '\0';
}

static inline bool eat(struct parser *p, char c)
{
	if (peek(p) != c)
		return false;
	p->at++;
	return true;
}

static inline void print(struct parser *p, const char *text)
{
	buffer_add_string(p->out, text);
}

/* A rule that nests starts with this, and ends by lowering the depth. */
static inline bool enter(struct parser *p)
{
	if (p->failed || p->depth >= MAX_DEPTH || ++p->steps > MAX_STEPS ||
	    p->out->len > p->max_out_len) {
		fail(p);
		return false;
	}
	p->depth++;
	return true;
}

static inline uint64_t base62(struct parser *p)
{
	/* The digits' values plus one. A table, since hashes would defeat the branch predictor. */
	static const char values[256] = "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"
					"\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"
					"\1\2\3\4\5\6\7\10\11\12\0\0\0\0\0\0\0"
					"%&'()*+,-./0123456789:;<=>\0\0\0\0\0\0"
					"\13\14\15\16\17\20\21\22\23\24\25\26\27\30\31\32\33\34"
					"\35\36\37 !\"#$";
	if (eat(p, '_'))
		return 0;
	uint64_t value = 0;
	const char *at = p->at;
	for (unsigned digit; at < p->end && (digit = (unsigned)values[(unsigned char)*at]); at++)
		if (__builtin_mul_overflow(value, 62, &value) ||
		    __builtin_add_overflow(value, digit - 1, &value))
			break;
	p->at = at;
	if (!eat(p, '_') || value == UINT64_MAX)
		fail(p);
	return value + 1;
}

static inline uint64_t optional_base62(struct parser *p, char tag)
{
	return eat(p, tag) ? base62(p) + 1 : 0;
}

static inline struct identifier identifier(struct parser *p)
{
	struct identifier name = {SPAN(""), eat(p, 'u')};
	if (!char_is_digit(peek(p))) {
		fail(p);
		return name;
	}
	size_t len = (size_t)(next(p) - '0');
	while (len && len <= MAX_NAME_BYTES && char_is_digit(peek(p)))
		len = len * 10 + (size_t)(next(p) - '0');
	eat(p, '_');
	if (len > (size_t)(p->end - p->at)) {
		fail(p);
		return name;
	}
	name.text = (struct span){p->at, len};
	p->at += len;
	return name;
}

static inline void print_identifier(struct parser *p, struct identifier name)
{
	p->steps += name.text.len;
	if (p->skipping)
		return;
	if (!name.punycode)
		buffer_add(p->out, name.text);
	else if (!rust_literal_add_punycode(p->out, name.text))
		fail(p);
}

/* Applies the rule at an earlier place in the symbol. The tag has been read. */
static void back_reference(struct parser *p, rule *target)
{
	size_t own_offset = (size_t)(p->at - 1 - p->start);
	uint64_t offset = base62(p);
	if (offset >= own_offset)
		fail(p);
	if (p->failed || p->skipping)
		return;
	const char *resume = p->at;
	p->at = p->start + offset;
	target(p);
	p->at = p->failed ? p->end : resume;
}

static size_t list(struct parser *p, rule *item, const char *separator)
{
	size_t count = 0;
	for (; !p->failed && !eat(p, 'E'); count++) {
		if (count)
			print(p, separator);
		item(p);
	}
	return count;
}

static void enclosed_list(struct parser *p, const char *open, rule *item, const char *close)
{
	print(p, open);
	list(p, item, ", ");
	print(p, close);
}

static void tuple(struct parser *p, rule *item)
{
	print(p, "(");
	print(p, list(p, item, ", ") == 1 ? ",)" : ")");
}

/* `index` counts the bound lifetimes from the innermost; 0 is an erased one. */
static void print_lifetime(struct parser *p, uint64_t index)
{
	if (p->skipping)
		return;
	uint64_t number = p->bound_lifetimes - index;
	if (!index)
		print(p, "'_");
	else if (index > p->bound_lifetimes)
		fail(p);
	else if (number < 26)
		buffer_printf(p->out, "'%c", (char)('a' + number));
	else
		buffer_printf(p->out, "'_%llu", (unsigned long long)number);
}

static void with_binder(struct parser *p, rule *body)
{
	uint64_t outer = p->bound_lifetimes, count = optional_base62(p, 'G');
	if (count > MAX_NAME_BYTES)
		fail(p);
	for (uint64_t i = 0; i < count && !p->skipping && !p->failed; i++) {
		print(p, i ? ", " : "for<");
		p->bound_lifetimes++;
		print_lifetime(p, 1);
	}
	if (count)
		print(p, "> ");
	body(p);
	p->bound_lifetimes = outer;
}

static void generic_argument(struct parser *p)
{
	if (eat(p, 'L'))
		print_lifetime(p, base62(p));
	else if (eat(p, 'K'))
		argument_constant(p);
	else
		type(p);
}

static void skip_path(struct parser *p)
{
	bool was_skipping = p->skipping;
	size_t len = p->out->len;
	p->skipping = true;
	type_path(p);
	p->skipping = was_skipping;
	p->out->len = len;
}

/* The last part of a nested path. Upper-case namespaces hold what has no name in the source. */
static void path_segment(struct parser *p, char namespace)
{
	uint64_t disambiguator = optional_base62(p, 's');
	struct identifier name = identifier(p);
	if (!char_is_letter(namespace)) {
		fail(p);
	} else if (namespace >= 'a') {
		if (name.text.len)
			print(p, "::");
		print_identifier(p, name);
	} else {
		char letter[] = {namespace, '\0'};
		print(p, "::{");
		print(p, namespace == 'C' ? "closure" : namespace == 'S' ? "shim" : letter);
		if (name.text.len)
			print(p, ":");
		print_identifier(p, name);
		print(p, "#");
		buffer_add_u64(p->out, disambiguator);
		print(p, "}");
	}
}

/* M is an inherent impl, X a trait impl, and Y an item of the trait itself. */
static void impl_path(struct parser *p, char tag)
{
	if (tag != 'Y') {
		optional_base62(p, 's');
		skip_path(p);
	}
	print(p, "<");
	type(p);
	if (tag != 'M') {
		print(p, " as ");
		type_path(p);
	}
	print(p, ">");
}

static void value_path(struct parser *p);

static void path(struct parser *p, enum context context)
{
	if (!enter(p))
		return;
	char tag = next(p);
	if (tag == 'N') {
		char namespace = next(p);
		path(p, context);
		path_segment(p, namespace);
	} else if (tag == 'C') {
		optional_base62(p, 's');
		print_identifier(p, identifier(p));
	} else if (tag == 'B') {
		back_reference(p, context == IN_VALUE ? value_path : type_path);
	} else if (tag == 'I') {
		path(p, context);
		if (context == IN_VALUE)
			print(p, "::");
		enclosed_list(p, "<", generic_argument, ">");
	} else if (tag == 'M' || tag == 'X' || tag == 'Y') {
		impl_path(p, tag);
	} else {
		fail(p);
	}
	p->depth--;
}

static void type_path(struct parser *p)
{
	path(p, IN_TYPE);
}

static void value_path(struct parser *p)
{
	path(p, IN_VALUE);
}

static void abi(struct parser *p)
{
	struct span name = eat(p, 'C') ? SPAN("C") : identifier(p).text;
	if (!name.len)
		fail(p);
	p->steps += name.len;
	print(p, "extern \"");
	for (size_t i = 0; i < name.len; i++)
		buffer_add_char(p->out, name.ptr[i] == '_' ? '-' : name.ptr[i]);
	print(p, "\" ");
}

static void function_signature(struct parser *p)
{
	if (eat(p, 'U'))
		print(p, "unsafe ");
	if (eat(p, 'K'))
		abi(p);
	enclosed_list(p, "fn(", type, ")");
	if (!eat(p, 'u')) {
		print(p, " -> ");
		type(p);
	}
}

/* Associated types go inside the trait's own angle brackets: `Fn<(u8,), Output = u8>`. */
static void dyn_trait(struct parser *p)
{
	size_t start = p->out->len;
	type_path(p);
	bool open = p->out->len > start && p->out->data[p->out->len - 1] == '>';
	if (open)
		p->out->len--;
	for (; eat(p, 'p'); open = true) {
		print(p, open ? ", " : "<");
		print_identifier(p, identifier(p));
		print(p, " = ");
		generic_argument(p);
	}
	if (open)
		print(p, ">");
}

static void dyn_traits(struct parser *p)
{
	list(p, dyn_trait, " + ");
}

static void dyn_type(struct parser *p)
{
	print(p, "dyn ");
	with_binder(p, dyn_traits);
	if (!eat(p, 'L'))
		fail(p);
	uint64_t lifetime = base62(p);
	if (lifetime) {
		print(p, " + ");
		print_lifetime(p, lifetime);
	}
}

static void reference_type(struct parser *p, bool mutable)
{
	print(p, "&");
	uint64_t lifetime = eat(p, 'L') ? base62(p) : 0;
	if (lifetime) {
		print_lifetime(p, lifetime);
		print(p, " ");
	}
	if (mutable)
		print(p, "mut ");
	type(p);
}

static void pattern(struct parser *p)
{
	if (!enter(p))
		return;
	if (eat(p, 'R')) {
		argument_constant(p);
		print(p, "..=");
		argument_constant(p);
	} else if (eat(p, 'N')) {
		print(p, "!null");
	} else if (!eat(p, 'O') || !list(p, pattern, " | ")) {
		fail(p);
	}
	p->depth--;
}

static void compound_type(struct parser *p, char tag)
{
	switch (tag) {
	case 'B':
		back_reference(p, type);
		break;
	case 'R':
	case 'Q':
		reference_type(p, tag == 'Q');
		break;
	case 'P':
	case 'O':
		print(p, tag == 'P' ? "*const " : "*mut ");
		type(p);
		break;
	case 'A':
	case 'S':
		print(p, "[");
		type(p);
		if (tag == 'A') {
			print(p, "; ");
			constant(p);
		}
		print(p, "]");
		break;
	case 'T':
		tuple(p, type);
		break;
	case 'F':
		with_binder(p, function_signature);
		break;
	case 'D':
		dyn_type(p);
		break;
	case 'W':
		type(p);
		print(p, " is ");
		pattern(p);
		break;
	default:
		fail(p);
	}
}

static void type(struct parser *p)
{
	static const char *const basic[26] = {
		"i8",	 "bool", "char", "f64", "str",	"f32",	NULL,  "u8", "isize",
		"usize", NULL,	 "i32",	 "u32", "i128", "u128", "_",   NULL, NULL,
		"i16",	 "u16",	 "()",	 "...", NULL,	"i64",	"u64", "!",
	};
	if (eat(p, 'w'))
		print(p, "#[splat] ");
	char tag = peek(p);
	if (tag == 'N' || tag == 'I' || tag == 'C' || tag == 'M' || tag == 'X' || tag == 'Y') {
		type_path(p);
	} else if (tag >= 'a' && tag <= 'z' && basic[tag - 'a']) {
		p->steps++;
		next(p);
		print(p, basic[tag - 'a']);
	} else if (enter(p)) {
		compound_type(p, next(p));
		p->depth--;
	}
}

static struct span hex_digits(struct parser *p)
{
	const char *start = p->at;
	while (char_is_digit(peek(p)) || (peek(p) >= 'a' && peek(p) <= 'f'))
		p->at++;
	struct span digits = {start, (size_t)(p->at - start)};
	p->steps += digits.len;
	if (!eat(p, '_'))
		fail(p);
	return digits;
}

/* An integer, a bool or a char; `tag` is its type. */
static void scalar_constant(struct parser *p, char tag)
{
	if (strchr("aslxni", tag) && eat(p, 'n'))
		print(p, "-");
	struct span digits = hex_digits(p);
	uint64_t value = 0;
	bool fits = !digits.len || span_hex_to_u64(digits, &value);
	if (tag == 'b' || tag == 'c') {
		if (fits && tag == 'b' && value <= 1)
			print(p, value ? "true" : "false");
		else if (!fits || tag == 'b' || !rust_literal_add_char(p->out, value))
			fail(p);
	} else if (fits) {
		buffer_add_u64(p->out, value);
	} else {
		print(p, "0x");
		buffer_add(p->out, digits);
	}
}

static void string_constant(struct parser *p)
{
	if (!rust_literal_add_string(p->out, hex_digits(p)))
		fail(p);
}

static void named_field(struct parser *p)
{
	optional_base62(p, 's');
	print_identifier(p, identifier(p));
	print(p, ": ");
	constant(p);
}

static void compound_constant(struct parser *p, char tag)
{
	if (tag == 'e') {
		print(p, "*");
		string_constant(p);
	} else if (tag == 'R' || tag == 'Q') {
		print(p, tag == 'Q' ? "&mut " : "&");
		constant(p);
	} else if (tag == 'A') {
		enclosed_list(p, "[", constant, "]");
	} else if (tag == 'T') {
		tuple(p, constant);
	} else if (tag == 'V') {
		value_path(p);
		if (eat(p, 'T'))
			enclosed_list(p, "(", constant, ")");
		else if (eat(p, 'S'))
			enclosed_list(p, " { ", named_field, " }");
		else if (!eat(p, 'U'))
			fail(p);
	} else {
		fail(p);
	}
}

static void constant_in(struct parser *p, enum context context)
{
	if (!enter(p))
		return;
	char tag = next(p);
	if (tag == 'p') {
		print(p, "_");
	} else if (tag == 'B') {
		back_reference(p, context == IN_VALUE ? constant : argument_constant);
	} else if (tag && strchr("htmyojaslxnibc", tag)) {
		scalar_constant(p, tag);
	} else if (tag == 'R' && eat(p, 'e')) {
		string_constant(p);
	} else {
		print(p, context == IN_VALUE ? "" : "{");
		compound_constant(p, tag);
		print(p, context == IN_VALUE ? "" : "}");
	}
	p->depth--;
}

static void constant(struct parser *p)
{
	constant_in(p, IN_VALUE);
}

static void argument_constant(struct parser *p)
{
	constant_in(p, IN_TYPE);
}

bool rust_v0_demangle(struct buffer *out, struct span *rest)
{
	struct parser p = {.start = rest->ptr,
			   .at = rest->ptr,
			   .end = rest->ptr + rest->len,
			   .out = out,
			   .max_out_len = out->len + MAX_NAME_BYTES};
	value_path(&p);
	/* The crate that instantiated a generic function. */
	if (peek(&p) >= 'A' && peek(&p) <= 'Z')
		skip_path(&p);
	*rest = span_drop(*rest, (size_t)(p.at - p.start));
	return !p.failed && out->len <= p.max_out_len;
}
