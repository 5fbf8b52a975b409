#include "collapse/formats/frame_runs.h"

#include "core/base/bounds.h"

/* Shorter runs are walked faster than they are looked up. */
#define REMEMBERED_LENGTH 8

void frame_runs_push(struct frame_runs *runs, struct run_frame frame)
{
	ARRAY_PUSH(&runs->frames, frame);
}

struct frame_run frame_runs_close(struct frame_runs *runs)
{
	struct frame_run run = {runs->open_first, (uint32_t)runs->frames.count - runs->open_first};
	runs->open_first += run.count;
	return run;
}

struct frame_run frame_runs_single(struct frame_runs *runs, name_id name)
{
	frame_runs_push(runs, (struct run_frame){name});
	return frame_runs_close(runs);
}

bool frame_runs_spend(struct frame_runs *runs, size_t frame_count, struct error *err)
{
	runs->expanded_count += frame_count;
	return (runs->expanded_count <= MAX_EXPANDED_FRAMES &&
		runs->reader->profile->nodes.count <= MAX_EXPANDED_FRAMES) ||
	       reader_fail(runs->reader, err, 0,
			   "the call tree has more than the limit of %u frames",
			   MAX_EXPANDED_FRAMES);
}

static bool walk(struct frame_runs *runs, struct frame_run run, struct stack_place *place,
		 struct error *err)
{
	struct profile *profile = runs->reader->profile;
	if (run.count > MAX_INLINED_FRAMES)
		return reader_fail(runs->reader, err, 0,
				   "a location has more than the limit of %u inlined frames",
				   MAX_INLINED_FRAMES);
	if (!frame_runs_spend(runs, 0, err))
		return false;
	for (uint32_t i = run.count; i-- > 0;) {
		struct run_frame frame = runs->frames.items[run.first + i];
		place->node = profile_child(profile, place->node, frame.name);
		if (frame.line && profile->keep_breakdown)
			place->site = profile_site(profile, place->site, place->node, frame.file,
						   frame.line);
	}
	return true;
}

bool frame_runs_enter(struct frame_runs *runs, struct frame_run run, struct stack_place *place,
		      struct error *err)
{
	if (run.count < REMEMBERED_LENGTH)
		return walk(runs, run, place, err);
	const uint32_t key[] = {place->node, place->site, run.first, run.count};
	runs->steps = runs->steps ? runs->steps : names_new();
	name_id step = names_intern(runs->steps, (struct span){(const char *)key, sizeof key});
	if (step < runs->step_ends.count) {
		*place = runs->step_ends.items[step];
		return true;
	}
	bool ok = frame_runs_spend(runs, run.count, err) && walk(runs, run, place, err);
	ARRAY_PUSH(&runs->step_ends, *place);
	return ok;
}

void frame_runs_add(struct frame_runs *runs, struct stack_place place, struct profile_sample sample)
{
	struct profile *profile = runs->reader->profile;
	sample.node = place.node;
	sample.site = place.site;
	if (sample.node == PROFILE_ROOT)
		sample.node = profile_child(profile, PROFILE_ROOT,
					    profile_name(profile, SPAN(FRAME_UNKNOWN)));
	profile_add_sample(profile, sample);
}

void frame_runs_release(struct frame_runs *runs)
{
	free(runs->frames.items);
	names_free(runs->steps);
	free(runs->step_ends.items);
}
