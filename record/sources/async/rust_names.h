/* The names by which futures appear in a graph, whether they are met on a thread's stack or in a
 * suspended task. Neither has generic arguments, so that both agree. */
#pragma once

#include "core/base/buffer.h"

/* If `function`, demangled and without generics, is the poll() of a Future, gives its type. */
bool rust_polled_type(struct span function, struct span *type);
/* Appends the label of a coroutine, from the name of the closure that is its body. */
void rust_add_coroutine_label(struct buffer *out, struct span body, bool is_block);
/* Whether a future only hands polls on, as Pin and Box do, and so deserves no frame. */
bool rust_is_wrapper(struct span type);
