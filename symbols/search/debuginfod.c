/* The library brings curl and TLS with it, which would slow every start, so it is opened on use. */
#include "symbols/search/debuginfod.h"

#include "core/base/diag.h"
#include "core/base/memory.h"
#include "core/base/self.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* The library would wait 90 s for each file, and some distributions set the URLs for everyone. */
#define PATIENCE_SECONDS 4
#define LOOK_INTERVAL_NS 50000000
#define SILENT                                                                                  \
	"The servers in DEBUGINFOD_URLS did not answer in time, and were not asked again. Set " \
	"DEBUGINFOD_TIMEOUT to the seconds that they need, or unset DEBUGINFOD_URLS."
#define CANCELLED "Ctrl-C skipped the download of debug info."

static const char *_Atomic given_up;

/* Some versions of the library call back only once a server has answered. So it runs on a thread
 * of its own, which can be left behind. Whoever is done with this last frees it. */
struct transfer {
	struct build_id id;
	enum debuginfod_part part;
	_Atomic uint64_t progress_ns;
	_Atomic long byte_count, total_bytes;
	bool was_stopped;
	char *path;
	sem_t done;
	atomic_int user_count;
};

static _Thread_local struct transfer *own_transfer;

static struct {
	void *(*begin)(void);
	int (*find[2])(void *client, const unsigned char *id, int id_size, char **path);
	void (*end)(void *client);
	const char *(*get_url)(void *client);
	void (*set_progress)(void *client, int (*report)(void *client, long done, long total));
} library;

/* A transfer holds this from being stopped until it has cleaned the cache, and exit waits. */
static pthread_rwlock_t cleaning = PTHREAD_RWLOCK_INITIALIZER;

static void wait_for_cleaning(void)
{
	pthread_rwlock_wrlock(&cleaning);
}

static void load_library(void)
{
	void *handle = self_open_library("libdebuginfod.so.1", &(struct error){0});
	if (!handle)
		return;
	atexit(wait_for_cleaning);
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

/* Until a server has answered, `done` counts the calls. */
static int report_progress(void *client, long done, long total)
{
	struct transfer *transfer = own_transfer;
	if (library.get_url(client) && done != transfer->byte_count) {
		transfer->byte_count = done;
		transfer->total_bytes = total;
		transfer->progress_ns = self_now_ns();
	}
	if (given_up && !transfer->was_stopped)
		transfer->was_stopped = pthread_rwlock_tryrdlock(&cleaning) == 0;
	return transfer->was_stopped;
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

/* An empty file there stands for "no server has it". Before version 0.194 the library leaves one
 * when it is stopped too, which would keep the next run from asking. */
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

static void leave(struct transfer *transfer)
{
	if (--transfer->user_count)
		return;
	sem_destroy(&transfer->done);
	free(transfer->path);
	free(transfer);
}

static void *run_transfer(void *context)
{
	struct transfer *transfer = own_transfer = context;
	void *client = library.begin();
	if (client) {
		library.set_progress(client, report_progress);
		int fd = library.find[transfer->part](client, transfer->id.bytes, transfer->id.size,
						      &transfer->path);
		if (transfer->was_stopped) {
			free(look_in_cache(&transfer->id, transfer->part, true));
			pthread_rwlock_unlock(&cleaning);
		}
		library.end(client);
		if (fd >= 0)
			close(fd);
		else if (fd == -ETIME || fd == -ETIMEDOUT)
			given_up = SILENT;
	}
	sem_post(&transfer->done);
	leave(transfer);
	return NULL;
}

static bool start_transfer(struct transfer *transfer, pthread_t *thread)
{
	sigset_t blocked, before;
	sigfillset(&blocked);
	pthread_sigmask(SIG_SETMASK, &blocked, &before);
	bool started = pthread_create(thread, NULL, run_transfer, transfer) == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!started)
		transfer->user_count--;
	return started;
}

/* False if it has been given up. */
static bool wait_for(struct transfer *transfer)
{
	uint64_t seconds = PATIENCE_SECONDS;
	span_to_u64(span_trim(span_of(getenv("DEBUGINFOD_TIMEOUT"))), &seconds);
	while (!given_up) {
		struct timespec until;
		clock_gettime(CLOCK_REALTIME, &until);
		until.tv_sec += (until.tv_nsec + LOOK_INTERVAL_NS) / 1000000000;
		until.tv_nsec = (until.tv_nsec + LOOK_INTERVAL_NS) % 1000000000;
		if (sem_timedwait(&transfer->done, &until) == 0)
			return true;
		uint64_t progress_ns = transfer->progress_ns;
		long done = transfer->byte_count, total = transfer->total_bytes;
		if (seconds && (self_now_ns() - progress_ns) / 1000000000 >= seconds)
			given_up = SILENT;
		if (done > 0 && total >= done)
			diag_status("fetching debug info from $DEBUGINFOD_URLS: %.0f%% (Ctrl-C "
				    "skips it)",
				    100.0 * (double)done / (double)total);
		else
			diag_status("asking $DEBUGINFOD_URLS for debug info (Ctrl-C skips it)");
	}
	return false;
}

static char *ask_servers(const struct build_id *id, enum debuginfod_part part)
{
	struct transfer *transfer = mem_alloc(1, sizeof *transfer);
	*transfer = (struct transfer){*id, part, self_now_ns(), .user_count = 2};
	sem_init(&transfer->done, 0, 0);
	catch_interrupts(true);
	pthread_t thread;
	bool has_started = start_transfer(transfer, &thread);
	bool is_done = has_started && wait_for(transfer);
	/* OpenSSL frees a thread's state as the thread ends, which must not race with our exit. */
	if (is_done)
		pthread_join(thread, NULL);
	else if (has_started)
		pthread_detach(thread);
	catch_interrupts(false);
	diag_status_clear();
	char *path = is_done && transfer->path ? mem_strdup(transfer->path) : NULL;
	leave(transfer);
	return path;
}

char *debuginfod_fetch(const struct build_id *id, enum debuginfod_part part, const char **failure)
{
	if (!id->size || !debuginfod_is_enabled() || !has_library())
		return NULL;
	char *path = given_up ? NULL : ask_servers(id, part);
	if (!path && given_up && !(path = look_in_cache(id, part, false)))
		*failure = given_up;
	return path;
}
