/* Where the functions of a stripped file start and end, as its unwind tables tell. */
#pragma once

#include "symbols/elf/elf_image.h"
#include "symbols/elf/range_index.h"

/* Adds and sorts them. */
void unnamed_add_functions(struct range_index *functions, const struct elf_image *image);
