#include "collapse/analysis/origin_rules.h"

#include "core/base/arena.h"
#include "core/base/memory.h"
#include "core/base/names.h"
#include "core/io/lines.h"

#include <fnmatch.h>
#include <inttypes.h>

#define WILDCARDS "*?[\\"

static const char built_in[] = {
#include "origin_rules.inc"
};

struct wildcard {
	const char *glob;
	struct span literal; /* its first run of plain characters, which rules most texts out */
	bool anchored;	     /* the literal starts the pattern */
	bool whole_path;
	enum code_class class;
	uint32_t order;
};

struct wildcard_list {
	struct wildcard *items;
	size_t count, capacity;
};

/* Every name of a profile is looked up, so a text meets only the patterns that could match. */
struct pattern_set {
	struct names *exact;
	ARRAY(uint8_t) exact_class;
	struct wildcard_list by_first_byte[128];
	struct wildcard_list others;
	uint32_t count;
};

struct origin_rules {
	struct pattern_set built_in[FIELD_COUNT], user[FIELD_COUNT];
	struct pattern_set rust;
	struct arena arena;
};

static const char *const class_words[CLASS_COUNT] = {
	"rust", "kernel", "system", "glue", "standard", "runtime", "dependency", "own",
};
static const char *const field_words[FIELD_COUNT] = {"name", "namespace", "crate", "module",
						     "file"};

static void add_exact(struct pattern_set *set, struct span text, enum code_class class)
{
	if (!set->exact)
		set->exact = names_new();
	if (names_intern(set->exact, text) == set->exact_class.count)
		ARRAY_PUSH(&set->exact_class, (uint8_t) class);
}

static void add_pattern(struct origin_rules *rules, struct pattern_set *set, struct span text,
			enum code_class class)
{
	const char *glob = arena_copy(&rules->arena, text).ptr;
	struct wildcard pattern = {
		.glob = glob,
		.whole_path = strchr(glob, '/') != NULL,
		.class = class,
		.order = set->count++,
	};
	if (!glob[strcspn(glob, WILDCARDS)]) {
		add_exact(set, text, class);
		return;
	}
	const char *literal = glob + strspn(glob, "*?");
	pattern.literal = (struct span){literal, strcspn(literal, WILDCARDS)};
	pattern.anchored = literal == glob && pattern.literal.len;
	unsigned char first = (unsigned char)glob[0];
	struct wildcard_list *list = pattern.anchored && first < COUNT_OF(set->by_first_byte)
					     ? &set->by_first_byte[first]
					     : &set->others;
	ARRAY_PUSH(list, pattern);
}

static bool pattern_matches(const struct wildcard *pattern, struct span text)
{
	struct span literal = pattern->literal;
	if (pattern->anchored) {
		/* The first byte is known to agree, and the last one seldom does. */
		if (text.len < literal.len ||
		    text.ptr[literal.len - 1] != literal.ptr[literal.len - 1] ||
		    memcmp(text.ptr, literal.ptr, literal.len) != 0)
			return false;
		if (strcmp(literal.ptr + literal.len, "*") == 0)
			return true;
	} else if (!memmem(text.ptr, text.len, literal.ptr, literal.len)) {
		return false;
	}
	char *string = mem_strndup(text.ptr, text.len);
	bool matches = fnmatch(pattern->glob, string, 0) == 0;
	free(string);
	return matches;
}

/* The earlier of `best` and the list's first match. */
static const struct wildcard *first_match(const struct wildcard_list *list, struct span text,
					  struct span path, const struct wildcard *best)
{
	for (size_t i = 0; i < list->count; i++) {
		const struct wildcard *pattern = &list->items[i];
		if (best && best->order < pattern->order)
			break;
		if (pattern_matches(pattern, pattern->whole_path ? path : text))
			return pattern;
	}
	return best;
}

static const struct wildcard_list *list_for(const struct pattern_set *set, struct span text)
{
	return &set->by_first_byte[text.len ? text.ptr[0] & 127 : 0];
}

static enum code_class exact_match(const struct pattern_set *set, struct span text)
{
	name_id id = set->exact ? names_find(set->exact, text) : NAME_NONE;
	return id == NAME_NONE ? CLASS_NONE : set->exact_class.items[id];
}

/* Patterns with a slash see `path`, and the others `text`. */
static enum code_class set_match(const struct pattern_set *set, struct span text, struct span path)
{
	if (!set->count)
		return CLASS_NONE;
	bool differ = text.len != path.len;
	enum code_class class = exact_match(set, text);
	if (!class && differ)
		class = exact_match(set, path);
	if (class)
		return class;
	const struct wildcard *best = first_match(list_for(set, text), text, path, NULL);
	if (differ)
		best = first_match(list_for(set, path), text, path, best);
	best = first_match(&set->others, text, path, best);
	return best ? best->class : CLASS_NONE;
}

