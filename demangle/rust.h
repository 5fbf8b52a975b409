/* Rust's two manglings, for demangle.c. On failure each may leave part of a name in `out`. */
#pragma once

#include "core/base/buffer.h"

/* `rest` starts after "_R". What follows the name, such as ".llvm.123", is left in it. */
bool rust_v0_demangle(struct buffer *out, struct span *rest);
/* The same after "_ZN". Refuses names that show no sign of Rust, since they are C++. */
bool rust_legacy_demangle(struct buffer *out, struct span *rest);
/* Finishes a legacy name whose segments a C++ demangler has already joined with "::". */
bool rust_legacy_finish(struct buffer *out, struct span name);
