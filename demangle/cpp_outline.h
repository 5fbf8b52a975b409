/* Since version 18, clang mangles constraints and the kinds of template parameters, and all new
 * compilers mangle `this` parameters. A libiberty that is older refuses the whole symbol. */
#pragma once

#include "core/base/buffer.h"

/* Appends a symbol for just the name in an Itanium ABI symbol, in terms that any demangler knows.
 * Template arguments that cannot be put so become "...", as all do unless `keep_arguments` is set.
 * False if the name is not understood. */
bool cpp_outline(struct buffer *out, struct span symbol, bool keep_arguments);
