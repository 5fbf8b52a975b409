/* What an SVG needs to be interactive. The sources are in viewer/. */
#pragma once

#include "collapse/export/embedded.h"
#include "flamegraph/picture/picture.h"

/* Both are ASCII, and do not hold the end of a CDATA section. */
struct span viewer_script(void);
struct span viewer_style(void);

/* Appends the JSON that viewer/settings.js describes. */
void viewer_add_settings(struct buffer *out, const struct picture *picture,
			 const struct embedded_names *names, const char *label_fonts);
