#include "core/profile/timeline.h"

struct place {
	uint32_t thread;
	size_t index;
};

static int compare_places(const void *left, const void *right)
{
	const struct place *a = left, *b = right;
	if (a->thread != b->thread)
		return a->thread < b->thread ? -1 : 1;
	return (a->index > b->index) - (a->index < b->index);
}

void timeline_init(struct timeline *timeline, const struct profile *profile)
{
	const struct profile_moment *moments = profile->timeline.items;
	struct place *places = mem_alloc(profile->timeline.count, sizeof *places);
	size_t count = 0;
	for (size_t i = 0; i < profile->timeline.count; i++)
		if (!weight_is_zero(moments[i].weight))
			places[count++] = (struct place){moments[i].thread, i};
	mem_sort(places, count, sizeof *places, compare_places);

	*timeline = (struct timeline){.moments = mem_alloc(count, sizeof *moments), .count = count};
	for (size_t i = 0; i < count; i++) {
		struct profile_moment moment = moments[places[i].index];
		timeline->moments[i] = moment;
		if (i == 0 || moment.time_ns < timeline->first_ns)
			timeline->first_ns = moment.time_ns;
		if (moment.time_ns > timeline->last_ns)
			timeline->last_ns = moment.time_ns;
	}
	free(places);
}

void timeline_release(struct timeline *timeline)
{
	free(timeline->moments);
	*timeline = (struct timeline){0};
}
