/* Base64 as in RFC 4648, with padding. */
#pragma once

#include "core/base/buffer.h"

void base64_encode(struct buffer *out, struct span bytes);
/* Skips white space. False if the text holds anything else that is not base64. */
bool base64_decode(struct buffer *out, struct span text);
