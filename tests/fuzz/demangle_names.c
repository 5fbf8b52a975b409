#include "demangle/demangle.h"
#include "demangle/function_name.h"
#include "tests/fuzz/target.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct span text = {(const char *)data, size};
	struct buffer out = {0};
	if (demangle_symbol(&out, text) != (out.len > 0))
		abort();
	demangle_text(&out, text);
	function_name_add_frame(&out, function_name_drop_offset(text), true);
	function_name_add_instance(&out, text, true);

	out.len = 0;
	function_name_add_without_generics(&out, text);
	function_name_add_without_arguments(&out, text);
	if (out.len > 2 * size)
		abort();
	buffer_release(&out);
	return 0;
}
