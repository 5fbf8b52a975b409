/* The input is a jitdump or a perf map, which arrives in two pieces. */
#include "symbols/generated/jitdump.h"
#include "tests/fuzz/target.h"

#define MAX_LOOKUPS 200

static size_t read_piece(struct jitdump *dump, struct jit_code *code, struct span bytes,
			 bool is_dump)
{
	size_t used = is_dump ? jitdump_read(dump, code, bytes) : jit_code_add_map(code, bytes, 0);
	if (used > bytes.len)
		abort();
	return used;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct span bytes = {(const char *)data, size};
	struct jitdump dump = {0};
	struct jit_code code = {0};
	bool is_dump = jitdump_recognise(bytes);
	size_t used = read_piece(&dump, &code, span_take(bytes, size / 2), is_dump);
	read_piece(&dump, &code, span_drop(bytes, used), is_dump);
	for (size_t i = 0; i < code.functions.count && i < MAX_LOOKUPS; i++) {
		const struct jit_function *added = &code.functions.items[i];
		const struct jit_function *found =
			jit_code_find(&code, added->end - 1, added->from_ns).function;
		if (!found || found->from_ns != added->from_ns || !found->name)
			abort();
		const struct jit_line *line = jit_function_line(found, added->end - 1);
		if (line && !line->file)
			abort();
	}
	jit_code_release(&code);
	jitdump_release(&dump);
	return 0;
}
