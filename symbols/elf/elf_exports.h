/* Finds what a binary exports, by name. */
#pragma once

#include "symbols/elf/elf_image.h"

/* 0 if it does not define the symbol. It looks through them all, so ask for few. */
uint64_t elf_exports_vaddr(struct elf_image *image, const char *name);
