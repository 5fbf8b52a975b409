/* Preloaded into a recorder, makes it pause before each counter that it opens on another process.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

long syscall(long sysno, ...)
{
	long words[6];
	va_list arguments;
	va_start(arguments, sysno);
	for (int i = 0; i < 6; i++)
		words[i] = va_arg(arguments, long);
	va_end(arguments);
	if (sysno == SYS_perf_event_open && (int)words[1] > 0)
		usleep((useconds_t)(random() % 8000));
	long (*real)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
	return real(sysno, words[0], words[1], words[2], words[3], words[4], words[5]);
}
