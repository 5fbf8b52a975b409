/* Programs that detect the format take every format's flags, so one may not apply to the input. */
#pragma once

#include "collapse/format.h"

/* Warns of each flag that is set in `options` and that `format` does not obey. */
void idle_flags_warn(const struct collapse_options *options, const struct format *format,
		     const char *input_name);
