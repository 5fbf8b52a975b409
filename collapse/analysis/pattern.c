#include "collapse/analysis/pattern.h"

#include "core/base/memory.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

/* How often a search may turn back: far more than a sensible expression needs for a text of that
 * length, and little enough that thousands of names pass in a moment. */
#define STEPS_PER_TEXT 20000u
#define STEPS_PER_BYTE 200u
/* Searches that need more draw on this, so that a few may be slow, but not all. */
#define SPARE_STEPS 100000000u

struct pattern {
	const char *source;
	pcre2_code *code;
	pcre2_match_data *match;
	pcre2_match_context *limits;
	uint64_t spare_steps;
};

struct pattern *pattern_new(const char *source, struct error *err)
{
	int status;
	PCRE2_SIZE offset;
	pcre2_code *code =
		pcre2_compile((PCRE2_SPTR)source, PCRE2_ZERO_TERMINATED,
			      PCRE2_UTF | PCRE2_NEVER_BACKSLASH_C, &status, &offset, NULL);
	if (!code) {
		PCRE2_UCHAR reason[256];
		pcre2_get_error_message(status, reason, sizeof reason);
		error_format(err, 0,
			     "'%s' is not a regular expression: %s; put \\Q before plain text",
			     source, (const char *)reason);
		return NULL;
	}
	/* Where this fails, matching is only slower. */
	pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
	struct pattern *pattern = mem_alloc(1, sizeof *pattern);
	*pattern = (struct pattern){source, code, pcre2_match_data_create(1, NULL),
				    pcre2_match_context_create(NULL), SPARE_STEPS};
	if (!pattern->match || !pattern->limits)
		mem_exhausted();
	return pattern;
}

void pattern_free(struct pattern *pattern)
{
	if (!pattern)
		return;
	pcre2_match_data_free(pattern->match);
	pcre2_match_context_free(pattern->limits);
	pcre2_code_free(pattern->code);
	free(pattern);
}

static int search(struct pattern *pattern, struct span text, uint32_t flags)
{
	return pcre2_match(pattern->code, (PCRE2_SPTR)text.ptr, text.len, 0,
			   PCRE2_NO_UTF_CHECK | flags, pattern->match, pattern->limits);
}

bool pattern_search(struct pattern *pattern, struct span text, bool *found, struct error *err)
{
	int status;
	for (uint64_t steps = STEPS_PER_TEXT + STEPS_PER_BYTE * (uint64_t)text.len;;) {
		pcre2_set_match_limit(pattern->limits, steps < UINT32_MAX ? steps : UINT32_MAX);
		status = search(pattern, text, 0);
		if (status == PCRE2_ERROR_JIT_STACKLIMIT)
			status = search(pattern, text, PCRE2_NO_JIT);
		steps *= 4;
		if (status != PCRE2_ERROR_MATCHLIMIT || steps > pattern->spare_steps)
			break;
		pattern->spare_steps -= steps;
	}
	*found = status >= 0;
	if (*found || status == PCRE2_ERROR_NOMATCH)
		return true;
	PCRE2_UCHAR reason[256];
	pcre2_get_error_message(status, reason, sizeof reason);
	return error_set(err, "cannot search for '%s': %s; simplify the expression",
			 pattern->source, (const char *)reason);
}
