/* The changes of shape that --base and --reverse ask for. Each gives a new profile. */
#pragma once

#include "core/options/options.h"
#include "core/profile/profile.h"

/* Only the stacks that hold one of the functions, from its innermost call on. */
struct profile *viewpoint_from_base(const struct profile *profile, const struct string_list *base);
/* Each stack from its leaf to its root. Names keep their ids. */
struct profile *viewpoint_from_leaves(const struct profile *profile);