static void set_release(struct pattern_set *set)
{
	names_free(set->exact);
	free(set->exact_class.items);
	for (size_t i = 0; i < COUNT_OF(set->by_first_byte); i++)
		free(set->by_first_byte[i].items);
	free(set->others.items);
}

static size_t word_index(const char *const *words, size_t count, struct span word)
{
	size_t index = 0;
	while (index < count && !span_is(word, words[index]))
		index++;
	return index;
}

static bool parse_line(struct origin_rules *rules, struct pattern_set *sets, struct span line,
		       struct error *err)
{
	struct span word = span_cut_word(&line);
	if (!word.len || word.ptr[0] == '#')
		return true;
	size_t class = word_index(class_words, CLASS_COUNT, word);
	if (class == CLASS_COUNT)
		return error_set(err,
				 "'%.*s' is not a class; use own, dependency, runtime, standard, "
				 "glue, system or kernel",
				 SPAN_ARG(word));
	word = span_cut_word(&line);
	size_t field = word_index(field_words, FIELD_COUNT, word);
	if (field == FIELD_COUNT)
		return error_set(
			err, "'%.*s' is not a field; use name, namespace, crate, module or file",
			SPAN_ARG(word));
	word = span_cut_word(&line);
	if (!word.len)
		return error_set(err, "the rule has no pattern");
	for (; word.len && word.ptr[0] != '#'; word = span_cut_word(&line)) {
		if (class == CLASS_NONE)
			add_pattern(rules, &rules->rust, word, CLASS_STANDARD);
		else
			add_pattern(rules, &sets[field], word, (enum code_class) class);
	}
	return true;
}

struct origin_rules *origin_rules_new(void)
{
	struct origin_rules *rules = mem_zalloc(1, sizeof *rules);
	struct error unused; /* a test loads the same text as a user's file */
	for (struct span rest = {built_in, sizeof built_in - 1}; rest.len;)
		parse_line(rules, rules->built_in, span_cut(&rest, '\n'), &unused);
	return rules;
}

void origin_rules_free(struct origin_rules *rules)
{
	if (!rules)
		return;
	for (size_t field = 0; field < FIELD_COUNT; field++) {
		set_release(&rules->built_in[field]);
		set_release(&rules->user[field]);
	}
	set_release(&rules->rust);
	arena_release(&rules->arena);
	free(rules);
}

bool origin_rules_load(struct origin_rules *rules, const char *path, struct error *err)
{
	struct lines lines = {.input = input_open(path, err)};
	if (!lines.input)
		return false;
	bool ok = true;
	for (struct span line; ok && lines_next(&lines, &line);) {
		struct span version = span_trim(line);
		if (span_eat(&version, "# flamekit rules ") && span_is_digits(version) &&
		    !span_is(version, "1"))
			ok = error_set(err, "%s: these rules are for a newer flamekit", path);
		else if (!parse_line(rules, rules->user, line, err))
			ok = error_set(err, "%s:%" PRIu64 ": %s", path, lines.number, err->message);
	}
	ok = lines_finish(&lines, err) && ok;
	input_close(lines.input);
	return ok;
}

void origin_rules_add_own(struct origin_rules *rules, const char *name)
{
	static const struct {
		enum rule_field field;
		const char *before, *after;
	} forms[] = {
		{FIELD_NAME, "", ".*"},
		{FIELD_NAME, "", "/*"},
		{FIELD_MODULE, "lib", ".so*"},
	};
	for (size_t i = 0; i < COUNT_OF(forms); i++) {
		char *pattern = mem_format("%s%s%s", forms[i].before, name, forms[i].after);
		add_pattern(rules, &rules->user[forms[i].field], span_of(pattern), CLASS_OWN);
		free(pattern);
	}
	char *crate = mem_strdup(name);
	for (char *dash = crate; (dash = strchr(dash, '-'));)
		*dash = '_';
	add_pattern(rules, &rules->user[FIELD_NAMESPACE], span_of(crate), CLASS_OWN);
	free(crate);
}

struct verdict origin_rules_match(const struct origin_rules *rules, enum rule_field field,
				  struct span text)
{
	struct span last = field == FIELD_MODULE ? span_base_name(text) : text;
	enum code_class class = set_match(&rules->user[field], last, text);
	if (class)
		return (struct verdict){class, true};
	return (struct verdict){set_match(&rules->built_in[field], last, text), false};
}

struct verdict origin_rules_match_user(const struct origin_rules *rules, struct span name)
{
	enum code_class class = set_match(&rules->user[FIELD_NAME], name, name);
	return (struct verdict){class, class != CLASS_NONE};
}

bool origin_rules_is_rust(const struct origin_rules *rules, struct span name)
{
	return set_match(&rules->rust, name, name) != CLASS_NONE;
}
