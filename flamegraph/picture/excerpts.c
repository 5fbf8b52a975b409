#include "flamegraph/picture/excerpts.h"

#include "core/base/text.h"
#include "flamegraph/report/source_file.h"

/* viewer/source.js shows as many. */
#define CONTEXT_LINES 6
/* Generated and minified code can have all of a file on one line. */
#define LONGEST_LINE_BYTES 400

struct sampled_line {
	const char *file;
	uint32_t line;
	bool own;
};

static int compare_lines(const void *left, const void *right)
{
	const struct sampled_line *a = left, *b = right;
	int order = a->file == b->file ? 0 : strcmp(a->file, b->file);
	return order ? order : (a->line > b->line) - (a->line < b->line);
}

/* Sites outlive the stacks that a filter or a range has dropped, and their code must not show. */
static bool *find_sampled_sites(const struct profile *profile)
{
	bool *sampled = mem_zalloc(profile->sites.count, sizeof *sampled);
	for (size_t i = 0; i < profile->buckets.cells.count; i++)
		for (site_id site = profile->buckets.cells.items[i].site;
		     site != SITE_NONE && !sampled[site]; site = profile->sites.items[site].caller)
			sampled[site] = true;
	return sampled;
}

static void add_lines(struct buffer *out, const struct source_file *file,
		      const struct sampled_line *lines, size_t count)
{
	uint64_t next = 1;
	for (size_t i = 0; i < count; i++) {
		uint64_t line = lines[i].line;
		if (line > next + CONTEXT_LINES)
			next = line - CONTEXT_LINES;
		for (; next <= line + CONTEXT_LINES && next <= file->line_count; next++) {
			buffer_printf(out, "%s\"%zu\":", out->data[out->len - 1] == '{' ? "" : ",",
				      (size_t)next);
			text_add_json(out,
				      span_take(source_file_line(file, next), LONGEST_LINE_BYTES));
		}
	}
}

static void add_file(struct excerpts *excerpts, const struct profile *profile,
		     const struct sampled_line *lines, size_t count,
		     const struct string_list *folders)
{
	struct source_file file;
	source_file_init(&file, lines->file, folders);
	if (file.path) {
		struct buffer *out = &excerpts->json;
		time_t recorded = (time_t)(profile_start_unix_ns(profile) / 1000000000);
		buffer_add_string(out, excerpts->file_count++ ? ",{\"path\":" : "{\"path\":");
		text_add_json(out, span_of(lines->file));
		buffer_printf(out, ",\"newer\":%s,\"lines\":{",
			      recorded && file.modified > recorded + 1 ? "true" : "false");
		add_lines(out, &file, lines, count);
		buffer_add_string(out, "}}");
	}
	for (size_t i = 0; i < count && !file.path && !excerpts->own_missing; i++)
		if (lines[i].own)
			excerpts->own_missing = lines->file;
	source_file_release(&file);
}

void excerpts_init(struct excerpts *excerpts, const struct profile *profile,
		   const struct string_list *folders)
{
	*excerpts = (struct excerpts){0};
	ARRAY(struct sampled_line) lines = {0};
	bool *sampled = find_sampled_sites(profile);
	for (site_id id = 1; id < profile->sites.count; id++) {
		const struct profile_site *site = &profile->sites.items[id];
		if (!sampled[id] || !site->file)
			continue;
		enum origin origin =
			profile_frame(profile, profile->nodes.items[site->node].name).origin;
		ARRAY_PUSH(&lines,
			   (struct sampled_line){site->file, site->line, origin == ORIGIN_OWN});
	}
	free(sampled);
	mem_sort(lines.items, lines.count, sizeof *lines.items, compare_lines);

	buffer_add_char(&excerpts->json, '[');
	for (size_t first = 0, end = 0; first < lines.count; first = end) {
		while (end < lines.count && !strcmp(lines.items[end].file, lines.items[first].file))
			end++;
		add_file(excerpts, profile, lines.items + first, end - first, folders);
	}
	buffer_add_char(&excerpts->json, ']');
	free(lines.items);
}

void excerpts_release(struct excerpts *excerpts)
{
	buffer_release(&excerpts->json);
}
