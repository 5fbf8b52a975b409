/* The grammar is in the Itanium C++ ABI, under "External Names". Most rules here only pass over
 * their part. After an error the input reads as ended, so every rule just returns. */
#include "demangle/cpp_outline.h"

#include "core/base/memory.h"

#define MAX_DEPTH 256
#define OMITTED "3..."

struct parser {
	struct span rest;
	unsigned depth;
	bool failed;

	struct buffer *out;
	bool keep_arguments;
	/* Back-references count the components before them, so none holds after an omission. */
	bool has_omitted;
	bool saw_reference, saw_hard_part; /* since a part began to be tried */
};

typedef void rule(struct parser *p);

static rule type, expression, argument, skip_name, skip_encoding;
static bool name(struct parser *p, bool emit);

static void fail(struct parser *p)
{
	p->failed = true;
	p->rest.len = 0;
}

static char peek(const struct parser *p, size_t ahead)
{
	return ahead < p->rest.len ? p->rest.ptr[ahead] : '\0';
}

static bool is_one_of(char c, const char *set)
{
	return c && strchr(set, c);
}

/* Whether the next two letters are in a list of pairs, each followed by a space. */
static bool at_pair(const struct parser *p, const char *pairs)
{
	for (; *pairs; pairs += 3)
		if (peek(p, 0) == pairs[0] && peek(p, 1) == pairs[1])
			return true;
	return false;
}

static void advance(struct parser *p, size_t count)
{
	if (count > p->rest.len)
		fail(p);
	p->rest = span_drop(p->rest, count);
}

static bool eat(struct parser *p, const char *text)
{
	return span_eat(&p->rest, text);
}

static bool eat_pair(struct parser *p, const char *pairs)
{
	bool found = at_pair(p, pairs);
	advance(p, found ? 2 : 0);
	return found;
}

static void expect(struct parser *p, const char *text)
{
	if (!eat(p, text))
		fail(p);
}

static void skip_all(struct parser *p, const char *set)
{
	while (is_one_of(peek(p, 0), set))
		advance(p, 1);
}

static void skip_past(struct parser *p, char end)
{
	size_t at = span_find_char(p->rest, end);
	advance(p, at == SPAN_NONE ? SIZE_MAX : at + 1);
}

static void list(struct parser *p, rule *item, const char *end)
{
	while (!p->failed && !eat(p, end))
		item(p);
}

static bool enter(struct parser *p)
{
	if (p->depth == MAX_DEPTH || !p->rest.len)
		fail(p);
	p->depth += !p->failed;
	return !p->failed;
}

static void identifier(struct parser *p)
{
	size_t len = 0;
	for (; char_is_digit(peek(p, 0)) && len <= p->rest.len; advance(p, 1))
		len = len * 10 + (size_t)(peek(p, 0) - '0');
	advance(p, len ? len : SIZE_MAX);
}

static void arguments_if_any(struct parser *p)
{
	if (eat(p, "I"))
		list(p, argument, "E");
}

static bool at_declaration(const struct parser *p)
{
	return at_pair(p, "Ty Tk Tn Tt Tp ");
}

/* Of a template parameter. */
static void declaration(struct parser *p)
{
	if (!enter(p))
		return;
	p->saw_hard_part = true;
	if (eat(p, "Tk"))
		skip_name(p);
	else if (eat(p, "Tn"))
		type(p);
	else if (eat(p, "Tt"))
		list(p, declaration, "E");
	else if (eat(p, "Tp"))
		declaration(p);
	else if (eat(p, "Q"))
		expression(p);
	else
		expect(p, "Ty");
	p->depth--;
}

static void argument(struct parser *p)
{
	if (!enter(p))
		return;
	if (at_declaration(p) || peek(p, 0) == 'Q') {
		declaration(p);
	} else if (eat(p, "X")) {
		p->saw_hard_part = true;
		expression(p);
		expect(p, "E");
	} else if (eat(p, "J")) {
		list(p, argument, "E");
	} else {
		(peek(p, 0) == 'L' ? expression : type)(p);
	}
	p->depth--;
}

static void template_parameter(struct parser *p)
{
	p->saw_hard_part = true;
	if (eat(p, "TL"))
		skip_past(p, '_');
	skip_past(p, '_');
}

static void substitution(struct parser *p)
{
	if (eat_pair(p, "St Sa Sb Ss Si So Sd "))
		return;
	p->saw_reference = true;
	skip_past(p, '_');
}

