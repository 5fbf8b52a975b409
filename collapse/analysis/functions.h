/* The functions of a profile, as a person counts them: a function's closures, generic instances
 * and compiler-made copies are all that function. */
#pragma once

#include "core/base/error.h"
#include "core/profile/profile.h"

struct functions {
	struct names *names; /* a function's id is that of its name */
	name_id *of_frame;   /* by the profile's name_id */
};

void functions_init(struct functions *functions, const struct profile *profile);
void functions_release(struct functions *functions);

/* Appends "app::parse" for "app::parse::<u8>::{{closure}}". */
void functions_add_name(struct buffer *out, struct span frame);
/* The same, but it appends "app::parse::<u8>". */
void functions_add_instance(struct buffer *out, struct span frame);
/* Whether a name has generic arguments. */
bool functions_names_instance(struct span typed);

/* The function that a user means by a full name, by its last parts ("parse") or by a piece of it.
 * Where several fit equally well, the user's own is taken if there is just one. Otherwise
 * NAME_NONE, and the message lists the candidates. A name with generic arguments means that
 * instance alone, which then becomes a function of its own. Call origin_infer() first. */
name_id functions_find(struct functions *functions, const struct profile *profile,
		       const char *typed, struct error *err);
