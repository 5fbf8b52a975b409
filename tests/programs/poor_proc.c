/* Preloaded into the recorder, makes /proc as poor as gVisor's: no thread has a syscall, schedstat
 * or stack file, and the load average does not tell the last process id. */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static int open_poorly(const char *path, int flags, va_list rest)
{
	const char *name = strncmp(path, "/proc/", 6) == 0 ? strrchr(path, '/') + 1 : "";
	if (!strcmp(name, "syscall") || !strcmp(name, "schedstat") || !strcmp(name, "stack")) {
		errno = ENOENT;
		return -1;
	}
	if (strcmp(name, "loadavg") == 0) {
		static const char idle[] = "0.00 0.00 0.00 0/0 0\n";
		int fd = memfd_create(name, MFD_CLOEXEC);
		return pwrite(fd, idle, sizeof idle - 1, 0) > 0 ? fd : -1;
	}
	return (int)syscall(SYS_openat, AT_FDCWD, path, flags, va_arg(rest, int));
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved.
 */
int open(const char *path, int flags, ...)
{
	va_list rest;
	va_start(rest, flags);
	int fd = open_poorly(path, flags, rest);
	va_end(rest);
	return fd;
}

int open64(const char *path, int flags, ...) __attribute__((alias("open")));
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
