#include "symbols/search/handover.h"

#include "symbols/search/trusted_open.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

/* The process may have moved on, so even its own links can lead to other files. */
static int open_link(const char *link, struct span wanted)
{
	char target[PATH_MAX];
	struct stat status;
	ssize_t len = readlink(link, target, sizeof target);
	struct span name = {target, len > 0 ? len : 0};
	span_eat_end(&name, " (deleted)");
	bool matches = name.len >= wanted.len &&
		       span_equal(span_drop(name, name.len - wanted.len), wanted);
	return matches ? regular_open(AT_FDCWD, link, 0, &status) : -1;
}

int module_open_for(const struct module_request *request)
{
	struct span wanted = span_of(request->path);
	bool deleted = span_eat_end(&wanted, " (deleted)");
	if (!span_starts(wanted, "/"))
		return -1;
	char path[96];
	snprintf(path, sizeof path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, request->pid,
		 request->start, request->end);
	int fd = open_link(path, wanted);
	snprintf(path, sizeof path, "/proc/%d/exe", request->pid);
	if (fd < 0)
		fd = open_link(path, wanted);
	if (fd >= 0 || deleted)
		return fd;

	struct stat status;
	snprintf(path, sizeof path, "/proc/%d", request->pid);
	uid_t owner = stat(path, &status) == 0 ? status.st_uid : OWNER_UNKNOWN;
	snprintf(path, sizeof path, "/proc/%d/root", request->pid);
	fd = trusted_open(path, request->path, owner, &status);
	return fd >= 0 ? fd : trusted_open("", request->path, owner, &status);
}

int module_kernel_names_fd(void)
{
	return open("/proc/kallsyms", O_RDONLY | O_CLOEXEC);
}
