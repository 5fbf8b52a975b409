#include "flamegraph/cargo/toml_keys.h"
#include "tests/fuzz/target.h"

#include <stdlib.h>

static void check_value(void *context, struct span key, struct span value)
{
	const struct span *text = context;
	if (key.len > text->len || value.ptr < text->ptr ||
	    value.ptr + value.len > text->ptr + text->len)
		abort();
	struct buffer meaning = {0};
	toml_keys_unescape(&meaning, value);
	buffer_release(&meaning);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct span text = {(const char *)data, size};
	toml_keys_visit(text, check_value, &text);
	return 0;
}
