/* Makes any bytes safe to show. Invalid UTF-8 always becomes U+FFFD. */
#pragma once

#include "core/base/buffer.h"

#define TEXT_REPLACEMENT 0xfffdu
#define TEXT_BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Removes and returns the first code point of a span that is not empty. */
uint32_t text_next(struct span *text);
void text_add_code_point(struct buffer *out, uint32_t code_point);

/* As a frame of a folded stack: `;` becomes `:`, and line ends and NUL become spaces. */
void text_add_frame(struct buffer *out, struct span text);
/* A quick test: if true, text_add_frame() would change nothing. */
bool text_is_plain_frame(struct span text);
/* For a format of lines that has no escapes: control bytes become spaces, and the rest stays. */
void text_add_on_one_line(struct buffer *out, struct span text);
/* For XML text and attribute values; characters that XML forbids become U+FFFD. */
void text_add_xml(struct buffer *out, struct span text);
/* As a JSON string, with its quotes. */
void text_add_json(struct buffer *out, struct span text);
/* For a terminal: control and direction characters are spelled out, as in "\x1b". */
void text_add_terminal(struct buffer *out, struct span text);
/* A word or a command line as a shell would need it typed. `argv` ends in NULL. */
void text_add_shell_word(struct buffer *out, struct span word);
void text_add_command(struct buffer *out, char *const *argv);
