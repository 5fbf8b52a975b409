/* Preloaded into the recorder, it stands in for a machine with a cycle counter. With CYCLES=dead
 * the counter opens and never fires. Otherwise the processor runs at 1 GHz. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

long syscall(long sysno, ...)
{
	long a[6];
	va_list rest;
	va_start(rest, sysno);
	for (int i = 0; i < 6; i++)
		a[i] = va_arg(rest, long);
	va_end(rest);
	struct perf_event_attr *attr = (struct perf_event_attr *)a[0];
	if (sysno == SYS_perf_event_open && attr->type == PERF_TYPE_HARDWARE) {
		attr->type = PERF_TYPE_SOFTWARE;
		attr->config = strcmp(getenv("CYCLES"), "dead") ? PERF_COUNT_SW_CPU_CLOCK
								: PERF_COUNT_SW_DUMMY;
	}
	long (*next)(long, ...) = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
	return next(sysno, a[0], a[1], a[2], a[3], a[4], a[5]);
}
