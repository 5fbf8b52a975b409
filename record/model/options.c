#include "record/model/options.h"

void record_options_release(struct record_options *options)
{
	free(options->pids.items);
}

bool record_is_of_machine(const struct record_options *options)
{
	return options->all_cpus || options->cpus || options->cgroup;
}

bool record_saves(const struct record_options *options)
{
	return options->save || options->output;
}

void record_tell(const struct record_options *options, enum record_news kind, const char *format,
		 ...)
{
	if (!options->listen)
		return;
	struct buffer text = {0};
	va_list arguments;
	va_start(arguments, format);
	buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	options->listen(kind, buffer_string(&text));
	buffer_release(&text);
}
