/* Streams an input through expat. Nothing is fetched, entity declarations are refused, and nesting
 * is limited to MAX_XML_DEPTH. Text before the first tag is skipped, and bytes that XML forbids
 * become U+FFFD, since other flame graph tools write them. */
#pragma once

#include "collapse/text/reader.h"

struct xml;

/* A handler that returns false has called xml_fail(). Names keep their prefix: "fg:x". */
struct xml_handlers {
	/* `attributes` holds names and values in turn, and ends with NULL. */
	bool (*on_start)(struct xml *xml, const char *name, const char **attributes, void *context);
	/* `text` is what lies between the element's last child, or its start, and its end. */
	bool (*on_end)(struct xml *xml, const char *name, struct span text, void *context);
};

bool xml_read(struct reader *reader, const struct xml_handlers *handlers, void *context,
	      struct error *err);

/* Sets "FILE:LINE: cause", and returns false. */
bool xml_fail(struct xml *xml, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* NULL if the element lacks it. */
const char *xml_attribute(const char **attributes, const char *name);
/* For detect(): whether `head` is XML whose root element has this name. */
bool xml_has_root(struct span head, const char *name);
