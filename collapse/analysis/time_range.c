#include "collapse/analysis/time_range.h"

#include "collapse/analysis/reshape.h"

#include <time.h>

#define SECOND 1000000000
#define DAY_SECONDS 86400
#define LONGEST_NS 0x1p60
/* A file may hold a few samples that reached the recorder late. */
#define EXTENT_SLACK_NS 250000000
#define NEVER ((int64_t)1 << 61)
/* A range that buckets move by more than this share of its length gets a note. */
#define NOTED_SHIFT 0.01

/* "12" or "1.5". */
static bool cut_number(struct span *text, double *number)
{
	size_t len = 0;
	while (len < text->len && (char_is_digit(text->ptr[len]) || text->ptr[len] == '.'))
		len++;
	struct weight exact;
	if (weight_parse(span_take(*text, len), &exact) != WEIGHT_VALID)
		return false;
	*number = weight_to_double(exact);
	*text = span_drop(*text, len);
	return true;
}

static bool parse_offset(struct span text, struct time_point *point)
{
	static const struct {
		const char *suffix;
		double ns;
	} units[] = {{"ms", 1e6}, {"us", 1e3},	 {"min", 60e9}, {"m", 60e9},
		     {"s", 1e9},  {"h", 3600e9}, {"d", 86400e9}};
	point->kind = span_eat(&text, "-") ? TIME_BEFORE_END : TIME_OFFSET;
	double sum = 0, number;
	for (bool first = true; first || text.len; first = false) {
		if (!cut_number(&text, &number))
			return false;
		size_t unit = 0;
		while (unit < COUNT_OF(units) && !span_eat(&text, units[unit].suffix))
			unit++;
		if (unit == COUNT_OF(units) && (text.len || !first))
			return false;
		sum += number * (unit < COUNT_OF(units) ? units[unit].ns : SECOND);
	}
	if (sum >= LONGEST_NS)
		return false;
	point->ns = (int64_t)(sum + 0.5);
	return true;
}

static bool is_within(struct span digits, uint64_t least, uint64_t most, int *value)
{
	uint64_t number;
	if (!span_to_u64(digits, &number) || number < least || number > most)
		return false;
	*value = (int)number;
	return true;
}

static bool parse_date(struct span text, struct time_point *point)
{
	if (!is_within(span_cut(&text, '-'), 1970, 2200, &point->year) ||
	    !is_within(span_cut(&text, '-'), 1, 12, &point->month) ||
	    !is_within(text, 1, 31, &point->day))
		return false;
	struct tm date = {
		.tm_year = point->year - 1900, .tm_mon = point->month - 1, .tm_mday = point->day};
	timegm(&date);
	return date.tm_mday == point->day;
}

static bool parse_time_of_day(struct span text, struct time_point *point)
{
	point->kind = TIME_OF_DAY;
	point->utc = span_eat_end(&text, "Z");
	if (span_contains(text, "-") &&
	    !parse_date(span_cut(&text, span_contains(text, "T") ? 'T' : ' '), point))
		return false;
	int hour, minute;
	double seconds = 0;
	if (span_ends(text, ":") || !is_within(span_cut(&text, ':'), 0, 23, &hour))
		return false;
	struct span minutes = span_cut(&text, ':');
	if (minutes.len != 2 || !is_within(minutes, 0, 59, &minute) ||
	    (text.len && (!cut_number(&text, &seconds) || text.len || seconds >= 60)))
		return false;
	point->ns = (int64_t)(hour * 60 + minute) * 60 * SECOND + (int64_t)(seconds * SECOND + 0.5);
	return true;
}

bool time_point_parse(void *field, const char *text, struct error *err)
{
	struct time_point *point = field;
	*point = (struct time_point){.text = text};
	return (strchr(text, ':') ? parse_time_of_day : parse_offset)(span_of(text), point) ||
	       error_set(err,
			 "'%s' is neither an offset such as 2.5s, 1m30s or -10s, nor a time of "
			 "day such as 03:15, 03:15:20.5 or 2025-06-30T03:15",
			 text);
}

/* In what follows, times are nanoseconds from the profile's start. */
struct coverage {
	int64_t start_unix_ns; /* 0 if unknown */
	int64_t last_ns;
};

static int64_t on_day(const struct coverage *covered, const struct time_point *point, struct tm day)
{
	int seconds = (int)(point->ns / SECOND);
	day.tm_hour = seconds / 3600;
	day.tm_min = seconds / 60 % 60;
	day.tm_sec = seconds % 60;
	day.tm_isdst = -1;
	int64_t start_second = covered->start_unix_ns / SECOND;
	double from_start = (double)((point->utc ? timegm(&day) : mktime(&day)) - start_second);
	if (from_start * SECOND > LONGEST_NS || from_start * SECOND < -LONGEST_NS)
		return from_start > 0 ? NEVER : -NEVER;
	return (int64_t)from_start * SECOND + point->ns % SECOND - covered->start_unix_ns % SECOND;
}

