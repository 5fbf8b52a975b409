/* What can be told of a command before it runs. */
#pragma once

#include <stdbool.h>

/* Whether the program, which is looked for on PATH as a shell would, starts without a loader and
 * gains no privilege, which a tracer would cost it. */
bool program_file_is_plain_static(const char *name);
