#include "symbols/elf/unnamed.h"

/* What compilers write for ordinary code: an address relative to its own place, in 32 bits. */
#define RELATIVE_32_BITS 0x1b

struct entry_head {
	uint32_t length, common; /* the second is 0 in an entry that others share */
	int32_t start;
	uint32_t size;
};

/* A file that was read from memory has no sections, but the linker's index points to the table. */
static uint64_t find_table(const struct elf_image *image)
{
	const struct elf_section *section = elf_image_section(image, ".eh_frame");
	Elf64_Ehdr file;
	if (section || !image->is_64_bit || image->bytes.len < sizeof file)
		return section ? section->vaddr : 0;
	memcpy(&file, image->bytes.ptr, sizeof file);
	Elf64_Phdr segment;
	struct span rest = span_drop(image->bytes, file.e_phoff);
	for (size_t i = 0; i < file.e_phnum && rest.len >= sizeof segment; i++) {
		memcpy(&segment, rest.ptr, sizeof segment);
		rest = span_drop(rest, sizeof segment);
		struct span index = elf_image_at(image, segment.p_vaddr);
		int32_t distance;
		if (segment.p_type != PT_GNU_EH_FRAME || index.len < 8 ||
		    index.ptr[1] != RELATIVE_32_BITS)
			continue;
		memcpy(&distance, index.ptr + 4, sizeof distance);
		return segment.p_vaddr + 4 + distance;
	}
	return 0;
}

/* An entry in any other encoding does not come out as a stretch of code, and is passed over. */
void unnamed_add_functions(struct range_index *functions, const struct elf_image *image)
{
	uint64_t vaddr = find_table(image);
	struct span rest = vaddr ? elf_image_at(image, vaddr) : SPAN("");
	for (struct entry_head head; rest.len >= sizeof head;) {
		memcpy(&head, rest.ptr, sizeof head);
		if (!head.length || head.length > rest.len)
			break;
		uint64_t start = vaddr + offsetof(struct entry_head, start) + head.start;
		if (head.common && head.size && elf_image_code_segment(image, start) &&
		    elf_image_code_segment(image, start + head.size - 1))
			range_index_add(functions, start, start + head.size, 0);
		vaddr += sizeof head.length + head.length;
		rest = span_drop(rest, sizeof head.length + head.length);
	}
	range_index_sort(functions);
}
