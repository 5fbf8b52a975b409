#include "record/model/options.h"

void record_options_release(struct record_options *options)
{
	free(options->pids.items);
	free(options->skip_after.items);
	free(options->symbols.debug_dirs.items);
}

bool record_skips_after(const struct record_options *options, const char *function)
{
	return function && string_list_has(&options->skip_after, span_of(function));
}
