/* The table of remedies, and notes that end in one. */
#pragma once

#include "record/model/recording.h"

#include <sys/types.h>

enum remedy {
	REMEDY_NONE, /* the user can do nothing, so the note must fit on a line */
#define REMEDY(name, advice) REMEDY_##name,
#include "record/model/remedies.def"
#undef REMEDY
	REMEDY_COUNT,
};

/* Appends a space and the advice, if there is any. */
void remedy_append(struct buffer *note, enum remedy remedy, pid_t pid);
/* As recording_note(). The format says what is wrong, in whole sentences. */
void remedy_note(struct recording *recording, enum remedy remedy, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
/* That remedy if --root would give the recorder more than it has, and else none. */
enum remedy remedy_if_unprivileged(const struct recording *recording, enum remedy remedy);

/* Notes on their way out. All zeros is empty. */
struct note_list {
	ARRAY(char *) notes;
};

/* Copies the note. One that ends in the same advice as an earlier one is merged into that. */
void note_list_add(struct note_list *list, const char *note);
void note_list_release(struct note_list *list);
