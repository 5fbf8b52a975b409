/* Interned byte strings with dense ids, counted from 0 in order of first sight. */
#pragma once

#include "core/base/arena.h"
#include "core/base/memory.h"
#include "core/base/span.h"

typedef uint32_t name_id;
#define NAME_NONE UINT32_MAX

/* Private, but for the functions below. */
struct names {
	ARRAY(struct span) texts;
	struct arena arena;
	struct name_slot *slots;
	size_t slot_count;
};

struct names *names_new(void);
void names_free(struct names *names);

/* Copies `text` on first sight; equal bytes give equal ids. One thread at a time. */
name_id names_intern(struct names *names, struct span text);
/* NAME_NONE if the text was never interned. */
name_id names_find(const struct names *names, struct span text);

/* Borrowed: valid until names_free(), however many names are added. A NUL follows it. */
static inline struct span names_text(const struct names *names, name_id id)
{
	return names->texts.items[id];
}

static inline size_t names_count(const struct names *names)
{
	return names->texts.count;
}
