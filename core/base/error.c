#include "core/base/error.h"

#include "core/base/buffer.h"

#include <stdio.h>

void error_format(struct error *err, int errno_value, const char *format, ...)
{
	struct buffer text = {0};
	va_list arguments;
	va_start(arguments, format);
	buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	if (errno_value)
		buffer_printf(&text, ": %s", strerror(errno_value));

	/* The cause comes last, so an overlong message loses its middle. */
	const char *whole = buffer_string(&text);
	size_t half = sizeof err->message / 2 - 4;
	if (text.len < sizeof err->message)
		memcpy(err->message, whole, text.len + 1);
	else
		snprintf(err->message, sizeof err->message, "%.*s...%.*s", (int)half, whole,
			 (int)half, whole + text.len - half);
	buffer_release(&text);
}
