/* The compressed parts of ELF files. Each function gives a block for the caller to free, with a NUL
 * after its last byte, or NULL if the data is damaged. */
#pragma once

#include "core/base/span.h"

/* The largest section that we unpack. */
#define MAX_SECTION_BYTES (UINT64_C(4) << 30)

/* The data must unpack to exactly `size` bytes. */
char *unpack_zlib(struct span packed, uint64_t size);
char *unpack_zstd(struct span packed, uint64_t size);

char *unpack_xz(struct span packed, size_t *size);
