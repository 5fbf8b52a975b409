#include "symbols/elf/elf_image.h"

#include "symbols/elf/file_map.h"
#include "symbols/elf/unpack.h"

#include <endian.h>
#include <errno.h>
#include <gelf.h>
#include <pthread.h>

#define COMPRESSED_WITH_ZSTD 2 /* ELFCOMPRESS_ZSTD, which older C libraries lack */
#define OUR_BYTE_ORDER (BYTE_ORDER == LITTLE_ENDIAN ? ELFDATA2LSB : ELFDATA2MSB)

static struct span file_part(struct elf_image *image, uint64_t offset, uint64_t size)
{
	struct span part = span_take(span_drop(image->bytes, offset), size);
	if (part.len < size)
		image->damaged = true;
	return part;
}

static void read_notes(struct elf_image *image, struct span notes)
{
	image->notes = notes;
	image->build_id = build_id_from_notes(notes);
}

static void read_sections(struct elf_image *image, Elf *elf, const GElf_Ehdr *file)
{
	size_t count = 0, names_index = 0;
	GElf_Shdr header;
	if (elf_getshdrnum(elf, &count) != 0 || count == 0 ||
	    elf_getshdrstrndx(elf, &names_index) != 0 ||
	    !gelf_getshdr(elf_getscn(elf, names_index), &header)) {
		image->damaged = file->e_shoff != 0;
		return;
	}
	struct span names = file_part(image, header.sh_offset, header.sh_size);
	for (size_t i = 0; i < count && gelf_getshdr(elf_getscn(elf, i), &header); i++) {
		struct elf_section section = {
			.name = elf_string(names, header.sh_name),
			.type = header.sh_type,
			.link = header.sh_link,
			.flags = header.sh_flags,
			.vaddr = header.sh_addr,
			.size = header.sh_size,
		};
		if (!section.name) {
			section.name = "";
			image->damaged = true;
		}
		if (section.type != SHT_NOBITS && section.type != SHT_NULL)
			section.stored = file_part(image, header.sh_offset, header.sh_size);
		if (section.type == SHT_NOTE && !image->build_id.size)
			read_notes(image, section.stored);
		ARRAY_PUSH(&image->sections, section);
	}
}

/* objcopy empties the code sections of a debug file; other tools leave the segments as they were.
 */
static bool is_debug_file(const struct elf_image *image)
{
	for (size_t i = 0; i < image->sections.count; i++)
		if (image->sections.items[i].flags & SHF_EXECINSTR)
			return image->sections.items[i].type == SHT_NOBITS;
	return false;
}

static void add_segment(struct elf_image *image, const GElf_Phdr *header, bool debug_file)
{
	struct elf_segment segment = {
		.file_offset = header->p_offset,
		.vaddr = header->p_vaddr,
		.size = header->p_memsz,
		.executable = header->p_flags & PF_X,
	};
	if (!debug_file) {
		segment.size = header->p_filesz;
		segment.stored = file_part(image, header->p_offset, header->p_filesz);
	} else if (header->p_filesz != header->p_memsz && image->segments.count &&
		   header->p_align) {
		/* The offset is lost. Linkers take the first one that suits the address. */
		const struct elf_segment *before =
			&image->segments.items[image->segments.count - 1];
		uint64_t end = before->file_offset + before->size;
		segment.file_offset = end + (segment.vaddr - end) % header->p_align;
	}
	ARRAY_PUSH(&image->segments, segment);
}

static void read_segments(struct elf_image *image, Elf *elf)
{
	size_t count = 0;
	GElf_Phdr header;
	bool debug_file = is_debug_file(image);
	if (elf_getphdrnum(elf, &count) != 0)
		image->damaged = true;
	for (size_t i = 0; i < count && gelf_getphdr(elf, i, &header); i++) {
		if (header.p_type == PT_LOAD)
			add_segment(image, &header, debug_file);
		if (header.p_type == PT_INTERP)
			image->is_program = true;
		if (debug_file)
			continue;
		if (header.p_type == PT_DYNAMIC)
			image->dynamic = file_part(image, header.p_offset, header.p_filesz);
		if (header.p_type == PT_NOTE && !image->build_id.size)
			read_notes(image, file_part(image, header.p_offset, header.p_filesz));
	}
}

static void start_libelf(void)
{
	elf_version(EV_CURRENT);
}

static struct elf_image *read_headers(struct elf_image *image, const char *path)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, start_libelf);

	GElf_Ehdr header;
	Elf *elf = NULL;
	if (image->bytes.len >= sizeof(Elf64_Ehdr) && span_starts(image->bytes, ELFMAG) &&
	    image->bytes.ptr[EI_DATA] == OUR_BYTE_ORDER)
		elf = elf_memory((char *)image->bytes.ptr, image->bytes.len);
	if (!elf || !gelf_getehdr(elf, &header)) {
		elf_end(elf);
		elf_image_free(image);
		errno = ENOEXEC;
		return NULL;
	}
	image->path = mem_strdup(path);
	image->machine = header.e_machine;
	image->is_64_bit = header.e_ident[EI_CLASS] == ELFCLASS64;
	image->is_program = header.e_type == ET_EXEC;
	image->entry_vaddr = header.e_entry;
	read_sections(image, elf, &header);
	read_segments(image, elf);
	elf_end(elf);
	return image;
}