static void parameter(struct parser *p)
{
	(at_declaration(p) || peek(p, 0) == 'Q' ? declaration : type)(p);
}

static void function_type(struct parser *p)
{
	eat(p, "Y");
	while (!p->failed && !eat(p, "E") && !eat_pair(p, "RE OE "))
		type(p);
}

/* A size, as a number or an expression. */
static void dimension(struct parser *p)
{
	if (!char_is_digit(peek(p, 0)) && peek(p, 0) != '_')
		expression(p);
	skip_all(p, "0123456789");
	expect(p, "_");
}

static void type_after_d(struct parser *p)
{
	if (eat_pair(p, "Dp Do Dx ")) {
		type(p);
	} else if (eat_pair(p, "Dt DT ")) {
		p->saw_hard_part = true;
		list(p, expression, "E");
	} else if (at_pair(p, "DO Dw ")) {
		rule *item = eat(p, "DO") ? expression : type;
		eat(p, "Dw");
		list(p, item, "E");
		type(p);
	} else if (eat(p, "Dv")) {
		eat(p, "_");
		dimension(p);
		type(p);
	} else if (eat_pair(p, "DF DB DU ")) {
		p->saw_hard_part = true;
		if (!char_is_digit(peek(p, 0)))
			expression(p);
		skip_all(p, "0123456789");
		advance(p, 1);
	} else if (eat_pair(p, "Dk DK ")) {
		p->saw_hard_part = true;
		skip_name(p);
	} else if (!eat_pair(p, "Da Dc Dn Di Ds Du Dd De Df Dh ")) {
		fail(p);
	}
}

static void type(struct parser *p)
{
	if (!enter(p))
		return;
	skip_all(p, "rVKPROCG");
	char c = peek(p, 0);
	if (c == 'u' || (c == 'U' && char_is_digit(peek(p, 1)))) {
		advance(p, 1);
		identifier(p);
		arguments_if_any(p);
		if (c == 'U')
			type(p);
	} else if (c >= 'a' && c <= 'z') {
		advance(p, 1);
	} else if (eat(p, "F")) {
		function_type(p);
	} else if (eat(p, "A") || eat(p, "M")) {
		(c == 'A' ? dimension : type)(p);
		type(p);
	} else if (c == 'D') {
		type_after_d(p);
	} else if (c == 'T' && !eat_pair(p, "Ts Tu Te ")) {
		template_parameter(p);
		arguments_if_any(p);
	} else {
		skip_name(p);
	}
	p->depth--;
}

static void simple_name(struct parser *p)
{
	identifier(p);
	arguments_if_any(p);
}

/* One that depends on template parameters. */
static void unresolved_name(struct parser *p)
{
	if (eat(p, "sr")) {
		bool is_nested = eat(p, "N") || char_is_digit(peek(p, 0));
		if (!char_is_digit(peek(p, 0)))
			type(p);
		if (is_nested)
			list(p, simple_name, "E");
	}
	if (eat(p, "dn")) {
		type(p);
	} else if (eat(p, "on")) {
		bool converts = at_pair(p, "cv ");
		advance(p, 2);
		if (converts)
			type(p);
		arguments_if_any(p);
	} else {
		simple_name(p);
	}
}

static void requirement(struct parser *p)
{
	if (eat(p, "T")) {
		type(p);
	} else if (eat(p, "Q")) {
		expression(p);
	} else {
		expect(p, "X");
		expression(p);
		eat(p, "N");
		if (eat(p, "R"))
			skip_name(p);
	}
}

static void literal(struct parser *p)
{
	if (eat(p, "_Z") || eat(p, "Z"))
		skip_encoding(p);
	else
		type(p);
	skip_past(p, 'E');
}

/* What follows each operator: t is a type, e an expression, n a name and o an operator. A capital
 * is any number of them up to an E, of which A is a template argument and R a requirement. */
static const struct {
	const char *pairs, *operands;
} operators[] = {
	{"tr ", ""},
	{"ps ng ad de co nt te sz az nx tw sp sZ dl da aw gs pp mm ", "e"},
	{"pl mi ml dv rm an or eo aS pL mI mL dV rM aN oR eO ls rs lS rS eq ne lt gt le ge ss ",
	 "ee"},
	{"aa oo cm pm ix ds dt pt dx ", "ee"},
	{"qu dX ", "eee"},
	{"ti st at ", "t"},
	{"dc sc cc rc ", "te"},
	{"cl cp il ", "E"},
	{"tl ", "tE"},
	{"di ", "ne"},
	{"sP ", "A"},
	{"rq ", "R"},
	{"fl fr ", "oe"},
	{"fL fR ", "oee"},
};

