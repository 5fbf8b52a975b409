#include "collapse/compare/gate.h"

#include <math.h>

/* What is new has no earlier weight to be measured against, and may only have been renamed. It
 * counts in the total. */
static bool exceeds(const struct gate *gate, struct change change)
{
	return change.stands_out && change.before > 0 &&
	       change.relative - (isnan(change.margin) ? 0 : change.margin) > gate->limit;
}

static bool is_listed(const struct gate *gate, struct span name)
{
	for (size_t i = 0; i < gate->failures.count; i++)
		if (span_is(name, gate->failures.items[i].function))
			return true;
	return false;
}

static void judge_functions(struct gate *gate, const struct profile *profile,
			    enum ranking_scope scope)
{
	struct findings findings;
	findings_init(&findings, profile, scope);
	for (size_t i = 0; i < findings.standing_count; i++) {
		const struct finding *finding = &findings.list.items[i];
		if (finding->self.after >= GATE_LEAST_SHARE * weight_to_double(profile->total) &&
		    exceeds(gate, finding->self) && !is_listed(gate, finding->row->name))
			ARRAY_PUSH(&gate->failures,
				   (struct gate_failure){mem_strdup(finding->row->name.ptr),
							 finding->self});
	}
	findings_release(&findings);
}

bool gate_judge(struct gate *gate, const struct profile *profile, struct error *err)
{
	if (profile->comparison.measures_differ && !profile->comparison.normalized)
		return error_set(err, "--fail-over cannot judge profiles that count different "
				      "things; record both sides in the same way");
	judge_functions(gate, profile, RANKING_OWN);
	judge_functions(gate, profile, RANKING_ALL);
	struct change *changes = changes_of_nodes(profile);
	if (!profile->comparison.normalized && exceeds(gate, changes[PROFILE_ROOT]))
		ARRAY_PUSH(&gate->failures, (struct gate_failure){NULL, changes[PROFILE_ROOT]});
	free(changes);
	return true;
}

void gate_release(struct gate *gate)
{
	for (size_t i = 0; i < gate->failures.count; i++)
		free(gate->failures.items[i].function);
	free(gate->failures.items);
}