/* Without a date: the first such time from `earliest` on, or else the nearest to what is left. */
static int64_t resolve_time_of_day(const struct coverage *covered, const struct time_point *point,
				   int64_t earliest)
{
	struct tm day = {
		.tm_year = point->year - 1900, .tm_mon = point->month - 1, .tm_mday = point->day};
	if (point->year)
		return on_day(covered, point, day);
	time_t then = covered->start_unix_ns / SECOND + earliest / SECOND - DAY_SECONDS;
	(point->utc ? gmtime_r : localtime_r)(&then, &day);
	int64_t before = -NEVER, after = on_day(covered, point, day);
	for (int tries = 0; after < earliest && tries < 3; tries++) {
		before = after;
		day.tm_mday++;
		after = on_day(covered, point, day);
	}
	return after - covered->last_ns <= earliest - before ? after : before;
}

static int64_t resolve(const struct coverage *covered, const struct time_point *point,
		       int64_t earliest, int64_t otherwise)
{
	switch (point->kind) {
	case TIME_OFFSET:
		return point->ns;
	case TIME_BEFORE_END:
		return covered->last_ns - point->ns;
	case TIME_OF_DAY:
		return resolve_time_of_day(covered, point, earliest);
	default:
		return otherwise;
	}
}

void time_range_choose(const struct time_range *range, struct time_extent *inputs, size_t count)
{
	struct time_extent *first = inputs, *last = inputs;
	for (size_t i = 1; i < count; i++) {
		first = inputs[i].start_ns < first->start_ns ? &inputs[i] : first;
		last = inputs[i].end_ns > last->end_ns ? &inputs[i] : last;
	}
	struct coverage covered = {(int64_t)first->start_ns,
				   (int64_t)(last->end_ns - first->start_ns)};
	int64_t from = resolve(&covered, &range->from, 0, -NEVER);
	int64_t to = resolve(&covered, &range->to, from > 0 && from <= covered.last_ns ? from : 0,
			     NEVER);
	for (size_t i = 0; i < count; i++)
		inputs[i].is_needed =
			(int64_t)(inputs[i].end_ns - first->start_ns) >= from - EXTENT_SLACK_NS &&
			(int64_t)(inputs[i].start_ns - first->start_ns) <= to + EXTENT_SLACK_NS;
	first->is_needed = last->is_needed = true;
}

/* As --from takes it. */
static void add_offset(struct buffer *out, int64_t ns)
{
	long long ms = (ns + 500000) / 1000000;
	if (ms >= 3600000)
		buffer_printf(out, "%lldh", ms / 3600000);
	if (ms >= 60000)
		buffer_printf(out, "%lldm", ms / 60000 % 60);
	buffer_printf(out, "%gs", (double)(ms % 60000) / 1000);
}

static void add_time_of_day(struct buffer *out, const struct coverage *covered, int64_t ns)
{
	int64_t fraction = covered->start_unix_ns % SECOND + ns % SECOND;
	time_t seconds = covered->start_unix_ns / SECOND + ns / SECOND + fraction / SECOND;
	struct tm local;
	char text[64] = "";
	if (localtime_r(&seconds, &local))
		strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", &local);
	buffer_printf(out, "%s.%03d", text, (int)(fraction % SECOND / 1000000));
}

static bool refuse(const struct time_range *range, const struct coverage *covered,
		   const char *fault, struct error *err)
{
	struct buffer text = {0};
	if (range->from.text)
		buffer_printf(&text, "--from %s%s", range->from.text, range->to.text ? " " : "");
	if (range->to.text)
		buffer_printf(&text, "--to %s", range->to.text);
	buffer_printf(&text, ": %s; the input covers 0s to ", fault);
	add_offset(&text, covered->last_ns);
	if (covered->start_unix_ns) {
		buffer_add_string(&text, ", which is ");
		add_time_of_day(&text, covered, 0);
		buffer_add_string(&text, " to ");
		add_time_of_day(&text, covered, covered->last_ns);
		buffer_add_string(&text, " in local time");
	}
	error_format(err, 0, "%s", buffer_string(&text));
	buffer_release(&text);
	return false;
}

static bool refuse_timeless(const struct profile *profile, struct error *err)
{
	struct buffer amount = {0};
	if (profile->duration_ns) {
		buffer_add_string(&amount, " over ");
		weight_describe(&amount, (double)profile->duration_ns, UNIT_NANOSECONDS, NULL);
	}
	error_format(
		err, 0,
		"--from and --to need the time of each sample, but the input has only totals%s. "
		"Times are in perf.data, in perf script text, and in SVGs that this version "
		"draws from those or records",
		buffer_string(&amount));
	buffer_release(&amount);
	return false;
}

/* From the buckets' origin; `to` is the first instant that does not belong. */
struct bounds {
	int64_t from, to;
};

