#include "record/sources/inject/library_copy.h"

#include "core/base/hash.h"
#include "core/base/self.h"
#include "symbols/elf/elf_exports.h"
#include "symbols/elf/elf_symbols.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define PACKED_RELOCATIONS 19 /* SHT_RELR */

struct library_copy {
	struct elf_image *image;
	uint64_t hash;
	uint64_t stored_bytes, bytes; /* from the start, to the end of the file's part and of all */
};

static uint64_t round_up(uint64_t size)
{
	return size + -size % (uint64_t)getpagesize();
}

struct library_copy *library_copy_open(const char *file_name, struct error *err)
{
	char *path = self_module_path(file_name, err);
	if (!path)
		return NULL;
	struct stat status;
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct elf_image *image = fd >= 0 && fstat(fd, &status) == 0
					  ? elf_image_map(path, fd, (size_t)status.st_size)
					  : NULL;
	if (!image)
		error_format(err, errno, "cannot read %s", path);
	if (fd >= 0)
		close(fd);
	free(path);
	if (!image)
		return NULL;

	struct library_copy *library = mem_zalloc(1, sizeof *library);
	library->image = image;
	library->hash = hash_bytes(image->bytes);
	for (size_t i = 0; i < image->sections.count; i++) {
		const struct elf_section *section = &image->sections.items[i];
		uint64_t end = section->flags & SHF_ALLOC ? section->vaddr + section->size : 0;
		if (end > library->bytes)
			library->bytes = round_up(end);
		if (end > library->stored_bytes && section->type != SHT_NOBITS)
			library->stored_bytes = end;
	}
	return library;
}

void library_copy_free(struct library_copy *library)
{
	if (library)
		elf_image_free(library->image);
	free(library);
}

uint64_t library_copy_hash(const struct library_copy *library)
{
	return library->hash;
}

uint64_t library_copy_bytes(const struct library_copy *library)
{
	return library->bytes;
}

uint64_t library_copy_symbol(const struct library_copy *library, const char *name)
{
	return elf_exports_vaddr(library->image, name);
}

static void add_to_word(const struct library_copy *library, char *memory, uint64_t vaddr,
			uint64_t amount)
{
	uint64_t word;
	if (vaddr > library->stored_bytes - sizeof word)
		return;
	memcpy(&word, memory + vaddr, sizeof word);
	word += amount;
	memcpy(memory + vaddr, &word, sizeof word);
}

/* Each is an address in the library. A weak symbol from elsewhere stays 0. */
static void relocate(const struct library_copy *library, char *memory, uint64_t base,
		     struct span table)
{
	struct elf_symbols symbols = elf_symbols_of(library->image, SHT_DYNSYM);
	for (Elf64_Rela entry; table.len >= sizeof entry; table = span_drop(table, sizeof entry)) {
		memcpy(&entry, table.ptr, sizeof entry);
		Elf64_Sym symbol = {0};
		elf_symbols_get(&symbols, ELF64_R_SYM(entry.r_info), &symbol);
		uint64_t value = ELF64_R_SYM(entry.r_info) && symbol.st_shndx == SHN_UNDEF
					 ? 0
					 : base + symbol.st_value + (uint64_t)entry.r_addend;
		if (ELF64_R_TYPE(entry.r_info) &&
		    entry.r_offset <= library->stored_bytes - sizeof value)
			memcpy(memory + entry.r_offset, &value, sizeof value);
	}
}

/* An even entry is an address, and an odd one has a bit for each of the 63 words that come next. */
static void relocate_packed(const struct library_copy *library, char *memory, uint64_t base,
			    struct span table)
{
	for (uint64_t entry, next = 0; table.len >= sizeof entry;
	     table = span_drop(table, sizeof entry)) {
		memcpy(&entry, table.ptr, sizeof entry);
		uint64_t bits = entry & 1 ? entry >> 1 : 1, words = entry & 1 ? 63 : 1;
		next = entry & 1 ? next : entry;
		for (uint64_t i = 0; i < words; i++, next += sizeof entry)
			if (bits >> i & 1)
				add_to_word(library, memory, next, base);
	}
}

/* Code is mapped as such from the start, since some sandboxes let no memory become executable. */
static bool map_code(const struct elf_image *image, struct errand *errand, uint64_t base,
		     struct error *err)
{
	for (size_t i = 0; i < image->segments.count; i++) {
		const struct elf_segment *segment = &image->segments.items[i];
		uint64_t start = segment->vaddr - segment->vaddr % (uint64_t)getpagesize();
		struct system_call call = SYSTEM_CALL(
			mmap, base + start, segment->vaddr + segment->size - start,
			PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, UINT64_MAX);
		if (segment->executable && errand_call(errand, call, err) < 0)
			return false;
	}
	return true;
}

bool library_copy_load(const struct library_copy *library, const struct standstill *standstill,
		       struct errand *errand, uint64_t base, struct error *err)
{
	const struct elf_image *image = library->image;
	char *memory = mem_zalloc(library->stored_bytes, 1);
	for (size_t i = 0; i < image->sections.count; i++) {
		const struct elf_section *section = &image->sections.items[i];
		if (section->flags & SHF_ALLOC && section->stored.len)
			memcpy(memory + section->vaddr, section->stored.ptr, section->stored.len);
	}
	for (size_t i = 0; i < image->sections.count; i++) {
		const struct elf_section *section = &image->sections.items[i];
		if (section->type == SHT_RELA)
			relocate(library, memory, base, section->stored);
		else if (section->type == PACKED_RELOCATIONS)
			relocate_packed(library, memory, base, section->stored);
	}
	bool ok = map_code(image, errand, base, err) &&
		  (standstill_write(standstill, base, memory, library->stored_bytes) ||
		   error_set_errno(err, errno, "its memory cannot be written to"));
	free(memory);
	return ok;
}