static void operation(struct parser *p)
{
	size_t row = 0;
	while (row < COUNT_OF(operators) && !at_pair(p, operators[row].pairs))
		row++;
	if (row == COUNT_OF(operators)) {
		fail(p);
		return;
	}
	if (!eat(p, "pp_") && !eat(p, "mm_"))
		advance(p, 2);
	for (const char *next = operators[row].operands; *next; next++) {
		if (*next == 'o')
			advance(p, 2);
		else if (is_one_of(*next, "EAR"))
			list(p,
			     *next == 'E'   ? expression
			     : *next == 'A' ? argument
					    : requirement,
			     "E");
		else
			(*next == 'e' ? expression : *next == 't' ? type : identifier)(p);
	}
}

static void expression(struct parser *p)
{
	if (!enter(p))
		return;
	if (eat(p, "L")) {
		literal(p);
	} else if (peek(p, 0) == 'T') {
		template_parameter(p);
		arguments_if_any(p);
	} else if (at_pair(p, "fp ") || (at_pair(p, "fL ") && char_is_digit(peek(p, 2)))) {
		if (!eat(p, "fpT"))
			skip_past(p, '_');
	} else if (char_is_digit(peek(p, 0)) || at_pair(p, "sr on dn ")) {
		unresolved_name(p);
	} else if (eat(p, "cv")) {
		type(p);
		if (eat(p, "_"))
			list(p, expression, "E");
		else
			expression(p);
	} else if (eat_pair(p, "nw na ")) {
		list(p, expression, "_");
		type(p);
		eat_pair(p, "pi il ");
		list(p, expression, "E");
	} else if (eat(p, "rQ")) {
		list(p, type, "_");
		list(p, requirement, "E");
	} else if (eat_pair(p, "so mc ")) {
		type(p);
		expression(p);
		skip_past(p, 'E');
	} else if (eat(p, "u")) {
		identifier(p);
		list(p, argument, "E");
	} else {
		operation(p);
	}
	p->depth--;
}

/* The rules for names can also emit what they pass over. */

static void emit_since(struct parser *p, bool emit, const char *start)
{
	if (emit && !p->failed)
		buffer_add(p->out, (struct span){start, (size_t)(p->rest.ptr - start)});
}

static void emit_text(struct parser *p, bool emit, const char *text)
{
	if (emit)
		buffer_add_string(p->out, text);
}

/* Emits a part as it is if an old demangler will read it rightly, and otherwise a stand-in. */
static void try_part(struct parser *p, bool emit, rule *part)
{
	const char *start = p->rest.ptr;
	if (emit)
		p->saw_reference = p->saw_hard_part = false;
	part(p);
	if (!emit)
		return;
	if (p->keep_arguments && !p->saw_hard_part && !(p->saw_reference && p->has_omitted)) {
		emit_since(p, emit, start);
		return;
	}
	if (!span_ends(buffer_span(p->out), OMITTED))
		buffer_add_string(p->out, OMITTED);
	p->has_omitted = true;
}

static void name_arguments(struct parser *p, bool emit)
{
	emit_text(p, emit, "I");
	while (!p->failed && !eat(p, "E")) {
		if (at_declaration(p) || peek(p, 0) == 'Q') {
			declaration(p);
			p->has_omitted = true;
		} else {
			try_part(p, emit, argument);
		}
	}
	emit_text(p, emit, "E");
}

static void lambda_parameters(struct parser *p)
{
	while (!p->failed && peek(p, 0) != 'E')
		parameter(p);
}

