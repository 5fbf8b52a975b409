#include "collapse/formats/idle_flags.h"

#include "core/base/diag.h"
#include "symbols/catalogue.h"

/* Custom options only set or clear the fields of others. */
static bool is_set(const struct option_spec *spec, const void *settings)
{
	const void *field = (const char *)settings + spec->offset;
	switch (spec->kind) {
	case OPTION_FLAG:
		return *(const bool *)field;
	case OPTION_TEXT:
	case OPTION_PATH:
		return *(const char *const *)field != NULL;
	case OPTION_LIST:
		return ((const struct string_list *)field)->count > 0;
	case OPTION_CHOICE:
		return *(const int *)field != 0;
	default:
		return false;
	}
}

static bool lists(const struct format *format, size_t offset)
{
	for (const struct option_spec *spec = format->options; spec && spec->name; spec++)
		if (spec->kind != OPTION_CUSTOM && spec->offset == offset)
			return true;
	return false;
}

/* Several formats may share a flag, which gets one warning. */
static bool is_listed_before(const struct format *const *row, size_t offset)
{
	for (const struct format *const *earlier = formats; earlier < row; earlier++)
		if (lists(*earlier, offset))
			return true;
	return false;
}

/* Some flags set the same field as another. */
static const char *flag_name(const struct option_spec *spec)
{
	if (strcmp(spec->name, "srcline") == 0)
		return "lines or --srcline";
	return strcmp(spec->name, "tid") == 0 ? "tid or --threads" : spec->name;
}

static void warn(const struct option_spec *spec, const struct format *owner,
		 const struct format *format, const char *input_name)
{
	bool reroots = strcmp(spec->name, "skip-after") == 0;
	diag_warn("--%s has no effect on %s: it is for %s, and this is %s%s", flag_name(spec),
		  input_name, owner->summary, format->summary,
		  reroots ? ". `stackfilter --reroot` works on any format" : "");
}

void idle_flags_warn(const struct collapse_options *options, const struct format *format,
		     const char *input_name)
{
	const struct format *reading = format == &format_perf_data ? &format_perf : format;
	for (const struct format *const *owner = formats; *owner; owner++) {
		const struct option_spec *spec = (*owner)->options;
		for (; spec && spec->name; spec++)
			if (is_set(spec, options) && !lists(reading, spec->offset) &&
			    !is_listed_before(owner, spec->offset))
				warn(spec, *owner, format, input_name);
	}
	for (const struct option_spec *spec = symbol_option_table; spec->name; spec++)
		if (!format->reads_binaries && is_set(spec, &options->naming.symbols) &&
		    spec->offset != offsetof(struct symbol_options, lines) &&
		    (format != &format_perf ||
		     spec->offset != offsetof(struct symbol_options, instances)))
			warn(spec, &format_perf_data, format, input_name);
}

/* The name may have gained a mark or a source line. */
static bool has_function(const struct profile *profile, const char *function)
{
	for (name_id id = 0; id < names_count(profile->names); id++) {
		struct span rest = names_text(profile->names, id);
		if (span_eat(&rest, function) &&
		    (!rest.len || span_starts(rest, "_[") ||
		     (span_starts(rest, ":") && !span_starts(rest, "::"))))
			return true;
	}
	return false;
}

void idle_flags_warn_of_skips(const struct string_list *skip_after, const struct profile *profile)
{
	for (size_t i = 0; i < skip_after->count; i++)
		if (has_function(profile, skip_after->items[i]))
			return;
	if (skip_after->count)
		diag_warn("--skip-after: no stack holds '%s'%s; give a frame's whole name",
			  skip_after->items[0], skip_after->count > 1 ? " or the others" : "");
}

static bool has_source_lines(const struct profile *profile)
{
	for (name_id id = 0; id < names_count(profile->names); id++)
		if (profile_frame(profile, id).file)
			return true;
	return false;
}

void idle_flags_warn_after(const struct collapse_options *options, const struct format *format,
			   const struct profile *profile)
{
	if (format == &format_perf || format == &format_perf_data)
		idle_flags_warn_of_skips(&options->naming.skip_after, profile);
	if (format == &format_perf && options->naming.symbols.lines && !has_source_lines(profile))
		diag_warn("--lines or --srcline found no source lines: they need `perf script -F "
			  "+srcline`, "
			  "and a program with debug info");
}
