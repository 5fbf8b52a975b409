/* For what needs a perf.data file's addresses, and not only its profile. */
#pragma once

#include "collapse/text/options.h"
#include "core/io/input.h"
#include "record/record.h"

/* Fills `naming`, which borrows the lists in `options` and must outlive the recording. NULL on
 * failure. */
struct recording *perf_data_load(struct input *input, const struct collapse_options *options,
				 struct record_options *naming, struct error *err);
