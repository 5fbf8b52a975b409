/* The syntax of function names in C++, Rust, Go and Java. Safe from any thread. */
#pragma once

#include "core/base/buffer.h"

/* Without a trailing offset: "main+0x2e" and "main+46" give "main". */
struct span function_name_drop_offset(struct span symbol);

/* JIT compilers report inlining as "caller->callee". Removes and returns the first function.
 * The arrows in `operator->`, in `fn() -> T` and within brackets belong to the name. */
struct span function_name_cut_inlined(struct span *rest);

/* Without the top-level C++ argument list and what follows it (" const", " [clone .cold]").
 * `operator()`, `(anonymous namespace)`, `fn() -> T` and Go's `(*T).m` stay whole. */
void function_name_add_without_arguments(struct buffer *out, struct span name);

/* The name of a frame, from a symbol that has no offset: demangled if `demangle` is set, and
 * without arguments. Readers and the recorder share it, so that their names agree. */
void function_name_add_frame(struct buffer *out, struct span symbol, bool demangle);
/* The same for --instances: a C++ function keeps its arguments, which tell overloads apart. */
void function_name_add_instance(struct buffer *out, struct span symbol, bool demangle);

/* Without generic and template arguments: "Vec<T>::push::<u8>" gives "Vec::push", and
 * "<Tape<T> as Feed>::pull" gives "<Tape as Feed>::pull". `operator<` and its kin stay. */
void function_name_add_without_generics(struct buffer *out, struct span name);
