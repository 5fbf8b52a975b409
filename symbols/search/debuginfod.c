/* The library brings curl and TLS with it, which would slow every start, so it is opened on use. */
#include "symbols/search/debuginfod.h"

#include "core/base/diag.h"
#include "core/base/memory.h"
#include "core/base/self.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* The library would wait 90 s for each file, and some distributions set the URLs for everyone. */
#define PATIENCE_SECONDS 4
#define SILENT                                                                                  \
	"The servers in DEBUGINFOD_URLS did not answer in time, and were not asked again. Set " \
	"DEBUGINFOD_TIMEOUT to the seconds that they need, or unset DEBUGINFOD_URLS."
#define CANCELLED "Ctrl-C skipped the download of debug info."

static const char *_Atomic given_up;

/* The fetch that this thread waits for. */
static _Thread_local struct {
	uint64_t progress_ns;
	long byte_count;
	bool was_stopped;
} transfer;

static struct {
	void *(*begin)(void);
	int (*find[2])(void *client, const unsigned char *id, int id_size, char **path);
	void (*end)(void *client);
	const char *(*get_url)(void *client);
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
	library.get_url = dlsym(handle, "debuginfod_get_url");
	library.end = dlsym(handle, "debuginfod_end");
	library.set_progress = dlsym(handle, "debuginfod_set_progressfn");
}

static bool has_library(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, load_library);
	return library.begin && library.find[DEBUGINFOD_BINARY] &&
	       library.find[DEBUGINFOD_DEBUG_FILE] && library.end && library.get_url &&
	       library.set_progress;
}

bool debuginfod_is_enabled(void)
{
	return span_trim(span_of(getenv("DEBUGINFOD_URLS"))).len;
}

bool debuginfod_lacks_library(void)
{
	return debuginfod_is_enabled() && !has_library();
}

void debuginfod_cancel(void)
{
	given_up = CANCELLED;
}

static void on_interrupt(int number)
{
	(void)number;
	debuginfod_cancel();
}

/* A program that handles Ctrl-C itself is left to do so. A second one ends any other. */
static void catch_interrupts(bool begin)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static unsigned fetch_count;
	struct sigaction now;
	pthread_mutex_lock(&lock);
	fetch_count += begin ? 1 : -1;
	sigaction(SIGINT, NULL, &now);
	if (begin && now.sa_handler == SIG_DFL)
		sigaction(SIGINT,
			  &(struct sigaction){.sa_handler = on_interrupt,
					      .sa_flags = SA_RESTART | SA_RESETHAND},
			  NULL);
	else if (!fetch_count && now.sa_handler == on_interrupt)
		signal(SIGINT, SIG_DFL);
	pthread_mutex_unlock(&lock);
}

/* Until a server has answered, `done` counts the calls. The library itself obeys the variable. */
static int report_progress(void *client, long done, long total)
{
	if (library.get_url(client) && done != transfer.byte_count) {
		transfer.byte_count = done;
		transfer.progress_ns = self_now_ns();
	}
	if (!given_up && !span_of(getenv("DEBUGINFOD_TIMEOUT")).len &&
	    self_now_ns() - transfer.progress_ns > PATIENCE_SECONDS * UINT64_C(1000000000))
		given_up = SILENT;
	if (done > 0 && total >= done)
		diag_status("fetching debug info from $DEBUGINFOD_URLS: %.0f%% (Ctrl-C skips it)",
			    100.0 * (double)done / (double)total);
	else
		diag_status("asking $DEBUGINFOD_URLS for debug info (Ctrl-C skips it)");
	transfer.was_stopped = given_up;
	return transfer.was_stopped;
}

/* Where the library keeps that file, as debuginfod-find(1) has it. */
static char *path_in_cache(const struct build_id *id, enum debuginfod_part part)
{
	const char *chosen = getenv("DEBUGINFOD_CACHE_PATH"), *xdg = getenv("XDG_CACHE_HOME");
	const char *home = getenv("HOME") ? getenv("HOME") : "/";
	char *folder =
		chosen ? mem_strdup(chosen) : mem_format("%s/.debuginfod_client_cache", home);
	if (!chosen && access(folder, F_OK) != 0) {
		free(folder);
		folder = xdg && *xdg ? mem_format("%s/debuginfod_client", xdg)
				     : mem_format("%s/.cache/debuginfod_client", home);
	}
	char *path = mem_format("%s/%s/%s", folder, build_id_text(id).hex,
				part == DEBUGINFOD_BINARY ? "executable" : "debuginfo");
	free(folder);
	return path;
}

/* An empty file there stands for "no server has it", and the library leaves one when it is
 * stopped too. That would keep the next run from asking. */
static char *look_in_cache(const struct build_id *id, enum debuginfod_part part, bool was_stopped)
{
	struct stat status;
	char *path = path_in_cache(id, part);
	bool exists = stat(path, &status) == 0;
	if (exists && status.st_size)
		return path;
	if (exists && was_stopped)
		unlink(path);
	free(path);
	return NULL;
}

static char *ask_servers(const struct build_id *id, enum debuginfod_part part)
{
	void *client = library.begin();
	if (!client)
		return NULL;
	char *path = NULL;
	transfer.progress_ns = self_now_ns();
	transfer.byte_count = 0;
	library.set_progress(client, report_progress);
	catch_interrupts(true);
	int fd = library.find[part](client, id->bytes, id->size, &path);
	catch_interrupts(false);
	library.end(client);
	diag_status_clear();
	if (fd == -ETIME || fd == -ETIMEDOUT)
		given_up = SILENT;
	if (fd < 0)
		return NULL;
	close(fd);
	return path;
}

char *debuginfod_fetch(const struct build_id *id, enum debuginfod_part part, const char **failure)
{
	if (!id->size || !debuginfod_is_enabled() || !has_library())
		return NULL;
	transfer.was_stopped = false;
	char *path = given_up ? NULL : ask_servers(id, part);
	if (!path && given_up && !(path = look_in_cache(id, part, transfer.was_stopped)))
		*failure = given_up;
	return path;
}
