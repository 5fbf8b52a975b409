/* Opens files whose names come from a recording or from another file. Safe from any thread. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* For a target whose user is not known. */
#define OWNER_UNKNOWN ((uid_t)-1)

/* Whether `owner` is root, ourselves, the user who ran sudo, or the target's user. */
bool owner_is_trusted(uid_t owner, uid_t target_owner);

/* Opens a regular file for reading; devices and pipes are never opened. `root` is the folder that
 * stands for "/", in links too, or "" for our own. As root we follow the links of trusted owners
 * only, and fail on any other with EPERM. Returns a descriptor, or -1 with errno set. */
int trusted_open(const char *root, const char *path, uid_t target_owner, struct stat *status);
/* The same for a path that we made ourselves, such as one of the links in /proc. */
int regular_open(int folder_fd, const char *path, int flags, struct stat *status);
