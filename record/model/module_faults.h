/* What a recording lacks because of one module or another: callers, names and inlined frames. */
#pragma once

#include "record/model/remedies.h"

bool module_faults_is_unnamed(const struct recording *recording, uint32_t frame);
/* Adds one note for each kind of fault that is of some size, with all the modules that have it.
 * With `only_unsaved`, just those that cannot be worked out again from saved stacks. */
void module_faults_note(const struct recording *recording, bool only_unsaved,
			struct note_list *notes);
