/* The three views of an analysis. Each appends to `out`. */
#pragma once

#include "causal/analysis.h"
#include "core/base/buffer.h"

/* For a terminal, without the notes. */
void causal_report_table(struct buffer *out, const struct analysis *analysis);
void causal_report_json(struct buffer *out, const struct analysis *analysis);
/* One plot for each curve, with its confidence band. */
void causal_report_svg(struct buffer *out, const struct analysis *analysis);

/* Wording that the table and the picture share. Names are not escaped. */

/* "31% ± 3" */
void wording_add_gain(struct buffer *out, const struct estimate *estimate);
/* "Throughput at \"round\": one visit every 3.2 ms" */
void wording_add_point(struct buffer *out, const struct point_result *point);
/* "Best bet: making f 50% faster gains 31% ± 3.", or that nothing stands out. */
void wording_add_verdict(struct buffer *out, const struct point_result *point);
/* "From 178 experiments in 2 runs" */
void wording_add_basis(struct buffer *out, const struct analysis *analysis);
