/* What the reports share: how weights, functions and the profile itself are written, as text and
 * as JSON. */
#pragma once

#include "collapse/analysis/ranking.h"
#include "flamegraph/report/report_page.h"

#define REPORT_JSON_VERSION 1
#define REPORT_SHARE_COLUMNS 6

/* A report being written. With `json`, the page's text is the members of an object. */
struct report {
	const struct profile *profile;
	struct page page;
	bool json;
	size_t limit; /* rows in a list */
};

/* What was measured, and how much. report_finish() ends what this starts. */
void report_start(struct report *report);
void report_finish(struct report *report);

/* In percent; 0 of nothing. */
double report_share(struct weight part, struct weight whole);
void report_put_share(struct page *page, enum ink ink, struct weight part, struct weight whole);
/* The amount in the profile's unit, unless the page is narrow. Each pair lines up. */
void report_put_amount(struct report *report, struct weight weight);
void report_put_amount_heading(struct report *report, const char *heading);
void report_add_amount(struct buffer *out, const struct profile *profile, struct weight weight);
/* The rest of a line: the name, and where there is room its source or module. */
void report_put_function(struct report *report, struct span name, struct frame_info info);

/* Each appends a comma, unless it is the first in its object or list, and then `"key":VALUE`. */
void report_json_key(struct report *report, const char *key);
void report_json_string(struct report *report, const char *key, const char *string_or_null);
void report_json_weight(struct report *report, const char *key, struct weight weight);
void report_json_share(struct report *report, const char *key, struct weight part,
		       struct weight whole);
/* Null for 0. */
void report_json_count(struct report *report, const char *key, uint64_t count);
/* The members name, origin, module, file and line. */
void report_json_function(struct report *report, struct span name, struct frame_info info);
/* Those, and its self and total weights and shares. */
void report_json_row(struct report *report, const struct ranking_row *row);
/* Starts an object or list with `bracket`; `key` is NULL within a list. */
void report_json_open(struct report *report, const char *key, char bracket);
void report_json_close(struct report *report, char bracket);
