#include "record/model/remedies.h"

#include "record/model/options.h"

#include <unistd.h>

/* Beyond this, more faults of a kind tell the user nothing new. */
#define MAX_MERGED_BYTES 600
#define AND_MORE " There are more of the kind."

static const char *const advice_of[REMEDY_COUNT] = {
	"",
#define REMEDY(name, advice) advice,
#include "record/model/remedies.def"
#undef REMEDY
};

void remedy_append(struct buffer *note, enum remedy remedy, pid_t pid)
{
	struct span advice = span_of(advice_of[remedy]);
	size_t at = span_find(advice, " PID ");
	if (pid && at != SPAN_NONE)
		buffer_printf(note, " %.*s %d %.*s", SPAN_ARG(span_take(advice, at)), pid,
			      SPAN_ARG(span_drop(advice, at + strlen(" PID "))));
	else if (advice.len)
		buffer_printf(note, " %.*s", SPAN_ARG(advice));
}

void remedy_note(struct recording *recording, enum remedy remedy, const char *format, ...)
{
	struct buffer note = {0};
	va_list arguments;
	va_start(arguments, format);
	buffer_vprintf(&note, format, arguments);
	va_end(arguments);
	remedy_append(&note, remedy, 0);
	recording_note(recording, "%s", buffer_string(&note));
	buffer_release(&note);
}

enum remedy remedy_if_unprivileged(const struct recording *recording, enum remedy remedy)
{
	return recording->live && geteuid() != 0 && !recording->options->sudo_flags ? remedy
										    : REMEDY_NONE;
}

/* By its text, since a note may have come from a file or from another process. */
static enum remedy cut_advice(struct span *note)
{
	for (enum remedy remedy = REMEDY_NONE + 1; remedy < REMEDY_COUNT; remedy++) {
		struct span rest = *note;
		if (span_eat_end(&rest, advice_of[remedy]) && span_eat_end(&rest, " ")) {
			*note = rest;
			return remedy;
		}
	}
	return REMEDY_NONE;
}

void note_list_add(struct note_list *list, const char *note)
{
	struct span fault = span_of(note);
	enum remedy remedy = cut_advice(&fault);
	for (size_t i = 0; i < list->notes.count; i++) {
		char *known = list->notes.items[i];
		struct span faults = span_of(known);
		if (strcmp(known, note) == 0)
			return;
		if (!remedy || cut_advice(&faults) != remedy)
			continue;
		if (span_ends(faults, AND_MORE) ||
		    memmem(faults.ptr, faults.len, fault.ptr, fault.len))
			return;
		list->notes.items[i] = faults.len > MAX_MERGED_BYTES
					       ? mem_format("%.*s" AND_MORE " %s", SPAN_ARG(faults),
							    advice_of[remedy])
					       : mem_format("%.*s %s", SPAN_ARG(faults), note);
		free(known);
		return;
	}
	ARRAY_PUSH(&list->notes, mem_strdup(note));
}

void note_list_release(struct note_list *list)
{
	for (size_t i = 0; i < list->notes.count; i++)
		free(list->notes.items[i]);
	free(list->notes.items);
}
