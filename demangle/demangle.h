/* Symbol names as people read them. Everything here is safe from any thread. */
#pragma once

#include "core/base/buffer.h"

/* Appends the readable form of one whole symbol: Rust v0, Rust legacy (mangled, or half demangled
 * by a C++ demangler) as rustc-demangle's `{:#}` prints them, or C++. Returns false, and appends
 * nothing, for anything else. */
bool demangle_symbol(struct buffer *out, struct span symbol);
/* The same, but a C++ function comes without its return type and its arguments. */
bool demangle_symbol_briefly(struct buffer *out, struct span symbol);

/* Appends `text` with every symbol in it demangled and all else unchanged. */
void demangle_text(struct buffer *out, struct span text);
/* For text that arrives in pieces: the length of its start that no later byte can affect. */
size_t demangle_settled_length(struct span text);
