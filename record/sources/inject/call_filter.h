/* Tells whether a thread's seccomp filter would punish it for a system call that we make it do. */
#pragma once

#include "core/base/error.h"

#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/types.h>

struct system_call {
	const char *name;
	long number;
	uint64_t arguments[6];
	bool may_fail; /* so a filter that only refuses it does no harm */
};

#define SYSTEM_CALL(name, ...)      \
	{                           \
#name, SYS_##name,  \
		{                   \
			__VA_ARGS__ \
		}                   \
	}

#define OPTIONAL_CALL(name, ...)                        \
	{                                               \
#name, SYS_##name, {__VA_ARGS__ }, true \
	}

/* The thread must be stopped by the calling one. False if a call is forbidden, or may be. */
bool call_filter_allows(pid_t tid, const struct system_call *calls, size_t count,
			struct error *err);
