/* What musl, or the oldest glibc and kernel headers that we build with, lack. scripts/portability
 * finds what else belongs here. It needs no library, so the runtimes may use it. */
#pragma once

#include <errno.h>
#include <link.h>
#include <signal.h>

#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid
#endif

#ifndef R_AARCH64_IRELATIVE
#define R_AARCH64_IRELATIVE 1032
#endif

#ifndef __GLIBC__
#define TEMP_FAILURE_RETRY(call)                                \
	__extension__({                                         \
		long retried_result;                            \
		do                                              \
			retried_result = (long)(call);          \
		while (retried_result == -1 && errno == EINTR); \
		retried_result;                                 \
	})

extern ElfW(Dyn) _DYNAMIC[];
extern struct r_debug _r_debug;
#endif
