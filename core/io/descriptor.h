/* What the system calls on a file descriptor leave to their caller. */
#pragma once

#include "core/base/span.h"

/* Writes all the bytes, and waits for room even if `fd` does not block. Sets errno on failure. */
bool descriptor_write(int fd, struct span bytes);
