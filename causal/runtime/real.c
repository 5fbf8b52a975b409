#include "causal/runtime/real.h"

#include <errno.h>
#include <string.h>

#pragma weak dlvsym /* musl has none */

void *real_find(void *_Atomic *slot, const char *name)
{
	int saved_errno = errno;
	/* On x86-64 dlsym() may give the condition variables of 2002, which have another layout. */
	void *function = NULL;
#if defined(__x86_64__) && defined(__GLIBC__)
	if (dlvsym && strncmp(name, "pthread_cond_", strlen("pthread_cond_")) == 0)
		function = dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2");
#endif
	if (!function)
		function = dlsym(RTLD_NEXT, name);
	errno = saved_errno;
	*slot = function;
	return function;
}

long real_call(long number, long a, long b, long c, long d, long e, long f)
{
	static void *_Atomic slot;
	long (*call)(long, ...) = slot ? slot : real_find(&slot, "syscall");
	return call(number, a, b, c, d, e, f);
}
