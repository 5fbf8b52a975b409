/* C++ symbols in the Itanium mangling, through libiberty, with its stack and time kept in bounds.
 */
#pragma once

#include "core/base/buffer.h"

/* `symbol` starts with "_Z". Without `signature`, the return type and the arguments are left out.
 * On failure, part of a name may be left in `out`. */
bool cpp_demangle(struct buffer *out, struct span symbol, bool signature);
