#include "record/sinks/rescue.h"

#include "core/base/memory.h"
#include "core/base/self.h"

#include <unistd.h>

static bool write_to(const char *path, unsigned flags,
		     bool (*write)(void *context, struct output *output), void *context)
{
	struct error ignored;
	struct output *output = output_open(path, flags, &ignored);
	if (output && write(context, output))
		return output_commit(output, &ignored);
	output_discard(output);
	return false;
}

char *rescue_write(const char *name, unsigned output_flags,
		   bool (*write)(void *context, struct output *output), void *context)
{
	if (write_to(name, output_flags, write, context))
		return mem_strdup(name);
	char *folder = mem_format("%s/flamekit-XXXXXX", self_temporary_folder());
	char *path = mkdtemp(folder) ? mem_format("%s/%s", folder, name) : NULL;
	if (path && !write_to(path, output_flags, write, context)) {
		rmdir(folder);
		free(path);
		path = NULL;
	}
	free(folder);
	return path;
}
