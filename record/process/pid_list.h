/* Processes or threads, by number. */
#pragma once

#include "core/base/memory.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct pid_list {
	pid_t *items;
	size_t count;
	size_t capacity;
};

static inline bool pid_list_has(const struct pid_list *pids, pid_t pid)
{
	for (size_t i = 0; i < pids->count; i++)
		if (pids->items[i] == pid)
			return true;
	return false;
}
