#include "collapse/analysis/functions.h"

#include "collapse/analysis/frame_parts.h"
#include "demangle/function_name.h"

#define CANDIDATES_SHOWN 8
#define CANDIDATE_BYTES 200

static struct span without_digits(struct span name)
{
	while (name.len && char_is_digit(name.ptr[name.len - 1]))
		name.len--;
	return name;
}

/* Drops one part that a compiler adds to the name of the function that the code was written in. */
static bool drop_generated_part(struct span *name)
{
	/* gcc's and LLVM's copies, Go's closures, and clang's lambdas. */
	static const char *const numbered[] = {
		".part.", ".isra.",    ".constprop.", ".lto_priv.", ".llvm.",
		".cold.", "._omp_fn.", ".func",	      ".gowrap",    ".deferwrap",
	};
	struct span stem = without_digits(*name);
	if (stem.len < name->len) {
		for (size_t i = 0; i < COUNT_OF(numbered); i++) {
			/* Go's "main.func1" is a function of package main. */
			if (span_eat_end(&stem, numbered[i])) {
				if (!span_ends(span_of(numbered[i]), ".") &&
				    span_find_last_char(stem, '.') == SPAN_NONE)
					return false;
				*name = stem;
				return true;
			}
		}
		return false;
	}
	if (span_eat_end(name, ".cold"))
		return true;

	if (span_eat_end(&stem, "::operator()") && !span_ends(stem, "}")) {
		stem = without_digits(stem);
		if (!span_eat_end(&stem, "::$_"))
			return false;
		*name = stem;
		return true;
	}
	if (!span_ends(stem, "}"))
		return false;
	while (stem.len && !span_eat_end(&stem, "::{") && !span_eat_end(&stem, "::_{"))
		stem.len--;
	if (stem.len)
		*name = stem;
	return stem.len;
}

/* Rust's two manglings give "<a::T>::f" and "a::T::f" for one method. */
static void unwrap_type(struct buffer *out, size_t start)
{
	struct span name = span_drop(buffer_span(out), start);
	if (!span_starts(name, "<"))
		return;
	size_t end = 1;
	while (end < name.len && (char_is_letter(name.ptr[end]) || char_is_digit(name.ptr[end]) ||
				  name.ptr[end] == '_' || name.ptr[end] == ':'))
		end++;
	if (!span_starts(span_drop(name, end), ">::"))
		return;
	char *text = out->data + start;
	memmove(text, text + 1, end - 1);
	memmove(text + end - 1, text + end + 1, name.len - end - 1);
	out->len -= 2;
}

void functions_add_name(struct buffer *out, struct span frame)
{
	size_t start = out->len;
	struct span bare = frame_without_annotation(frame);
	if (span_find_char(bare, '<') == SPAN_NONE)
		buffer_add(out, bare);
	else
		function_name_add_without_generics(out, bare);
	struct span name = span_drop(buffer_span(out), start);
	while (drop_generated_part(&name)) {
	}
	out->len = start + name.len;
	if (!name.len)
		buffer_add(out, bare);
	unwrap_type(out, start);
	/* The kernel's read() is not the C library's. */
	if (span_ends(frame, "_[k]") && bare.len < frame.len)
		buffer_add_string(out, "_[k]");
}

void functions_init(struct functions *functions, const struct profile *profile)
{
	size_t count = names_count(profile->names);
	functions->names = names_new();
	functions->of_frame = mem_alloc(count, sizeof *functions->of_frame);
	struct buffer name = {0};
	for (name_id frame = 0; frame < count; frame++) {
		name.len = 0;
		functions_add_name(&name, names_text(profile->names, frame));
		functions->of_frame[frame] = names_intern(functions->names, buffer_span(&name));
	}
	buffer_release(&name);
}

void functions_release(struct functions *functions)
{
	names_free(functions->names);
	free(functions->of_frame);
}

enum fit {
	FIT_NONE,
	FIT_PIECE,
	FIT_LAST_PARTS,
	FIT_OWN_LAST_PARTS,
	FIT_WHOLE,
};

static enum fit fit_of(struct span name, const char *wanted, enum origin origin)
{
	if (span_is(name, wanted))
		return FIT_WHOLE;
	struct span stem = frame_without_annotation(name);
	if (span_eat_end(&stem, wanted) && (!stem.len || strchr(":./`", stem.ptr[stem.len - 1])))
		return origin == ORIGIN_OWN ? FIT_OWN_LAST_PARTS : FIT_LAST_PARTS;
	return span_contains(name, wanted) ? FIT_PIECE : FIT_NONE;
}

static void list_candidates(const struct names *candidates, const char *typed, struct error *err)
{
	size_t count = names_count(candidates);
	struct span *sorted = mem_alloc(count, sizeof *sorted);
	for (name_id id = 0; id < count; id++)
		sorted[id] = names_text(candidates, id);
	mem_sort(sorted, count, sizeof *sorted, span_compare_items);
	struct buffer list = {0};
	for (size_t i = 0; i < count && i < CANDIDATES_SHOWN; i++)
		buffer_printf(&list, "\n  %.*s", SPAN_ARG(span_take(sorted[i], CANDIDATE_BYTES)));
	if (count > CANDIDATES_SHOWN)
		buffer_printf(&list, "\n  and %zu more", count - CANDIDATES_SHOWN);
	error_format(err, 0, "'%s' fits %zu functions; give more of the name:%s", typed, count,
		     buffer_string(&list));
	buffer_release(&list);
	free(sorted);
}

name_id functions_find(const struct functions *functions, const struct profile *profile,
		       const char *typed, struct error *err)
{
	struct buffer wanted = {0};
	functions_add_name(&wanted, span_of(typed));
	struct names *candidates = names_new();
	enum fit best = FIT_PIECE;
	name_id found = NAME_NONE;
	for (name_id frame = 0; wanted.len && frame < names_count(profile->names); frame++) {
		struct span name = names_text(functions->names, functions->of_frame[frame]);
		enum fit fit =
			fit_of(name, buffer_string(&wanted), profile_frame(profile, frame).origin);
		if (fit < best)
			continue;
		if (fit > best) {
			names_free(candidates);
			candidates = names_new();
			best = fit;
		}
		names_intern(candidates, name);
		found = functions->of_frame[frame];
	}
	if (found == NAME_NONE) {
		error_format(err, 0,
			     "no function in the profile is named '%s'; "
			     "it may have been inlined, or too quick to be sampled",
			     typed);
	} else if (names_count(candidates) > 1) {
		list_candidates(candidates, typed, err);
		found = NAME_NONE;
	}
	names_free(candidates);
	buffer_release(&wanted);
	return found;
}
