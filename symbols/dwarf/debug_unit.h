/* The sections of a file with DWARF, its units, and the entries in them.
 *
 * docs/architecture.md says why libdw is not used for this. */
#pragma once

#include "core/base/arena.h"
#include "core/base/intmap.h"
#include "symbols/dwarf/debug_cursor.h"
#include "symbols/elf/elf_image.h"
#include "symbols/elf/range_index.h"

enum debug_section {
	DEBUG_INFO,
	DEBUG_ABBREV,
	DEBUG_STR,
	DEBUG_STR_OFFSETS,
	DEBUG_LINE,
	DEBUG_LINE_STR,
	DEBUG_ADDR,
	DEBUG_RANGES,
	DEBUG_RNGLISTS,
	DEBUG_SECTION_COUNT,
};

/* Set the first four fields; the rest starts as zeros. */
struct debug_file {
	struct elf_image *image;
	bool is_split;
	struct arena *arena;
	bool *damaged;

	struct debug_file *shared; /* what dwz has moved out; or NULL */
	ARRAY(struct debug_unit *) units;
	struct range_index unit_offsets; /* values index `units` */

	/* Private. */
	struct span sections[DEBUG_SECTION_COUNT];
	struct intmap shapes_by_offset;
	ARRAY(struct debug_shapes *) shapes;
};

/* The attributes that we use. */
enum debug_attribute {
	AT_NAME,
	AT_LINKAGE_NAME,
	AT_ORIGIN, /* the abstract origin or the specification */
	AT_LOW_PC,
	AT_HIGH_PC,
	AT_RANGES,
	AT_CALL_FILE,
	AT_CALL_LINE,
	AT_DECL_FILE,
	AT_DECL_LINE,
	AT_DECL_COLUMN,
	/* Of a unit. */
	AT_LANGUAGE,
	AT_LINE_TABLE,
	AT_FOLDER,
	AT_SPLIT_NAME,
	AT_SPLIT_ID,
	AT_ADDR_BASE,
	AT_STR_OFFSETS_BASE,
	AT_RNGLISTS_BASE,
	AT_SPLIT_RANGES_BASE,
	AT_OTHER,
};

struct debug_value {
	unsigned form; /* 0 if the attribute is absent */
	union {
		uint64_t number;
		const char *string; /* for DW_FORM_string */
	};
};

struct debug_entry {
	struct debug_value values[AT_OTHER + 1];
};

/* What DWARF calls an abbreviation: the tag and the list of attributes that entries share. */
struct debug_shape {
	uint64_t code;
	struct cursor attributes;
	uint32_t fixed_size; /* of an entry's values, if `has_fixed_size` */
	uint16_t tag;
	bool has_fixed_size, has_children, has_code;
};

/* How the values of a unit or a line table are stored. */
struct debug_format {
	uint8_t version, address_size, offset_size;
};

struct debug_unit {
	struct debug_file *file;
	struct debug_format format;
	struct span bytes; /* of the section, up to the end of the unit */
	uint64_t offset, root_offset;
	uint16_t root_tag; /* 0 for a unit that holds only a type */
	struct debug_entry root;
	uint64_t split_id, base_address;
	/* Where the unit's part of each section starts: not 0 only in a .dwp. */
	uint64_t part[DEBUG_SECTION_COUNT];
	struct debug_unit *skeleton; /* the unit itself, unless it is split */

	/* Built on first use, each by the file of that name. */
	struct debug_unit *split;
	struct debug_functions *functions;
	struct debug_lines *lines;
	bool is_recent; /* for debug_info.c */

	/* Private. */
	uint64_t shapes_offset;
	struct debug_shapes *shapes;
};

/* Unpacked on first use; empty if the file lacks it. */
struct span debug_file_section(struct debug_file *file, enum debug_section section);
/* Reads the header and the root of a unit, and adds it to the file. `part` may be NULL. Gives NULL
 * for a damaged one. Sets `*offset` to that of the next unit, or past the section. */
struct debug_unit *debug_file_add_unit(struct debug_file *file, uint64_t *offset,
				       const uint64_t *part);
void debug_file_add_all_units(struct debug_file *file);
/* Frees neither the image nor what other files have built for the units. */
void debug_file_release(struct debug_file *file);

/* Starts an entry, and must be followed by one of the next two. NULL at the end of a list of
 * children, and when the cursor fails. */
const struct debug_shape *debug_entry_begin(struct debug_unit *unit, struct cursor *cursor);
void debug_entry_skip(const struct debug_unit *unit, const struct debug_shape *shape,
		      struct cursor *cursor);
void debug_entry_read(const struct debug_unit *unit, const struct debug_shape *shape,
		      struct cursor *cursor, struct debug_entry *entry);

static inline uint64_t debug_unit_offset_of(const struct debug_unit *unit,
					    const struct cursor *cursor)
{
	return (const char *)cursor->at - unit->bytes.ptr;
}
