/* Assembly without .type and .size leaves the labels of its loops among its functions. */
#pragma once

#include "symbols/elf/elf_image.h"
#include "symbols/elf/symbol_table.h"

/* Gives the code of each such label to the function before it, unless something calls the label.
 * The table must be finished, and stays so. */
void labels_merge(struct symbol_table *table, const struct elf_image *image);
