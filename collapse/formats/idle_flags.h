/* Programs that detect the format take every format's flags, so one may not apply to the input. */
#pragma once

#include "collapse/formats/format.h"

/* Warns of each flag that is set in `options` and that `format` does not obey. */
void idle_flags_warn(const struct collapse_options *options, const struct format *format,
		     const char *input_name);
/* Warns if the profile has none of the functions of --skip-after. */
void idle_flags_warn_of_skips(const struct string_list *skip_after, const struct profile *profile);
/* Warns of the flags that `format` obeys, but that found nothing to act on in the input. */
void idle_flags_warn_after(const struct collapse_options *options, const struct format *format,
			   const struct profile *profile);