static void unqualified_name(struct parser *p, bool emit)
{
	/* The module that it is attached to, and the mark of a friend with constraints. */
	while (eat(p, "WP") || eat(p, "W")) {
		identifier(p);
		p->has_omitted = p->saw_hard_part = true;
	}
	p->saw_hard_part |= eat(p, "F");
	eat(p, "L");
	const char *start = p->rest.ptr;
	if (char_is_digit(peek(p, 0)) || eat(p, "li")) {
		identifier(p);
	} else if (eat(p, "Ut")) {
		skip_past(p, '_');
	} else if (at_pair(p, "Ul cv ") || span_starts(p->rest, "CI")) {
		bool is_lambda = at_pair(p, "Ul ");
		advance(p, peek(p, 0) == 'C' ? 3 : 2);
		emit_since(p, emit, start);
		try_part(p, emit, is_lambda ? lambda_parameters : type);
		start = p->rest.ptr;
		if (is_lambda)
			skip_past(p, '_');
	} else if (eat(p, "DC")) {
		list(p, identifier, "E");
	} else if (char_is_letter(peek(p, 0)) && (peek(p, 0) >= 'a' || char_is_digit(peek(p, 1)))) {
		advance(p, 2);
	} else {
		fail(p);
	}
	while (eat(p, "B"))
		identifier(p);
	emit_since(p, emit, start);
}

/* Returns whether it ends in template arguments, as these two do. */
static bool nested_name(struct parser *p, bool emit)
{
	bool is_template = false;
	p->saw_hard_part |= eat(p, "H");
	skip_all(p, "rVKRO");
	emit_text(p, emit, "N");
	while (!p->failed && !eat(p, "E")) {
		const char *start = p->rest.ptr;
		is_template = eat(p, "I");
		if (is_template) {
			name_arguments(p, emit);
		} else if (peek(p, 0) == 'S') {
			substitution(p);
			emit_since(p, emit, start);
		} else if (eat(p, "M")) {
			emit_text(p, emit, "M");
		} else if (peek(p, 0) == 'T' || at_pair(p, "Dt DT ")) {
			try_part(p, emit, peek(p, 0) == 'T' ? template_parameter : type);
		} else {
			unqualified_name(p, emit);
		}
	}
	emit_text(p, emit, "E");
	return is_template;
}

/* The function around a local name. Its parameters are emitted as none. */
static void encoding(struct parser *p, bool emit)
{
	bool is_template = name(p, emit);
	if (peek(p, 0) == 'E')
		return;
	/* The return type of a template is optional to us, and a lone parameter does no harm. */
	emit_text(p, emit, is_template ? "vv" : "v");
	p->has_omitted |= !span_starts(p->rest, "vE");
	while (!p->failed && peek(p, 0) != 'E')
		parameter(p);
}

static bool local_name(struct parser *p, bool emit)
{
	emit_text(p, emit, "Z");
	encoding(p, emit);
	const char *start = p->rest.ptr;
	expect(p, "E");
	bool is_string = eat(p, "s") && !char_is_letter(peek(p, 0));
	if (peek(p, 0) == 'd' && (peek(p, 1) == '_' || char_is_digit(peek(p, 1))))
		skip_past(p, '_');
	emit_since(p, emit, start);
	bool is_template = !is_string && name(p, emit);
	if (eat(p, "__"))
		skip_past(p, '_');
	else if (peek(p, 0) == '_' && char_is_digit(peek(p, 1)))
		advance(p, 2);
	return is_template;
}

static bool name(struct parser *p, bool emit)
{
	if (!enter(p))
		return false;
	bool is_template;
	const char *start = p->rest.ptr;
	if (eat(p, "N")) {
		is_template = nested_name(p, emit);
	} else if (eat(p, "Z")) {
		is_template = local_name(p, emit);
	} else {
		bool is_whole = peek(p, 0) == 'S' && peek(p, 1) != 't';
		if (peek(p, 0) == 'S')
			substitution(p);
		emit_since(p, emit, start);
		if (!is_whole)
			unqualified_name(p, emit);
		is_template = eat(p, "I");
		if (is_template)
			name_arguments(p, emit);
	}
	p->depth--;
	return is_template;
}

static void skip_name(struct parser *p)
{
	name(p, false);
}

static void skip_encoding(struct parser *p)
{
	encoding(p, false);
}

/* What follows the name is only checked, so that a symbol that is cut or damaged stays as it is. */
bool cpp_outline(struct buffer *out, struct span symbol, bool keep_arguments)
{
	struct parser p = {symbol, .out = out, .keep_arguments = keep_arguments};
	expect(&p, "_Z");
	/* A thunk, with the offset by which it moves `this`. */
	if (at_pair(&p, "Th Tv ")) {
		if (at_pair(&p, "Tv "))
			skip_past(&p, '_');
		skip_past(&p, '_');
	}
	emit_since(&p, true, symbol.ptr);
	name(&p, true);
	while (p.rest.len && peek(&p, 0) != '.')
		parameter(&p);
	return !p.failed;
}
