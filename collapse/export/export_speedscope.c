/* speedscope's JSON, as "sampled" profiles: one per side, or with a timeline one per thread. */
#include "collapse/export/export.h"
#include "core/base/self.h"
#include "core/base/text.h"
#include "core/profile/timeline.h"

#include <inttypes.h>

#define SCHEMA "https://www.speedscope.app/file-format-schema.json"

static void write_frames(const struct export_job *job)
{
	struct buffer *out = output_buffer(job->output);
	for (size_t i = 0; i < job->names.count; i++) {
		struct frame_info info = profile_frame(job->profile, job->names.items[i]);
		buffer_add_string(out, i ? ",\n{\"name\":" : "\n{\"name\":");
		text_add_json(out, names_text(job->profile->names, job->names.items[i]));
		if (info.file) {
			buffer_add_string(out, ",\"file\":");
			text_add_json(out, span_of(info.file));
		}
		if (info.line)
			buffer_printf(out, ",\"line\":%" PRIu32, info.line);
		buffer_add_char(out, '}');
		output_drain(job->output);
	}
}

static void write_stacks(const struct export_job *job, const struct profile_moment *samples,
			 size_t count)
{
	const struct profile_node *nodes = job->profile->nodes.items;
	struct buffer *out = output_buffer(job->output);
	ARRAY(uint32_t) frames = {0};
	for (size_t i = 0; i < count; i++) {
		for (node_id node = samples[i].node; node != PROFILE_ROOT;
		     node = nodes[node].parent)
			ARRAY_PUSH(&frames, job->place[nodes[node].name]);
		buffer_add_string(out, i ? ",\n[" : "\n[");
		while (frames.count) {
			buffer_add_u64(out, frames.items[--frames.count]);
			if (frames.count)
				buffer_add_char(out, ',');
		}
		buffer_add_char(out, ']');
		output_drain(job->output);
	}
	free(frames.items);
}

/* Empties `title`. */
static void write_profile(const struct export_job *job, struct buffer *title,
			  const struct profile_moment *samples, size_t count)
{
	enum weight_unit unit = job->profile->unit;
	struct buffer *out = output_buffer(job->output);
	buffer_add_string(out, "\n{\"type\":\"sampled\",\"name\":");
	text_add_json(out, buffer_span(title));
	title->len = 0;
	buffer_printf(out, ",\"unit\":\"%s\",\"samples\":[",
		      unit == UNIT_NANOSECONDS ? "nanoseconds"
		      : unit == UNIT_BYTES     ? "bytes"
					       : "none");
	write_stacks(job, samples, count);
	buffer_add_string(out, "],\n\"weights\":[");
	struct weight total = {0};
	for (size_t i = 0; i < count; i++) {
		if (i)
			buffer_add_char(out, ',');
		weight_format(out, samples[i].weight);
		weight_add(&total, samples[i].weight);
		output_drain(job->output);
	}
	buffer_add_string(out, "],\"startValue\":0,\"endValue\":");
	weight_format(out, total);
	buffer_add_char(out, '}');
}

static void write_sides(const struct export_job *job, struct buffer *title)
{
	ARRAY(struct profile_moment) samples = {0};
	for (unsigned side = 0; side < job->side_count; side++) {
		samples.count = 0;
		for (size_t i = 0; i < job->tree.count; i++) {
			node_id node = job->tree.preorder[i];
			struct weight weight = export_self(job, node, side);
			if (!weight_is_zero(weight))
				ARRAY_PUSH(&samples, (struct profile_moment){0, weight, node});
		}
		if (side)
			buffer_add_char(output_buffer(job->output), ',');
		export_add_quantity(title, job, side);
		write_profile(job, title, samples.items, samples.count);
	}
	free(samples.items);
}

static void add_thread_title(struct buffer *title, const struct export_job *job,
			     const struct profile_moment *last)
{
	const struct profile *profile = job->profile;
	node_id root = last->node;
	while (root != PROFILE_ROOT && profile->nodes.items[root].parent != PROFILE_ROOT)
		root = profile->nodes.items[root].parent;
	if (profile->rooted_at_threads)
		buffer_add(title, profile_node_name(profile, root));
	else
		export_add_quantity(title, job, 0);
	if (last->thread)
		buffer_printf(title, " (thread %" PRIu32 ")", last->thread);
}

static void write_threads(const struct export_job *job, struct buffer *title)
{
	struct timeline timeline;
	timeline_init(&timeline, job->profile);
	const struct profile_moment *moments = timeline.moments;
	for (size_t start = 0, end = 0; start < timeline.count; start = end) {
		while (end < timeline.count && moments[end].thread == moments[start].thread)
			end++;
		if (start)
			buffer_add_char(output_buffer(job->output), ',');
		add_thread_title(title, job, &moments[end - 1]);
		write_profile(job, title, moments + start, end - start);
	}
	timeline_release(&timeline);
}

static void write_speedscope(const struct export_job *job)
{
	struct buffer *out = output_buffer(job->output);
	buffer_printf(out, "{\"$schema\":\"" SCHEMA "\",\"exporter\":\"flamekit@%s\",",
		      self_version());
	if (job->profile->command) {
		buffer_add_string(out, "\"name\":");
		text_add_json(out, span_of(job->profile->command));
		buffer_add_char(out, ',');
	}
	buffer_printf(out, "\"activeProfileIndex\":%u,\n\"shared\":{\"frames\":[",
		      job->side_count - 1);
	write_frames(job);
	buffer_add_string(out, "]},\n\"profiles\":[");
	struct buffer title = {0};
	if (job->profile->timeline.count && job->side_count == 1)
		write_threads(job, &title);
	else
		write_sides(job, &title);
	buffer_release(&title);
	buffer_add_string(out, "]}\n");
}

const struct exporter exporter_speedscope = {
	.name = "speedscope",
	.path_marks = (const char *const[]){"speedscope", ".json", NULL},
	.has_time_order = true,
	.write = write_speedscope,
};
