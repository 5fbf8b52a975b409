/* An ELF file in memory, with every offset and size checked. Only elf_image_content() changes it,
 * and only in the section that it is given. */
#pragma once

#include "core/base/memory.h"
#include "symbols/elf/build_id.h"

#include <elf.h>
#include <stdatomic.h>

struct elf_section {
	const char *name;
	uint32_t type, link;
	uint64_t flags, vaddr, size;
	struct span stored; /* as in the file: perhaps compressed, and empty if it is not there */

	/* Private. */
	struct span unpacked;
	bool unpack_tried;
};

/* A loadable segment. */
struct elf_segment {
	uint64_t file_offset, vaddr, size;
	struct span stored; /* empty in a debug file */
	bool executable;
};

struct elf_image {
	char *path;
	struct span bytes;
	unsigned machine;
	bool is_64_bit;
	bool is_program; /* not a library */
	uint64_t entry_vaddr;
	struct build_id build_id;
	ARRAY(struct elf_section) sections; /* by their index in the file */
	ARRAY(struct elf_segment) segments;
	struct span dynamic;

	/* Private. */
	atomic_bool damaged;
	struct span notes; /* where the build id is */
	struct file_map *map;
	char *block;
};

/* Both give NULL unless it is an ELF file in our byte order. The first leaves `fd` open, and sets
 * errno to ENOEXEC for any other content. The second takes over `block` and frees it in any case.
 */
struct elf_image *elf_image_map(const char *path, int fd, size_t size);
struct elf_image *elf_image_adopt(const char *path, char *block, size_t size);
void elf_image_free(struct elf_image *image);
/* Lowers the resident size. Every pointer into the image stays valid. */
void elf_image_drop_pages(const struct elf_image *image);

/* Whether some part has been found to be cut off or not to unpack. */
bool elf_image_is_damaged(const struct elf_image *image);
/* Whether someone has written over the file since it was mapped, as `cp` does. */
bool elf_image_was_overwritten(const struct elf_image *image);
/* False for a debug file, whose code has been left out. */
bool elf_image_has_code(const struct elf_image *image);

/* Only sections with content are found; ".debug_x" also finds ".zdebug_x". `image` may be NULL. */
struct elf_section *elf_image_section(const struct elf_image *image, const char *name);
struct elf_section *elf_image_section_of_type(const struct elf_image *image, uint32_t type);
/* Unpacked on first use, and kept. Empty if `section` is NULL or damaged. */
struct span elf_image_content(struct elf_image *image, struct elf_section *section);

/* The bytes from this address to the end of its segment; empty if the file lacks them. */
struct span elf_image_at(const struct elf_image *image, uint64_t vaddr);
/* The executable segment that holds the address, or NULL. */
const struct elf_segment *elf_image_code_segment(const struct elf_image *image, uint64_t vaddr);

/* The string at an offset in a table of strings; NULL unless it ends inside the table. */
static inline const char *elf_string(struct span table, uint64_t offset)
{
	if (offset >= table.len)
		return NULL;
	struct span rest = span_drop(table, offset);
	return !table.ptr[table.len - 1] || span_find_char(rest, 0) != SPAN_NONE ? rest.ptr : NULL;
}
