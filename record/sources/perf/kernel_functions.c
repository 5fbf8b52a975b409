#include "record/sources/perf/kernel_functions.h"

#include "record/process/procfs.h"

static void load(struct kernel_functions *functions)
{
	functions->loaded = true;
	struct buffer text = {0};
	procfs_read(&text, "/proc/kallsyms");
	for (struct span rest = buffer_span(&text); rest.len;) {
		/* ADDRESS TYPE NAME [MODULE] */
		struct span line = span_cut(&rest, '\n'), address = span_cut_word(&line);
		struct span type = span_cut_word(&line), name = span_cut_word(&line);
		uint64_t start;
		if (type.len != 1 || !strchr("tTwW", type.ptr[0]) ||
		    !span_hex_to_u64(address, &start) || !start)
			continue;
		intmap_put(&functions->by_name, hash_bytes(name),
			   (uint32_t)functions->starts.count);
		ARRAY_PUSH(&functions->starts, start);
	}
	buffer_release(&text);
}

struct kernel_range kernel_functions_find(struct kernel_functions *functions, struct span name)
{
	if (!functions->loaded)
		load(functions);
	uint32_t index = intmap_get(&functions->by_name, hash_bytes(name));
	if (index == INTMAP_NONE)
		return (struct kernel_range){0};
	struct kernel_range range = {functions->starts.items[index],
				     functions->starts.items[index]};
	/* A module's functions are not listed in order, so their ends are unknown. */
	while (range.end == range.start && ++index < functions->starts.count)
		range.end = functions->starts.items[index];
	return range;
}

void kernel_functions_release(struct kernel_functions *functions)
{
	free(functions->starts.items);
	intmap_release(&functions->by_name);
}
