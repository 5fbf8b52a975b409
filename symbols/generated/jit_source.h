/* Opens the files in which a runtime names the code that it generates. It reads none of them, so
 * a privileged part may use it. One thread at a time for each source. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

struct jit_source {
	int pid;
	int own_pid;	/* the one that the process knows itself by */
	uid_t owner;	/* of the process */
	time_t started; /* 0 if unknown */
	bool is_live, has_own_tmp;
	const char *refusal; /* why the file last asked for was not used; or NULL */

	/* Private. */
	struct held_folder *tmp;
};

/* If `live`, call it while the process runs, to find its owner and its container's /tmp. */
void jit_source_init(struct jit_source *source, int pid, bool live);
void jit_source_release(struct jit_source *source);

/* Both give a descriptor or -1, and look under `symfs` first unless that is NULL. */
int jit_source_open_map(struct jit_source *source, const char *symfs, struct stat *status);
/* `path` is the one under which the process mapped its jitdump. */
int jit_source_open_dump(struct jit_source *source, const char *symfs, const char *path,
			 struct stat *status);

/* Whether a mapped file is a jitdump, which runtimes map only so that profilers see it. */
bool jit_source_is_dump(const char *path);
