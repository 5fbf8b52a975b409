/* Perl-compatible regular expressions, searched for anywhere in a text. One thread at a time. */
#pragma once

#include "core/base/error.h"
#include "core/base/span.h"

struct pattern;

/* Borrows `source`. NULL if it is not valid. */
struct pattern *pattern_new(const char *source, struct error *err);
void pattern_free(struct pattern *pattern);

/* `text` is valid UTF-8. False if the search was too costly to finish. */
bool pattern_search(struct pattern *pattern, struct span text, bool *found, struct error *err);