static bool holds(struct bounds bounds, const struct buckets *buckets, int64_t time_ns)
{
	int64_t middle = buckets_middle(buckets, time_ns);
	return middle >= bounds.from && middle < bounds.to;
}

static void keep_samples(struct profile *profile, struct bounds bounds)
{
	struct buckets *buckets = &profile->buckets;
	for (node_id node = 0; node < profile->nodes.count; node++)
		profile->nodes.items[node].self = weight_of(0);
	profile->total = weight_of(0);
	size_t kept = 0;
	uint64_t sample_count = 0;
	bool counted = profile->sample_count;
	for (size_t i = 0; i < buckets->cells.count; i++) {
		struct cell cell = buckets->cells.items[i];
		if (!holds(bounds, buckets, cell.time_ns))
			continue;
		buckets->cells.items[kept++] = cell;
		profile_add_untimed(profile, cell.node, cell.weight);
		sample_count += cell.count;
		counted &= cell.count > 0;
	}
	buckets->cells.count = kept;
	profile->sample_count = counted ? sample_count : 0;

	kept = 0;
	for (size_t i = 0; i < profile->timeline.count; i++) {
		struct profile_moment moment = profile->timeline.items[i];
		uint64_t offset = moment.time_ns - buckets->origin_ns;
		if (offset < NEVER && holds(bounds, buckets, (int64_t)offset))
			profile->timeline.items[kept++] = moment;
	}
	profile->timeline.count = kept;
}

static void narrow_coverage(struct profile *profile, struct bounds bounds)
{
	struct buckets *buckets = &profile->buckets;
	int64_t width = (int64_t)buckets->width_ns, half = width ? width / 2 - 1 : 0;
	int64_t from = bounds.from > buckets->first_ns ? bounds.from : buckets->first_ns;
	int64_t to = bounds.to <= buckets->last_ns ? bounds.to : buckets->last_ns + 1;
	buckets->first_ns = buckets_floor(buckets, from + half);
	if (buckets_floor(buckets, bounds.to + half) <= buckets->last_ns)
		buckets->last_ns = buckets_floor(buckets, bounds.to + half) - 1;
	profile->duration_ns = (uint64_t)(buckets->last_ns + 1 - buckets->first_ns);

	int64_t shift = llabs(buckets->first_ns - from) + llabs(buckets->last_ns + 1 - to);
	if ((double)shift <= NOTED_SHIFT * (double)(to - from))
		return;
	struct buffer text = {0};
	add_offset(&text, width);
	buffer_add_string(&text, ", so the range was taken as ");
	add_offset(&text, buckets->first_ns);
	buffer_add_string(&text, " to ");
	add_offset(&text, buckets->last_ns + 1);
	profile_note(profile, "The input keeps time in steps of %s.", buffer_string(&text));
	buffer_release(&text);
}

static bool cut(struct profile *profile, const struct time_range *range, struct error *err)
{
	if (!profile->buckets.has_clock)
		return refuse_timeless(profile, err);
	uint64_t start_unix_ns = profile_start_unix_ns(profile);
	struct coverage covered = {start_unix_ns <= INT64_MAX ? (int64_t)start_unix_ns : 0,
				   profile->buckets.last_ns};
	if (!covered.start_unix_ns &&
	    (range->from.kind == TIME_OF_DAY || range->to.kind == TIME_OF_DAY))
		return refuse(range, &covered,
			      "the time of day was not recorded, so give an offset such as 1m30s",
			      err);
	struct bounds bounds = {.from = resolve(&covered, &range->from, 0, -NEVER)};
	bool starts_within = bounds.from > 0 && bounds.from <= covered.last_ns;
	bounds.to = resolve(&covered, &range->to, starts_within ? bounds.from : 0, NEVER);
	if (bounds.from > covered.last_ns || (bounds.to <= 0 && bounds.from < bounds.to))
		return refuse(range, &covered, "that is outside the recording", err);
	if (bounds.from >= bounds.to)
		return refuse(range, &covered, "the range ends before it starts", err);
	/* A time in another zone would otherwise pass unnoticed. */
	if (bounds.from <= 0 && bounds.to > covered.last_ns &&
	    (range->from.kind == TIME_OF_DAY || range->to.kind == TIME_OF_DAY)) {
		refuse(range, &covered, "that leaves nothing out", err);
		profile_note(profile, "%s.", err->message);
	}
	keep_samples(profile, bounds);
	if (weight_is_zero(profile->total))
		return refuse(range, &covered, "no sample falls in that range", err);
	narrow_coverage(profile, bounds);
	return true;
}

struct profile *time_range_apply(struct profile *profile, const struct time_range *range,
				 struct error *err)
{
	if (!cut(profile, range, err)) {
		profile_free(profile);
		return NULL;
	}
	uint8_t *fates = mem_zalloc(profile->nodes.count, sizeof *fates);
	profile = reshape_nodes(profile, fates);
	free(fates);
	profile_settle(profile);
	return profile;
}
