/* What our perf.data files say beyond what perf has a place for: the unit, the notes and so on.
 * They are the strings that follow struct perf_data_mark. */
#pragma once

#include "record/model/recording.h"

/* Appends the mark and its strings, padded to 8 bytes. */
void perf_data_mark_write(struct buffer *out, const struct recording *recording);
void perf_data_mark_apply(struct span strings, struct recording *recording);
