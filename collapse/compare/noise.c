#include "collapse/compare/noise.h"

#include <math.h>

#define FALSE_ALARMS 0.05
/* Functions are ranked in two lists, which share the false alarms. */
#define LISTS 2

/* The value that a normal variable exceeds in size with this chance (Abramowitz and Stegun,
 * 26.2.23). */
static double normal_bound(double chance)
{
	double t = sqrt(-2 * log(chance / 2));
	return t - (2.515517 + t * (0.802853 + t * 0.010328)) /
			   (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
}

/* The same for Student's t, by Wallace's approximation. It errs on the safe side. */
static double student_bound(double chance, double freedom)
{
	double z = normal_bound(chance);
	if (isinf(freedom))
		return z;
	z *= (8 * freedom + 3) / (8 * freedom + 1);
	return sqrt(freedom * expm1(z * z / freedom));
}

bool noise_has_runs(const struct comparison *comparison)
{
	return comparison->sides[SIDE_BEFORE].run_count > 1 ||
	       comparison->sides[SIDE_AFTER].run_count > 1;
}

bool noise_is_known(const struct comparison *comparison)
{
	return noise_has_runs(comparison) || (comparison->sides[SIDE_BEFORE].quantum > 0 &&
					      comparison->sides[SIDE_AFTER].quantum > 0);
}

/* Of a side's mean. */
struct variance {
	double value, freedom;
};

static struct variance variance_of(const struct comparison *comparison,
				   const struct estimate sides[2], const double wholes[2],
				   enum side side)
{
	double quantum = comparison->sides[side].quantum, runs = comparison->sides[side].run_count;
	double other_runs = comparison->sides[!side].run_count, mean = sides[side].mean;
	if (runs > 1) {
		/* Runs can agree by chance where they have only a few samples. */
		double least = quantum * fmin(quantum, fmax(mean, quantum / 4));
		return (struct variance){fmax(sides[side].scatter / (runs - 1), least) / runs,
					 runs - 1};
	}
	double sampling = quantum * fmax(mean, quantum);
	if (comparison->normalized && wholes[side] > 0)
		sampling = fmax(sampling * (1 - mean / wholes[side]), quantum * quantum);
	if (other_runs > 1)
		return (struct variance){fmax(sampling, sides[!side].scatter / (other_runs - 1)),
					 other_runs - 1};
	return (struct variance){sampling, INFINITY};
}

/* The margin of after - factor * before, by Welch's method. */
static double margin_of(const struct comparison *comparison, const struct variance variances[2],
			double factor, double chance)
{
	double before = factor * factor * variances[SIDE_BEFORE].value;
	double after = variances[SIDE_AFTER].value, sum = before + after;
	if (sum == 0)
		return 0;
	double freedom = variances[SIDE_AFTER].freedom;
	if (comparison->sides[SIDE_BEFORE].run_count > 1 &&
	    comparison->sides[SIDE_AFTER].run_count > 1)
		freedom = sum * sum /
			  (before * before / variances[SIDE_BEFORE].freedom +
			   after * after / freedom);
	return student_bound(chance, freedom) * sqrt(sum);
}

struct change noise_judge(const struct comparison *comparison, const struct estimate sides[2],
			  const double wholes[2])
{
	double before = sides[SIDE_BEFORE].mean, after = sides[SIDE_AFTER].mean;
	double expected = before * comparison->drift;
	struct change change = {before, after, .margin = NAN, .least_shown = NAN,
				.stands_out = after != expected};
	if (!change.stands_out && before == 0)
		return change;
	change.relative = expected > 0 ? after / expected - 1 : INFINITY;
	if (!noise_is_known(comparison))
		return change;
	const struct variance variances[] = {variance_of(comparison, sides, wholes, SIDE_BEFORE),
					     variance_of(comparison, sides, wholes, SIDE_AFTER)};
	double share = (before + after) / (wholes[SIDE_BEFORE] + wholes[SIDE_AFTER]);
	double least =
		margin_of(comparison, variances, comparison->drift, FALSE_ALARMS * share / LISTS);
	change.stands_out = fabs(after - expected) > least;
	if (before > 0) {
		change.least_shown = least / expected;
		change.margin =
			margin_of(comparison, variances, after / before, FALSE_ALARMS) / expected;
	}
	return change;
}

static void add_percent(struct buffer *out, double part)
{
	double percent = 100 * fabs(part);
	bool fine = percent < 9.95 || (percent > 99 && percent < 100);
	/* Halves round up, as they do in the viewer. */
	double one = fine ? 10 : 1;
	buffer_printf(out, "%.*f%%", fine, round(percent * one) / one);
}

void change_add_figure(struct buffer *out, struct change change)
{
	if (change.before == 0 || change.after == 0) {
		buffer_add_string(out, change.after > 0 ? "new" : change.before > 0 ? "gone" : "");
	} else if (change.relative >= 9) {
		buffer_printf(out, "%.0fx", round(change.relative + 1));
	} else {
		buffer_add_char(out, change.relative <= -0.0005 ? '-' : '+');
		add_percent(out, change.relative);
	}
}

void change_add_margin(struct buffer *out, struct change change)
{
	if (isnan(change.margin) || change.after == 0)
		return;
	buffer_add_string(out, "±");
	if (change.relative >= 9)
		buffer_printf(out, "%.0fx", ceil(change.margin));
	else
		add_percent(out, change.margin);
}

void change_add_whole(struct buffer *out, struct change change)
{
	change_add_figure(out, change);
	if (!isnan(change.margin) && change.after > 0)
		buffer_add_char(out, ' ');
	change_add_margin(out, change);
}
