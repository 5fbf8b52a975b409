/* The hash that a linker stamps on a binary and on its debug file. */
#pragma once

#include "core/base/span.h"

#define BUILD_ID_MAX 32

/* All zeros is "none" or "not known". */
struct build_id {
	uint8_t size;
	uint8_t bytes[BUILD_ID_MAX];
};

struct build_id_text {
	char hex[2 * BUILD_ID_MAX + 1];
};

/* Bytes past BUILD_ID_MAX are dropped. */
struct build_id build_id_of(struct span bytes);
/* From the content of an ELF note segment; none if it holds none. */
struct build_id build_id_from_notes(struct span notes);
/* Of the kernel that we run on; none if it does not say. */
struct build_id build_id_of_kernel(void);
/* False if either is none. perf.data pads or cuts an id to 20 bytes, and that is allowed for. */
bool build_id_equal(const struct build_id *a, const struct build_id *b);
struct build_id_text build_id_text(const struct build_id *id);
