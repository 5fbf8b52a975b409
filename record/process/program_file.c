#include "record/process/program_file.h"

#include "core/io/process.h"
#include "symbols/elf/elf_image.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* A loader has no loader either, but it has a name as a library. */
static bool needs_no_loader(const struct elf_image *image)
{
	Elf64_Dyn entry;
	for (struct span rest = image->dynamic; rest.len >= sizeof entry;
	     rest = span_drop(rest, sizeof entry)) {
		memcpy(&entry, rest.ptr, sizeof entry);
		if (entry.d_tag == DT_NEEDED || entry.d_tag == DT_SONAME)
			return false;
	}
	return image->is_64_bit;
}

bool program_file_is_plain_static(const char *name)
{
	char *path = process_find_program(name);
	int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
	free(path);
	if (fd < 0)
		return false;
	struct stat status;
	bool is_plain = fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
			!(status.st_mode & (S_ISUID | S_ISGID)) &&
			fgetxattr(fd, "security.capability", NULL, 0) < 0;
	struct elf_image *image = is_plain ? elf_image_map(name, fd, (size_t)status.st_size) : NULL;
	close(fd);
	bool is_static = image && needs_no_loader(image);
	elf_image_free(image);
	return is_static;
}
