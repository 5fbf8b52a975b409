/* Binaries taken from memory instead of from a file. Each gives NULL on failure. */
#pragma once

#include "symbols/elf/elf_image.h"

/* The vDSO that the kernel gave to us. */
struct elf_image *process_image_of_vdso(void);

/* The file that a process has mapped at an address, rebuilt from its memory. It has the code, the
 * unwind tables, the build id and the exported symbols, but no sections. This is the only way for
 * an ordinary user to read a library that has been deleted or upgraded. */
struct elf_image *process_image_read(const char *path, int pid, uint64_t runtime_addr);
