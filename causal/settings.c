#include "causal/settings.h"

#include "causal/survey.h"
#include "demangle/function_name.h"

#include <limits.h>

#define LEAST_FREQUENCY 10u
#define MOST_FREQUENCY 50000u
#define DEFAULT_FREQUENCY 3989u /* a prime, so as not to keep step with the program */
#define DEFAULT_CANDIDATES 8u
#define DEFAULT_WHOLE_RUNS 20u
/* At 100% a thread that spins on a paused one would never end, and neither would a whole run. */
#define MOST_WHOLE_RUN_PERCENT 90u

/* Whether the text ends within the sign of `operator<<`, `operator->` or their kin. */
static bool is_operator_sign(struct span text)
{
	size_t len = text.len;
	while (text.len && strchr("<=>-", text.ptr[text.len - 1]))
		text.len--;
	return text.len < len && span_ends(text, "operator");
}

/* A comma between brackets belongs to a name. */
static struct span cut_name(struct span *rest)
{
	size_t len = 0;
	for (int depth = 0; len < rest->len && (rest->ptr[len] != ',' || depth > 0); len++) {
		char c = rest->ptr[len];
		if (!is_operator_sign(span_take(*rest, len + 1)))
			depth += (c == '<' || c == '(') - (c == '>' || c == ')');
	}
	struct span name = span_take(*rest, len);
	*rest = span_drop(*rest, len + 1);
	return span_trim(name);
}

static bool parse_only(void *field, const char *text, struct error *err)
{
	struct names **only = field;
	struct buffer bare = {0}, label = {0};
	if (!*only)
		*only = names_new();
	for (struct span rest = span_of(text); rest.len; bare.len = label.len = 0) {
		function_name_add_without_arguments(&bare, cut_name(&rest));
		survey_add_function_label(&label, buffer_span(&bare));
		if (label.len)
			names_intern(*only, buffer_span(&label));
	}
	buffer_release(&bare);
	buffer_release(&label);
	return names_count(*only) || error_set(err, "name a function, or a line as FILE:LINE");
}

static bool parse_speedups(void *field, const char *text, struct error *err)
{
	bool wanted[101] = {0};
	for (struct span rest = span_of(text); rest.len;) {
		struct span word = span_trim(span_cut(&rest, ','));
		uint64_t percent;
		span_eat_end(&word, "%");
		if (!span_to_u64(word, &percent) || percent > 100)
			return error_set(err, "'%.*s' is not a whole percentage up to 100",
					 SPAN_ARG(word));
		wanted[percent] = true;
	}
	struct speedups *speedups = field;
	speedups->count = 0;
	for (uint8_t percent = 100; percent > 0; percent--)
		if (wanted[percent])
			speedups->percents[speedups->count++] = percent;
	return speedups->count || error_set(err, "give a speed-up above 0, as in 25,50,100");
}

/* Zero stands for the default, so it cannot be asked for. */
static bool parse_count(void *field, const char *text, struct error *err)
{
	uint64_t count;
	if (!span_to_u64(span_of(text), &count) || !count || count > INT_MAX)
		return error_set(err, "'%s' is not a whole number from 1 to %d", text, INT_MAX);
	*(unsigned *)field = (unsigned)count;
	return true;
}

#define FIELD(name) offsetof(struct causal_settings, name)

const struct option_spec causal_option_table[] = {
	{"only", 0, OPTION_CUSTOM, FIELD(only), "F,G",
	 "test just these functions, or lines given as FILE:LINE; they may be in libraries",
	 .parse = parse_only},
	{"lines", 0, OPTION_FLAG, FIELD(symbols.lines), NULL, "test source lines, not functions"},
	{"candidates", 0, OPTION_CUSTOM, FIELD(candidates), "N",
	 "test the N hottest (default 8, or all that --only names)", .parse = parse_count},
	{"speedups", 0, OPTION_CUSTOM, FIELD(speedups), "P,Q",
	 "try these percentages (default 10 to 100, in tens)", .parse = parse_speedups},
	{"end-to-end", 0, OPTION_FLAG, FIELD(end_to_end), NULL,
	 "measure whole runs, for a program without progress points"},
	{"runs", 0, OPTION_CUSTOM, FIELD(runs), "N",
	 "run the program N times (default 1, or 20 with --end-to-end)", .parse = parse_count},
	{"duration", 'd', OPTION_DURATION, FIELD(duration_ns), "TIME",
	 "end each run with SIGTERM after this long, as in 20s"},
	{"freq|frequency", 'F', OPTION_CUSTOM, FIELD(frequency), "HZ",
	 "samples per second of each running thread (default 3989)", .parse = parse_count},
	{"debug-dir", 0, OPTION_LIST, FIELD(symbols.debug_dirs), "DIR",
	 "look for debug files and unstripped binaries in DIR too; may be repeated"},
	{0},
};

static bool names_a_line(struct span word)
{
	size_t colon = span_find_last_char(word, ':');
	return colon != SPAN_NONE && span_is_digits(span_drop(word, colon + 1));
}

bool causal_settings_complete(struct causal_settings *settings, struct error *err)
{
	size_t named = settings->only ? names_count(settings->only) : 0;
	for (name_id word = 0; word < named; word++)
		settings->symbols.lines |= names_a_line(names_text(settings->only, word));
	if (!settings->candidates)
		settings->candidates = DEFAULT_CANDIDATES + (unsigned)named;
	if (!settings->runs)
		settings->runs = settings->end_to_end ? DEFAULT_WHOLE_RUNS : 1;
	if (!settings->frequency)
		settings->frequency = DEFAULT_FREQUENCY;

	if (settings->frequency < LEAST_FREQUENCY || settings->frequency > MOST_FREQUENCY)
		return error_set(err, "--frequency must be between %u and %u", LEAST_FREQUENCY,
				 MOST_FREQUENCY);
	if (!settings->end_to_end)
		return true;
	if (settings->duration_ns)
		return error_set(
			err, "--end-to-end measures whole runs, which --duration would cut short");
	if (settings->runs < 2)
		return error_set(
			err, "--end-to-end needs at least 2 runs, since the first is a baseline");
	return !settings->speedups.count ||
	       settings->speedups.percents[0] <= MOST_WHOLE_RUN_PERCENT ||
	       error_set(err, "with --end-to-end, a speed-up is at most %u%%",
			 MOST_WHOLE_RUN_PERCENT);
}

void causal_settings_release(struct causal_settings *settings)
{
	names_free(settings->only);
	free(settings->symbols.debug_dirs.items);
}
