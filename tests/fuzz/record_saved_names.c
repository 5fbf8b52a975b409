/* The input is a batch of the names in a perf.data file, as it is before it is compressed. */
#include "record/perfdata/saved_names.h"
#include "tests/fuzz/target.h"

#include <linux/perf_event.h>

#define MAX_BATCH_BYTES 60000

/* A zstd frame of one block that is stored as it is. */
static void add_frame(struct buffer *out, struct span batch)
{
	uint32_t size = (uint32_t)batch.len, block = size << 3 | 1;
	buffer_add_string(out, "\x28\xb5\x2f\xfd\xa0");
	buffer_add_bytes(out, &size, sizeof size);
	buffer_add_bytes(out, &block, 3);
	buffer_add(out, batch);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct buffer frame = {0}, record = {0};
	add_frame(&frame, span_take((struct span){(const char *)data, size}, MAX_BATCH_BYTES));
	buffer_add_bytes(&record, &(struct perf_event_header){65},
			 sizeof(struct perf_event_header));
	buffer_add_string(&record, "FKNAMES1");
	buffer_add_bytes(&record, (uint32_t[]){(uint32_t)frame.len, 1}, 2 * sizeof(uint32_t));
	buffer_add(&record, buffer_span(&frame));

	struct error err;
	struct catalogue *catalogue = catalogue_new(&(struct symbol_options){0}, &err);
	struct saved_names_reader reader = {0};
	if (!saved_names_read(&reader, buffer_span(&record), catalogue_carried(catalogue)))
		abort();
	struct module *module = catalogue_open(catalogue, &(struct module_request){"/absent/app"});
	struct symbol_frames frames = {0};
	for (uint64_t offset = 0; offset < 128; offset++) {
		module_frames(module, offset, &frames);
		if (!frames.count || frames.items[frames.count - 1].inlined)
			abort();
	}
	module_status(module);
	free(frames.items);
	saved_names_reader_release(&reader);
	catalogue_free(catalogue);
	buffer_release(&frame);
	buffer_release(&record);
	return 0;
}
