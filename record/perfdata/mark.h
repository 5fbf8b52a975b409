/* What our perf.data files say beyond what perf has a place for: the unit, the notes and so on.
 * They are the strings that follow struct perf_data_mark. */
#pragma once

#include "record/model/recording.h"
#include "record/perfdata/format.h"

/* Appends the mark and its strings, padded to 8 bytes and to at least `room`. The offset of the
 * saved names counts from the end of the data. */
void perf_data_mark_write(struct buffer *out, const struct recording *recording,
			  struct perf_data_section names, size_t room);
void perf_data_mark_apply(struct span strings, struct recording *recording);
/* 0 if there is no such number. */
uint64_t perf_data_mark_number(struct span strings, const char *key);
