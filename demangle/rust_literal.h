/* The text inside Rust v0 symbols that is not plain ASCII: identifiers and constants. */
#pragma once

#include "core/base/buffer.h"

/* An identifier in RFC 3492's encoding, with `_` as the delimiter. */
bool rust_literal_add_punycode(struct buffer *out, struct span encoded);
/* A quoted character, as Rust's `{:?}` prints it. False if it is not a Unicode scalar value. */
bool rust_literal_add_char(struct buffer *out, uint64_t value);
/* A quoted string, from its UTF-8 bytes in hexadecimal. */
bool rust_literal_add_string(struct buffer *out, struct span hex);
