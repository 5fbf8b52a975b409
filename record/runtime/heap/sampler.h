/* Chooses the allocations to report. Each thread counts bytes down from a random distance, so every
 * byte is as likely to be taken as any other, whatever the pattern of sizes. */
#pragma once

#include "record/runtime/heap/heap_threads.h"
#include "record/runtime/heap/hooked_call.h"

/* For a preloaded runtime. One that was copied in starts by itself, when it is invited. */
void sampler_start(struct channel *channel);
/* From now on it makes no system call. */
void sampler_stop(void);

/* For a block that was not smaller than the thread's distance. */
void sampler_allocated(struct heap_thread *thread, const struct hooked_call *call, uint64_t block,
		       uint64_t size, bool is_rust_shim);
/* These are for a block that has a mark, before the allocator gets it. One that is to be resized is
 * set aside, and settled afterwards. */
void sampler_release(uint64_t block);
void sampler_set_aside(uint64_t block);
void sampler_settle(uint64_t block, bool is_kept);
/* Does nothing in a process that has sent nothing, nor in the child of a vfork(). */
void sampler_report_exit(void);
/* If the program is static, waits a moment for the recorder to get hold of the process. */
void sampler_report_exec(const char *path);
/* For a call that could not be counted. */
void sampler_count_loss(void);
