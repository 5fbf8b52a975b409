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
		".part.",  ".isra.",	 ".constprop.",	   ".lto_priv.",
		".llvm.",  ".cold.",	 "._omp_fn.",	   ".func",
		".gowrap", ".deferwrap", ".omp_outlined.", ".omp_outlined_debug__.",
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
	if (span_eat_end(name, ".cold") || span_eat_end(name, ".omp_outlined") ||
	    span_eat_end(name, ".omp_outlined_debug__"))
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

static void add_name(struct buffer *out, struct span frame, bool keep_generics)
{
	size_t start = out->len;
	struct span bare = frame_without_annotation(frame);
	if (keep_generics || span_find_char(bare, '<') == SPAN_NONE)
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

void functions_add_name(struct buffer *out, struct span frame)
{
	add_name(out, frame, false);
}

void functions_add_instance(struct buffer *out, struct span frame)
{
	add_name(out, frame, true);
}

bool functions_names_instance(struct span typed)
{
	struct buffer general = {0};
	function_name_add_without_generics(&general, typed);
	bool differs = general.len < typed.len;
	buffer_release(&general);
	return differs;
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

static void add_candidates(struct buffer *list, const struct names *candidates)
{
	size_t count = names_count(candidates);
	struct span *sorted = mem_alloc(count, sizeof *sorted);
	for (name_id id = 0; id < count; id++)
		sorted[id] = names_text(candidates, id);
	mem_sort(sorted, count, sizeof *sorted, span_compare_items);
	for (size_t i = 0; i < count && i < CANDIDATES_SHOWN; i++)
		buffer_printf(list, "\n  %.*s", SPAN_ARG(span_take(sorted[i], CANDIDATE_BYTES)));
	if (count > CANDIDATES_SHOWN)
		buffer_printf(list, "\n  and %zu more", count - CANDIDATES_SHOWN);
	free(sorted);
}

static void list_candidates(const struct names *candidates, const char *typed, struct error *err)
{
	struct buffer list = {0};
	add_candidates(&list, candidates);
	error_format(err, 0, "'%s' fits %zu functions; give more of the name:%s", typed,
		     names_count(candidates), buffer_string(&list));
	buffer_release(&list);
}

/* Spaces do not count, nor whether "::" comes before the arguments. */
static void add_squeezed(struct buffer *out, struct span name)
{
	for (size_t i = 0; i < name.len; i++) {
		if (span_starts(span_drop(name, i), "::<"))
			i += 2;
		if (name.ptr[i] != ' ')
			buffer_add_char(out, name.ptr[i]);
	}
}

static void explain_absent_instance(const struct names *present, const char *typed,
				    struct error *err)
{
	struct span first = names_text(present, 0);
	if (names_count(present) == 1 && !functions_names_instance(first)) {
		error_format(err, 0,
			     "the profile does not keep the instances of %.*s apart, so it has no "
			     "'%s'; record with --instances, or leave out the arguments",
			     SPAN_ARG(first), typed);
		return;
	}
	struct buffer list = {0};
	add_candidates(&list, present);
	error_format(err, 0, "no instance in the profile is '%s'; there are:%s", typed,
		     buffer_string(&list));
	buffer_release(&list);
}

/* Makes the instance that was typed a function of its own. */
static name_id split_instance(struct functions *functions, const struct profile *profile,
			      name_id function, const char *typed, struct error *err)
{
	struct buffer wanted = {0}, instance = {0}, squeezed = {0};
	struct names *present = names_new(), *fitting = names_new();
	functions_add_instance(&instance, span_of(typed));
	add_squeezed(&wanted, buffer_span(&instance));
	name_id found = NAME_NONE;
	for (name_id frame = 0; frame < names_count(profile->names); frame++) {
		if (functions->of_frame[frame] != function)
			continue;
		instance.len = squeezed.len = 0;
		functions_add_instance(&instance, names_text(profile->names, frame));
		add_squeezed(&squeezed, buffer_span(&instance));
		names_intern(present, buffer_span(&instance));
		if (!span_contains(buffer_span(&squeezed), buffer_string(&wanted)))
			continue;
		names_intern(fitting, buffer_span(&instance));
		found = functions->of_frame[frame] =
			names_intern(functions->names, buffer_span(&instance));
	}
	if (found == NAME_NONE) {
		explain_absent_instance(present, typed, err);
	} else if (names_count(fitting) > 1) {
		list_candidates(fitting, typed, err);
		found = NAME_NONE;
	}
	names_free(present);
	names_free(fitting);
	buffer_release(&wanted);
	buffer_release(&instance);
	buffer_release(&squeezed);
	return found;
}

name_id functions_find(struct functions *functions, const struct profile *profile,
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
	if (found != NAME_NONE && functions_names_instance(span_of(typed)))
		return split_instance(functions, profile, found, typed, err);
	return found;
}