struct elf_image *elf_image_map(const char *path, int fd, size_t size)
{
	struct file_map *map = file_map_new(fd, size);
	if (!map)
		return NULL;
	struct elf_image *image = mem_zalloc(1, sizeof *image);
	image->map = map;
	image->bytes = file_map_bytes(map);
	return read_headers(image, path);
}

struct elf_image *elf_image_adopt(const char *path, char *block, size_t size)
{
	struct elf_image *image = mem_zalloc(1, sizeof *image);
	image->block = block;
	image->bytes = (struct span){block, size};
	return read_headers(image, path);
}

void elf_image_free(struct elf_image *image)
{
	if (!image)
		return;
	for (size_t i = 0; i < image->sections.count; i++)
		free((char *)image->sections.items[i].unpacked.ptr);
	free(image->sections.items);
	free(image->segments.items);
	file_map_free(image->map);
	free(image->block);
	free(image->path);
	free(image);
}

void elf_image_drop_pages(const struct elf_image *image)
{
	if (image->map)
		file_map_drop_pages(image->map);
}

bool elf_image_is_damaged(const struct elf_image *image)
{
	return image && (image->damaged || elf_image_was_overwritten(image));
}

bool elf_image_was_overwritten(const struct elf_image *image)
{
	struct build_id now = build_id_from_notes(image->notes);
	return (image->build_id.size && !build_id_equal(&now, &image->build_id)) ||
	       (image->map && file_map_has_shrunk(image->map));
}

bool elf_image_has_code(const struct elf_image *image)
{
	for (size_t i = 0; i < image->segments.count; i++)
		if (image->segments.items[i].executable && image->segments.items[i].stored.len)
			return true;
	return false;
}

struct elf_section *elf_image_section(const struct elf_image *image, const char *name)
{
	for (size_t i = 0; image && i < image->sections.count; i++) {
		struct elf_section *section = &image->sections.items[i];
		bool old_style = strncmp(section->name, ".zdebug", strlen(".zdebug")) == 0;
		if (section->stored.len &&
		    strcmp(section->name + old_style * 2, name + old_style) == 0)
			return section;
	}
	return NULL;
}

struct elf_section *elf_image_section_of_type(const struct elf_image *image, uint32_t type)
{
	for (size_t i = 0; image && i < image->sections.count; i++)
		if (image->sections.items[i].type == type && image->sections.items[i].stored.len)
			return &image->sections.items[i];
	return NULL;
}

/* Removes the header of a compressed section. The type is 0 if there is none. */
static Elf64_Chdr cut_compression_header(const struct elf_image *image,
					 const struct elf_section *section, struct span *stored)
{
	Elf64_Chdr header = {0};
	Elf32_Chdr narrow;
	if (!(section->flags & SHF_COMPRESSED)) {
		if (span_eat(stored, "ZLIB") && stored->len >= sizeof header.ch_size) {
			memcpy(&header.ch_size, stored->ptr, sizeof header.ch_size);
			header = (Elf64_Chdr){ELFCOMPRESS_ZLIB, .ch_size = be64toh(header.ch_size)};
		}
		*stored = span_drop(*stored, sizeof header.ch_size);
	} else if (image->is_64_bit && stored->len >= sizeof header) {
		memcpy(&header, stored->ptr, sizeof header);
		*stored = span_drop(*stored, sizeof header);
	} else if (!image->is_64_bit && stored->len >= sizeof narrow) {
		memcpy(&narrow, stored->ptr, sizeof narrow);
		header = (Elf64_Chdr){narrow.ch_type, .ch_size = narrow.ch_size};
		*stored = span_drop(*stored, sizeof narrow);
	}
	return header;
}

struct span elf_image_content(struct elf_image *image, struct elf_section *section)
{
	if (!section || !section->stored.len)
		return SPAN("");
	if (!(section->flags & SHF_COMPRESSED) && !span_starts(span_of(section->name), ".zdebug"))
		return section->stored;
	if (!section->unpack_tried) {
		struct span packed = section->stored;
		Elf64_Chdr header = cut_compression_header(image, section, &packed);
		char *block = NULL;
		if (header.ch_type == ELFCOMPRESS_ZLIB)
			block = unpack_zlib(packed, header.ch_size);
		else if (header.ch_type == COMPRESSED_WITH_ZSTD)
			block = unpack_zstd(packed, header.ch_size);
		if (block)
			section->unpacked = (struct span){block, header.ch_size};
		else
			image->damaged = true;
		section->unpack_tried = true;
	}
	return section->unpacked.ptr ? section->unpacked : SPAN("");
}

struct span elf_image_at(const struct elf_image *image, uint64_t vaddr)
{
	for (size_t i = 0; i < image->segments.count; i++) {
		const struct elf_segment *segment = &image->segments.items[i];
		if (vaddr - segment->vaddr < segment->stored.len)
			return span_drop(segment->stored, vaddr - segment->vaddr);
	}
	return SPAN("");
}

const struct elf_segment *elf_image_code_segment(const struct elf_image *image, uint64_t vaddr)
{
	for (size_t i = 0; i < image->segments.count; i++) {
		const struct elf_segment *segment = &image->segments.items[i];
		if (segment->executable && vaddr - segment->vaddr < segment->size)
			return segment;
	}
	return NULL;
}
