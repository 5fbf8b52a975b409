/* Any names in any stacks: judging, ranking and reshaping them loses no weight. */
#include "collapse/analysis/filter.h"
#include "collapse/analysis/origin.h"
#include "collapse/analysis/ranking.h"
#include "tests/fuzz/target.h"

static void check_ranking(const struct profile *profile, enum ranking_scope scope)
{
	struct ranking ranking;
	ranking_init(&ranking, profile, scope);
	struct weight sum = ranking.outside;
	for (size_t i = 0; i < ranking.rows.count; i++)
		weight_add(&sum, ranking.rows.items[i].self);
	if (weight_compare(sum, profile->total) != 0)
		abort();
	ranking_release(&ranking);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct profile *profile = profile_new();
	for (struct span rest = {(const char *)data, size}; rest.len;) {
		node_id node = PROFILE_ROOT;
		for (struct span line = span_cut(&rest, '\n'); line.len;)
			node = profile_child(profile, node,
					     profile_name(profile, span_cut(&line, ';')));
		profile_add(profile, node, weight_of(1));
	}
	struct weight total = profile->total;
	origin_infer(profile);
	check_ranking(profile, RANKING_ALL);
	check_ranking(profile, RANKING_OWN);

	struct filter_options options = {
		.merge_threads = size % 2,
		.own_code = true,
		.strip_generics = true,
		.recursion = RECURSION_FOLD_ALL,
	};
	struct error err;
	profile = filter_apply(profile, &options, &err);
	if (weight_compare(profile ? profile->total : weight_of(0), total) != 0)
		abort();
	profile_free(profile);
	return 0;
}
