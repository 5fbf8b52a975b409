/* The library brings curl and TLS with it, which would slow every start, so it is opened on use. */
#include "symbols/search/debuginfod.h"

#include "core/base/diag.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static struct {
	void *(*begin)(void);
	int (*find[2])(void *client, const unsigned char *id, int id_size, char **path);
	void (*end)(void *client);
	void (*set_progress)(void *client, int (*report)(void *client, long done, long total));
} library;

static void load_library(void)
{
	void *handle = dlopen("libdebuginfod.so.1", RTLD_NOW | RTLD_LOCAL);
	if (!handle)
		return;
	library.begin = dlsym(handle, "debuginfod_begin");
	library.find[DEBUGINFOD_BINARY] = dlsym(handle, "debuginfod_find_executable");
	library.find[DEBUGINFOD_DEBUG_FILE] = dlsym(handle, "debuginfod_find_debuginfo");
	library.end = dlsym(handle, "debuginfod_end");
	library.set_progress = dlsym(handle, "debuginfod_set_progressfn");
}

static bool has_library(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, load_library);
	return library.begin && library.find[DEBUGINFOD_BINARY] &&
	       library.find[DEBUGINFOD_DEBUG_FILE] && library.end && library.set_progress;
}

bool debuginfod_is_enabled(void)
{
	return span_trim(span_of(getenv("DEBUGINFOD_URLS"))).len;
}

bool debuginfod_lacks_library(void)
{
	return debuginfod_is_enabled() && !has_library();
}

static int report_progress(void *client, long done, long total)
{
	(void)client;
	if (done > 0 && total >= done)
		diag_status("fetching debug info from $DEBUGINFOD_URLS: %.0f%%",
			    100.0 * (double)done / (double)total);
	else
		diag_status("asking $DEBUGINFOD_URLS for debug info");
	return 0;
}

char *debuginfod_fetch(const struct build_id *id, enum debuginfod_part part)
{
	void *client =
		id->size && debuginfod_is_enabled() && has_library() ? library.begin() : NULL;
	if (!client)
		return NULL;
	char *path = NULL;
	library.set_progress(client, report_progress);
	int fd = library.find[part](client, id->bytes, id->size, &path);
	library.end(client);
	diag_status_clear();
	if (fd < 0)
		return NULL;
	close(fd);
	return path;
}
