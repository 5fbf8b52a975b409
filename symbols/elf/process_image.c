#include "symbols/elf/process_image.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <unistd.h>

#define MAX_SEGMENTS 64
#define MAX_IMAGE_BYTES (UINT64_C(2) << 30)

struct elf_image *process_image_of_vdso(void)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	if (!header || header->e_ident[EI_CLASS] != ELFCLASS64)
		return NULL;
	/* The section headers come last. */
	size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
	return elf_image_adopt("[vdso]", memcpy(mem_alloc(size, 1), header, size), size);
}

static int open_in_proc(int pid, const char *name)
{
	char path[64];
	snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
	return open(path, O_RDONLY | O_CLOEXEC);
}

/* Where the start of the file is mapped; 0 if it is not, or another file lies at the address. */
static uint64_t find_header(const char *path, int pid, uint64_t runtime_addr)
{
	int fd = open_in_proc(pid, "maps");
	FILE *maps = fd >= 0 ? fdopen(fd, "r") : NULL;
	if (!maps)
		return 0;
	char *line = NULL;
	size_t capacity = 0;
	uint64_t header_addr = 0, header_inode = 0, found = 0;
	while (getline(&line, &capacity, maps) > 0) {
		uint64_t start, end, offset, inode;
		if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %*s %" SCNu64, &start,
			   &end, &offset, &inode) != 4)
			break;
		/* lld's segments may share the file's first page. */
		if (inode && offset == 0 && inode != header_inode) {
			header_addr = start;
			header_inode = inode;
		}
		if (runtime_addr < end) {
			bool is_it = start <= runtime_addr && inode == header_inode &&
				     strstr(line, path);
			found = is_it ? header_addr : 0;
			break;
		}
	}
	free(line);
	fclose(maps);
	return found;
}

static bool read_memory(int fd, uint64_t runtime_addr, void *into, size_t size)
{
	return pread(fd, into, size, runtime_addr) == (ssize_t)size;
}

/* glibc's loader turns these into runtime addresses; musl's does not. */
static void undo_relocation(char *dynamic, size_t size, uint64_t bias)
{
	Elf64_Dyn entry;
	for (size_t at = 0; size - at >= sizeof entry; at += sizeof entry) {
		memcpy(&entry, dynamic + at, sizeof entry);
		bool is_address = entry.d_tag == DT_SYMTAB || entry.d_tag == DT_STRTAB ||
				  entry.d_tag == DT_HASH || entry.d_tag == DT_GNU_HASH;
		if (is_address && entry.d_un.d_ptr >= bias)
			entry.d_un.d_ptr -= bias;
		memcpy(dynamic + at, &entry, sizeof entry);
	}
}

/* Writable data says nothing about the code, apart from the dynamic section. */
static bool is_wanted(const Elf64_Phdr *segment)
{
	return segment->p_type == PT_DYNAMIC ||
	       (segment->p_type == PT_LOAD && (segment->p_flags & (PF_W | PF_X)) != PF_W);
}

static struct elf_image *rebuild(const char *path, int fd, uint64_t header_addr)
{
	Elf64_Ehdr header;
	Elf64_Phdr segments[MAX_SEGMENTS];
	if (!read_memory(fd, header_addr, &header, sizeof header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
	    header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_phnum > MAX_SEGMENTS ||
	    !read_memory(fd, header_addr + header.e_phoff, segments,
			 header.e_phnum * sizeof *segments))
		return NULL;

	uint64_t size = sizeof header, bias = header_addr;
	for (size_t i = header.e_phnum; i--;) {
		const Elf64_Phdr *segment = &segments[i];
		if (segment->p_offset > MAX_IMAGE_BYTES || segment->p_filesz > MAX_IMAGE_BYTES)
			return NULL;
		if (segment->p_offset + segment->p_filesz > size)
			size = segment->p_offset + segment->p_filesz;
		if (segment->p_type == PT_LOAD)
			bias = header_addr - (segment->p_vaddr - segment->p_offset);
	}
	char *block = calloc(size + 1, 1);
	for (size_t i = 0; block && i < header.e_phnum; i++) {
		const Elf64_Phdr *segment = &segments[i];
		char *into = block + segment->p_offset;
		if (is_wanted(segment) &&
		    !read_memory(fd, bias + segment->p_vaddr, into, segment->p_filesz)) {
			free(block);
			return NULL;
		}
		if (segment->p_type == PT_DYNAMIC)
			undo_relocation(into, segment->p_filesz, bias);
	}
	if (!block)
		return NULL;
	header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
	return elf_image_adopt(path, memcpy(block, &header, sizeof header), size);
}

struct elf_image *process_image_read(const char *path, int pid, uint64_t runtime_addr)
{
	uint64_t header_addr = find_header(path, pid, runtime_addr);
	int fd = header_addr ? open_in_proc(pid, "mem") : -1;
	if (fd < 0)
		return NULL;
	struct elf_image *image = rebuild(path, fd, header_addr);
	close(fd);
	return image;
}
