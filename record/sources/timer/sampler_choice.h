/* Picks the best means of sampling time or events that this user, machine and target allow. */
#pragma once

#include "record/sources/source.h"

/* NULL if the one that --sampler names cannot be had. */
const struct source_kind *sampler_choose(const struct record_options *options, struct error *err);
