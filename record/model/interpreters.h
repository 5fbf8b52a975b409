/* An interpreter that was started without its flag has a name for every frame, and still shows
 * nothing of the program that it runs. */
#pragma once

#include "record/model/remedies.h"

/* Adds a note if that is so for a good part of a finished recording. */
void interpreters_note(const struct recording *recording, struct note_list *notes);
