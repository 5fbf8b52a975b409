/* The layouts of a Rust program's types, read from its debug info as they are asked for. Types live
 * as long as their table. One thread at a time. */
#pragma once

#include "record/sources/async/rust_index.h"

enum rust_kind {
	RUST_OPAQUE, /* numbers, unions and arrays */
	RUST_POINTER,
	RUST_STRUCT,
	RUST_ENUM, /* its fields are its variants; coroutines are enums too */
};

struct rust_field {
	const char *name;
	uint64_t offset;
	struct rust_type *type;
	/* Of a variant. One without a tag is meant by every value that no other has. */
	bool has_tag;
	uint64_t tag;
	const char *file; /* in a coroutine, of the await; NULL if unknown */
	uint32_t line;
};

struct rust_type {
	enum rust_kind kind;
	const char *name; /* as in "Vec<u8, alloc::alloc::Global>" */
	uint64_t size, alignment;

	/* What follows needs rust_type_complete(). */
	struct rust_field *fields;
	size_t field_count;
	struct rust_type *target;      /* of a pointer; may be NULL */
	uint64_t tag_offset, tag_size; /* the size is 0 if there is but one variant */
	const char *label;	       /* for a frame */
	bool is_future, is_coroutine;

	/* Private. */
	struct rust_types *table;
	Dwarf_Die entry;
	bool is_complete;
	uint8_t holds_futures;
};

/* Borrows the index. */
struct rust_types *rust_types_new(struct rust_index *index);
void rust_types_free(struct rust_types *types);

struct rust_type *rust_type_of(struct rust_types *types, Dwarf_Die *entry);
/* Returns its argument. */
struct rust_type *rust_type_complete(struct rust_type *type);

/* A part of a value: its type, which is NULL if there is none, and where it starts. */
struct rust_part {
	struct rust_type *type;
	uint64_t offset;
};

/* Each looks through structs within structs, but not through enums or pointers. */
struct rust_part rust_part_named(struct rust_part whole, const char *field);
struct rust_part rust_part_of_type(struct rust_part whole, const char *type_prefix);

/* Whether this is a Box or a `&mut`, thin or fat: the pointers through which one can poll. */
bool rust_type_owns(const struct rust_type *type);
/* Whether it is such a pointer to a `dyn Future`. */
bool rust_type_is_dyn_future(const struct rust_type *type);
/* The items' type, if it is such a pointer to a slice; or NULL. */
struct rust_type *rust_type_slice_item(struct rust_type *type);
/* Whether a future may lie in it or behind such a pointer, not counting itself. */
bool rust_type_holds_futures(struct rust_type *type);
