#include "record/runtime/heap/static_exec.h"

#include "record/runtime/raw.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>

/* PT_INTERP must come before the first PT_LOAD. */
#define EARLY_SEGMENTS 8

bool static_exec_is_plain(const char *path)
{
	struct stat status = {0};
	if (RAW(SYS_newfstatat, AT_FDCWD, path, &status) != 0 || !S_ISREG(status.st_mode) ||
	    status.st_mode & (S_ISUID | S_ISGID) || RAW(SYS_faccessat, AT_FDCWD, path, 1) != 0)
		return false;
	long fd = RAW(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	Elf64_Ehdr header = {0};
	Elf64_Phdr segments[EARLY_SEGMENTS] = {0};
	RAW(SYS_pread64, fd, &header, sizeof header);
	bool is_plain = !memcmp(header.e_ident, ELFMAG, SELFMAG) &&
			header.e_ident[EI_CLASS] == ELFCLASS64 &&
			RAW(SYS_pread64, fd, segments, sizeof segments, header.e_phoff) > 0;
	for (size_t i = 0; i < EARLY_SEGMENTS && i < header.e_phnum; i++)
		is_plain &= segments[i].p_type != PT_INTERP;
	is_plain = is_plain && RAW(SYS_fgetxattr, fd, "security.capability") < 0;
	RAW(SYS_close, fd);
	return is_plain;
}
