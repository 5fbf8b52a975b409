#include "record/process/program_file.h"

#include "symbols/elf/elf_image.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* -1 if there is none. */
static int open_program(const char *name)
{
	if (strchr(name, '/'))
		return open(name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	const char *folders = getenv("PATH");
	for (struct span rest = span_of(folders ? folders : "/bin:/usr/bin"); rest.len;) {
		struct span folder = span_cut(&rest, ':');
		char *path = mem_format("%.*s%s%s", SPAN_ARG(folder), folder.len ? "/" : "", name);
		struct stat status;
		bool found = stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
			     access(path, X_OK) == 0;
		int fd = found ? open(path, O_RDONLY | O_CLOEXEC) : -1;
		free(path);
		if (found)
			return fd;
	}
	return -1;
}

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
	int fd = open_program(name);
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
