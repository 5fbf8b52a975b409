#include "collapse/export/export.h"

#include <inttypes.h>

#define LARGEST_SCALE 1000000000u

static const struct exporter *const exporters[] = {
	&exporter_callgrind,
	&exporter_speedscope,
	&exporter_pprof,
};

const struct exporter *export_named(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(exporters); i++)
		if (strcmp(exporters[i]->name, name) == 0)
			return exporters[i];
	return NULL;
}

const struct exporter *export_for_path(const char *path)
{
	for (size_t i = 0; i < COUNT_OF(exporters); i++)
		for (const char *const *mark = exporters[i]->path_marks; *mark; mark++)
			if (span_contains(span_base_name(span_of(path)), *mark))
				return exporters[i];
	return NULL;
}

static bool is_before(const struct export_job *job, unsigned side)
{
	return side + 1 < job->side_count;
}

struct weight export_self(const struct export_job *job, node_id node, unsigned side)
{
	return is_before(job, side) ? profile_before(job->profile, node)
				    : job->profile->nodes.items[node].self;
}

struct weight export_total(const struct export_job *job, node_id node, unsigned side)
{
	return (is_before(job, side) ? job->tree.total_before : job->tree.total)[node];
}

bool export_has_self(const struct export_job *job, node_id node)
{
	return !weight_is_zero(export_self(job, node, 0)) ||
	       !weight_is_zero(export_self(job, node, job->side_count - 1));
}

uint64_t export_whole(const struct export_job *job, struct weight weight)
{
	uint64_t step = WEIGHT_ONE / job->scale;
	return weight.whole * job->scale + (weight.fraction + step / 2) / step;
}

void export_add_quantity(struct buffer *out, const struct export_job *job, unsigned side)
{
	static const char *const by_unit[] = {
		[UNIT_SAMPLES] = "samples",
		[UNIT_NANOSECONDS] = "time",
		[UNIT_BYTES] = "space",
		[UNIT_EVENTS] = "events",
	};
	const struct profile *profile = job->profile;
	struct span word = span_of(profile->event);
	if (!word.len || profile->unit == UNIT_SAMPLES)
		word = span_of(by_unit[profile->unit]);
	else if (span_starts(word, "cpu-clock") || span_starts(word, "task-clock"))
		word = SPAN("cpu");
	for (size_t i = 0; i < word.len; i++) {
		char c = word.ptr[i];
		buffer_add_char(out, char_is_letter(c) || char_is_digit(c) ? c : '_');
	}
	if (job->scale > 1)
		buffer_printf(out, "_x%" PRIu64, job->scale);
	if (job->side_count > 1)
		buffer_add_string(out, is_before(job, side) ? "_before" : "_after");
}

/* The least power of ten that leaves no fraction, as far as the total allows. Time and bytes have
 * units that are small enough to round to. */
static bool choose_scale(struct export_job *job, struct error *err)
{
	const struct profile *profile = job->profile;
	uint64_t largest = profile->total.whole > profile->total_before.whole
				   ? profile->total.whole
				   : profile->total_before.whole;
	if (largest > INT64_MAX)
		return error_set(err, "the weights add up to 2^63 or more, which is too much for "
				      "this format; speedscope takes it");
	if (profile->unit == UNIT_NANOSECONDS || profile->unit == UNIT_BYTES)
		return true;
	for (size_t i = 0; i < job->tree.count; i++) {
		for (unsigned side = 0; side < job->side_count; side++) {
			uint64_t fraction = export_self(job, job->tree.preorder[i], side).fraction;
			while (fraction % (WEIGHT_ONE / job->scale) && job->scale < LARGEST_SCALE &&
			       largest + 1 < INT64_MAX / (job->scale * 10))
				job->scale *= 10;
		}
	}
	return true;
}

static void number_names(struct export_job *job)
{
	size_t count = names_count(job->profile->names);
	job->place = mem_alloc(count, sizeof *job->place);
	for (name_id name = 0; name < count; name++)
		job->place[name] = UINT32_MAX;
	for (size_t i = 1; i < job->tree.count; i++) {
		name_id name = job->profile->nodes.items[job->tree.preorder[i]].name;
		if (job->place[name] == UINT32_MAX) {
			job->place[name] = job->names.count;
			ARRAY_PUSH(&job->names, name);
		}
	}
}

static bool run_job(const struct profile *profile, const struct exporter *exporter,
		    struct export_part *part, struct output *output, uint64_t *scale,
		    struct error *err)
{
	struct export_job job = {
		.profile = profile,
		.output = output,
		.side_count = profile->differential ? 2 : 1,
		.scale = 1,
		.part = part,
	};
	if (!exporter->binary)
		output_guard_terminal(output);
	tree_init(&job.tree, profile);
	bool ok = !exporter->whole_numbers || choose_scale(&job, err);
	if (ok) {
		number_names(&job);
		exporter->write(&job);
	}
	*scale = job.scale;
	free(job.place);
	free(job.names.items);
	tree_release(&job.tree);
	return ok;
}

bool export_profile(const struct profile *profile, const struct exporter *exporter,
		    struct output *output, uint64_t *scale, struct error *err)
{
	return run_job(profile, exporter, NULL, output, scale, err);
}

bool export_pprof_part(const struct profile *profile, struct export_part *part,
		       struct output *output, struct error *err)
{
	uint64_t scale;
	return run_job(profile, &exporter_pprof, part, output, &scale, err);
}
