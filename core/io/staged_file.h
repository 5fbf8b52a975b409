/* A file that is written out of sight and then takes its place in one step. See core/io/output.h.
 */
#pragma once

#include <stdbool.h>

#include <sys/types.h>

struct staged_file;

/* `path` is absolute or relative, and its last part is not a symbolic link. `mode` is subject to
 * the umask. NULL, with errno set, on failure. */
struct staged_file *staged_file_new(const char *path, mode_t mode);
/* Borrowed. */
int staged_file_fd(const struct staged_file *file);
/* Gives the file its name; an existing one becomes PATH.old if `keep_old`. Returns 0 or errno. */
int staged_file_publish(struct staged_file *file, bool keep_old);
/* Removes the file unless it was published. */
void staged_file_free(struct staged_file *file);
