/* A comparison as text, JSON or Markdown, and the gate that judges it. */
#pragma once

#include "collapse/compare/findings.h"
#include "collapse/compare/gate.h"
#include "flamegraph/report/report.h"

/* The functions that changed, of all and of the user's. `gate` may be NULL. */
void report_changes(struct report *report, enum report_order order, const struct gate *gate);
/* The same as a whole page, without report_start() and report_finish(). */
void report_changes_in_markdown(struct report *report, const struct gate *gate);
