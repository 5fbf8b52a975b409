/* The forms in which DWARF stores values, and what they refer to. Damage is noted in the unit's
 * file, and gives NULL, 0 or nothing. */
#pragma once

#include "symbols/dwarf/debug_unit.h"

/* In bytes; -1 if it varies or the form is not known. */
int debug_form_size(uint64_t form, struct debug_format format);
/* An unknown form fails the cursor. A block is skipped. */
struct debug_value debug_value_read(struct cursor *cursor, uint64_t form,
				    struct debug_format format);

const char *debug_value_string(const struct debug_unit *unit, struct debug_value value);
uint64_t debug_value_address(const struct debug_unit *unit, struct debug_value value);
/* The unit of the entry that a value refers to, and the entry's offset in its section. */
struct debug_unit *debug_value_entry(struct debug_unit *unit, struct debug_value value,
				     uint64_t *offset);

/* Linkers leave the debug info of the code that they discard, with 0, -1 or -2 for an address. */
static inline bool debug_address_is_dead(uint64_t address, struct debug_format format)
{
	return address == 0 || address >= (format.address_size == 4 ? UINT32_MAX : UINT64_MAX) - 1;
}

/* Adds the live ranges of an entry's code, each with `value`. */
void debug_entry_add_ranges(const struct debug_unit *unit, const struct debug_entry *entry,
			    struct range_index *index, size_t value);
