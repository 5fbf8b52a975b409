/* This installation and the machine that it runs on. */
#pragma once

#include "core/base/error.h"

#include <stdint.h>

#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SECOND UINT64_C(1000000000)

/* A module within the static build's own file. */
struct self_module {
	const char *file_name, *start, *end;
};

const char *self_version(void);
/* The absolute path of one of our modules, such as "libflamekit-heap.so", in the build tree or
 * installed, or a copy that lasts as long as we run. The caller frees it. NULL if it is missing. */
char *self_module_path(const char *file_name, struct error *err);
/* Whether this is the build that is one file, and can load no library. */
bool self_is_static(void);
/* dlopen(), with the reason if it fails. */
void *self_open_library(const char *name, struct error *err);
/* $TMPDIR, or /tmp. */
const char *self_temporary_folder(void);
/* "LD_PRELOAD=..." with that module before any others, for the caller to free; or NULL. It holds
 * for as long as we run, and may keep a descriptor open for that. */
char *self_preload_setting(const char *file_name, struct error *err);
/* "ASAN_OPTIONS=...", for the caller to free. Without it, a program that is built with gcc's
 * AddressSanitizer refuses to start behind a preloaded module. */
char *self_sanitizer_setting(void);
/* The processors that we may run on; at least 1. */
unsigned self_processor_count(void);
/* CLOCK_MONOTONIC. */
uint64_t self_now_ns(void);
/* The CPU time that the calling thread has used. */
uint64_t self_thread_cpu_ns(void);
