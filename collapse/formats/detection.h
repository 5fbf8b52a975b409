/* Decides which format an input is, or says what it is instead. */
#pragma once

#include "collapse/formats/format.h"

/* `asked` may be NULL. A format that is asked for is used unless the input is plainly something
 * else; if it only looks like something else, `doubt` gets a sentence that says so. Consumes
 * nothing. NULL, with the reason, if the input is not to be read. */
const struct format *detection_choose(struct input *input, const struct format *asked,
				      struct buffer *doubt, struct error *err);
