#include "collapse/collapse.h"

#include "collapse/analysis/time_range.h"
#include "collapse/formats/detection.h"
#include "collapse/formats/idle_flags.h"
#include "core/base/bounds.h"
#include "core/base/diag.h"
#include "record/perfdata/perf_data.h"

#include <unistd.h>

static bool parse_format(void *field, const char *text, struct error *err)
{
	const struct format **format = field;
	*format = format_named(text);
	if (*format)
		return true;
	struct buffer known = {0};
	format_add_names(&known);
	error_format(err, 0, "no format is called '%s'; there are %s", text, buffer_string(&known));
	buffer_release(&known);
	return false;
}

#define FIELD(name) offsetof(struct collapse_options, name)

const struct option_spec collapse_option_table[] = {
	{"input-format", 0, OPTION_CUSTOM, FIELD(format), "NAME",
	 "read this format instead of detecting it", .parse = parse_format},
	{"nthreads", 'n', OPTION_UNSIGNED, FIELD(threads), "N",
	 "read with N threads (default: one per processor)"},
	{"from", 0, OPTION_CUSTOM, FIELD(range.from), "TIME",
	 "leave out what came before TIME: an offset such as 1m30s, one from the end such as -10s, "
	 "or a time of day such as 03:15:20",
	 .parse = time_point_parse},
	{"to", 0, OPTION_CUSTOM, FIELD(range.to), "TIME", "leave out what came from TIME on",
	 .parse = time_point_parse},
	{"no-demangle", 0, OPTION_FLAG, FIELD(naming.symbols.no_demangle), NULL,
	 "leave Rust and C++ symbols as they are"},
	{0},
};

void collapse_options_release(struct collapse_options *options)
{
	naming_options_release(&options->naming);
}

static bool explain_empty(struct reader *reader, const struct format *format, struct error *err)
{
	struct buffer more = {0};
	for (size_t i = 0; i < reader->profile->notes.count; i++)
		buffer_printf(&more, "\n%s", reader->profile->notes.items[i]);
	if (format->empty_hint && !more.len)
		buffer_printf(&more, "\n%s", format->empty_hint);
	if (reader->skipped_count)
		reader_set_error(reader, err, reader->first_skipped_line,
				 "no samples; expected %s, but found \"%s\"%s", format->summary,
				 buffer_string(&reader->first_skipped), buffer_string(&more));
	else
		reader_set_error(reader, err, 0, "no samples in %s%s", format->summary,
				 buffer_string(&more));
	buffer_release(&more);
	return false;
}

static bool check_weight(const struct profile *profile, const char *name, struct error *err)
{
	return !profile->overflowed ||
	       error_set(err, "%s: overflow: the counts add up to 2^64 or more", name);
}

static bool check_depth(const struct reader *reader, struct error *err)
{
	const struct profile *profile = reader->profile;
	if (profile->nodes.count <= MAX_STACK_DEPTH)
		return true;
	uint32_t *depth = mem_zalloc(profile->nodes.count, sizeof *depth);
	bool fits = true;
	for (node_id id = 1; fits && id < profile->nodes.count; id++) {
		depth[id] = depth[profile->nodes.items[id].parent] + 1;
		fits = depth[id] <= MAX_STACK_DEPTH;
	}
	free(depth);
	return fits || reader_fail(reader, err, 0, "a stack is deeper than the limit of %u frames",
				   MAX_STACK_DEPTH);
}

static bool check_result(struct reader *reader, const struct format *format, struct error *err)
{
	struct profile *profile = reader->profile;
	if (reader->name_too_long)
		return reader_fail(reader, err, 0, "a name is longer than the limit of %u MiB",
				   MAX_NAME_BYTES >> 20);
	if (!check_weight(profile, input_name(reader->input), err) || !check_depth(reader, err))
		return false;
	if (weight_is_zero(profile->total) && weight_is_zero(profile->total_before))
		return explain_empty(reader, format, err);
	if (reader->skipped_count)
		profile_note(profile, "%s:%llu: skipped %llu %s not %s%s: \"%s\"",
			     input_name(reader->input),
			     (unsigned long long)reader->first_skipped_line,
			     (unsigned long long)reader->skipped_count,
			     reader->skipped_count == 1 ? "line that is" : "lines that are",
			     format->summary, reader->skipped_count == 1 ? "" : ", starting with",
			     buffer_string(&reader->first_skipped));
	return true;
}

