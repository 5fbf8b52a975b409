/* A static program preloads nothing, so the recorder has to enter it as it starts. */
#pragma once

#include <stdbool.h>

/* Whether the recorder could: it is static, 64-bit, and gains no privilege that a tracer would cost
 * it. This may run in the child of a vfork(). */
bool static_exec_is_plain(const char *path);
