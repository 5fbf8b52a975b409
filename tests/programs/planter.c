/* A preloaded library that plays the other side of a race. Right after the program has first looked
 * at the file "out", it makes that a link to "precious". */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int plant_after(int result, const char *path)
{
	int cause = errno;
	if (strcmp(path, "out") == 0 && symlink("precious", path) == 0)
		(void)!lchown(path, 65534, 65534);
	errno = cause;
	return result;
}

int lstat64(const char *file, struct stat64 *buf)
{
	return plant_after(fstatat64(AT_FDCWD, file, buf, AT_SYMLINK_NOFOLLOW), file);
}

int open64(const char *file, int oflag, ...)
{
	va_list arguments;
	va_start(arguments, oflag);
	int mode = oflag & (O_CREAT | O_TMPFILE) ? va_arg(arguments, int) : 0;
	va_end(arguments);
	return plant_after((int)syscall(SYS_openat, AT_FDCWD, file, oflag, mode), file);
}