struct profile *collapse_input(struct input *input, const struct collapse_options *options,
			       struct error *err)
{
	struct buffer doubt = {0};
	const struct format *format = detection_choose(input, options->format, &doubt, err);
	if (!format)
		return NULL;
	diag_detail("reading %s as %s", input_name(input), format->summary);
	idle_flags_warn(options, format, input_name(input));

	struct profile *profile = profile_new();
	profile->keep_timeline = options->keep_timeline;
	profile->buckets.exact = time_range_is_set(&options->range);
	profile->keep_breakdown = options->keep_breakdown || profile->buckets.exact;
	if (doubt.len)
		profile_note(profile, "%s", buffer_string(&doubt));
	buffer_release(&doubt);
	struct reader reader;
	reader_init(&reader, input, profile, options);
	bool ok = format->read(&reader, err) && check_result(&reader, format, err);
	reader_release(&reader);
	diag_status_clear();
	if (!ok) {
		profile_free(profile);
		return NULL;
	}
	profile_settle(profile);
	idle_flags_warn_after(options, format, profile);
	return profile;
}

static struct profile *collapse_file(const char *path, const struct collapse_options *options,
				     struct error *err)
{
	if (strcmp(path, "-") == 0 && isatty(STDIN_FILENO))
		diag_info("reading from the terminal; Ctrl-D ends the input, and --help has "
			  "examples");
	struct input *input = input_open(path, err);
	struct profile *profile = input ? collapse_input(input, options, err) : NULL;
	input_close(input);
	return profile;
}

static bool merge_file(struct profile *into, const char *path,
		       const struct collapse_options *options, struct error *err)
{
	struct profile *more = collapse_file(path, options, err);
	if (!more)
		return false;
	bool alike = more->differential == into->differential;
	if (alike)
		profile_merge(into, more);
	profile_free(more);
	return alike ? check_weight(into, path, err)
		     : error_set(err, "%s: cannot merge a differential profile with a plain one",
				 path);
}

/* A night's intervals are thousands of files, of which a range needs a few. The caller frees the
 * result, which is NULL if all have to be read. */
static struct time_extent *choose_files(char *const *paths, size_t count,
					const struct time_range *range)
{
	if (count < 2 || !time_range_is_set(range))
		return NULL;
	struct time_extent *extents = mem_zalloc(count, sizeof *extents);
	for (size_t i = 0; i < count; i++) {
		if (!perf_data_peek_times(paths[i], &extents[i].start_ns, &extents[i].end_ns)) {
			free(extents);
			return NULL;
		}
	}
	time_range_choose(range, extents, count);
	return extents;
}

struct profile *collapse_files(char *const *paths, size_t count,
			       const struct collapse_options *options, struct error *err)
{
	struct profile *profile = collapse_file(count ? paths[0] : "-", options, err);
	struct time_extent *chosen = choose_files(paths, count, &options->range);
	for (size_t i = 1; profile && i < count; i++) {
		if ((!chosen || chosen[i].is_needed) &&
		    !merge_file(profile, paths[i], options, err)) {
			profile_free(profile);
			profile = NULL;
		}
	}
	free(chosen);
	if (profile && count > 1)
		profile_settle(profile);
	return profile && time_range_is_set(&options->range)
		       ? time_range_apply(profile, &options->range, err)
		       : profile;
}

void collapse_print_notes(const struct profile *profile)
{
	for (size_t i = 0; i < profile->notes.count; i++)
		diag_warn("%s", profile->notes.items[i]);
}
