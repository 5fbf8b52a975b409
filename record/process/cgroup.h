/* Control groups, as the kernel's perf events see them. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"

#include <sys/types.h>

/* The folder of a group, for the caller to free; or NULL. `name` is that folder, or its path below
 * the root of the groups, or the name of a systemd unit, with or without ".service" or ".scope". */
char *cgroup_find(const char *name, struct error *err);
/* The path of a process's group, within `scratch`; empty if the process has gone. */
struct span cgroup_of(pid_t pid, struct buffer *scratch);
