#include "record/model/options.h"

void record_options_release(struct record_options *options)
{
	free(options->pids.items);
}
