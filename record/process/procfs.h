/* What /proc says about live processes. Any of them may vanish between two calls. */
#pragma once

#include "core/base/buffer.h"
#include "record/process/event.h"
#include "record/process/pid_list.h"

/* Replaces the buffer with the content of a small file. False, with errno set, on failure. */
bool procfs_read(struct buffer *into, const char *path_format, ...)
	__attribute__((format(printf, 2, 3)));
/* The same from the start of a file that is kept open. */
bool procfs_read_again(struct buffer *into, int fd);
/* A file that holds one number, such as a sysctl; `otherwise` if it cannot be read. */
long procfs_number(const char *path, long otherwise);

/* The value of "Key:" in a status file, without the space around it; empty if it is absent. */
struct span procfs_field(struct span status, const char *key);
/* The same as a number, which may be followed by a unit; 0 if it is absent. */
uint64_t procfs_field_number(struct span status, const char *key);

/* What the scheduler has counted for a thread: the text of its schedstat file, or else zeros. */
struct procfs_schedule {
	uint64_t running_ns, ready_ns, slices;
};

struct procfs_schedule procfs_schedule(struct span schedstat);

/* Each replaces the list. False, with errno set, on failure. */
bool procfs_threads(pid_t pid, struct pid_list *tids);
bool procfs_processes(struct pid_list *pids);
/* False once every thread has exited, even if nobody has collected the status yet. */
bool procfs_is_alive(pid_t pid);
/* Whether it lives, but we may not look into it. */
bool procfs_is_closed(pid_t pid);
/* 0 if it is gone. `scratch` is overwritten. */
pid_t procfs_parent(pid_t pid, struct buffer *scratch);
/* The runtime address from which its first thread's stack grows down. Likewise. */
uint64_t procfs_stack_start(pid_t pid, struct buffer *scratch);

struct procfs_mapping {
	struct event_mmap map; /* its path is empty for anonymous memory */
	bool writable, executable;
};

/* Reads the maps file of the process; through another thread, if its first one has exited. */
bool procfs_read_maps(struct buffer *into, pid_t pid);
/* Removes the first line from the text of a maps file. False at the end. */
bool procfs_next_mapping(struct span *maps, struct procfs_mapping *mapping);

/* Each reports what the kernel would have, had we been there from the start. */
void procfs_emit_name(pid_t pid, pid_t tid, uint64_t time_ns, struct event_sink sink);
void procfs_emit_mapping(pid_t pid, struct event_mmap map, uint64_t time_ns,
			 struct event_sink sink);
