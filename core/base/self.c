#include "core/base/self.h"

#include "core/base/memory.h"
#include "core/base/span.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

const char *self_version(void)
{
	return FLAMEKIT_VERSION;
}

#ifdef FLAMEKIT_STATIC

/* From cmake/Static.cmake. It ends with a row of zeros. */
extern const struct self_module self_carried_modules[];

char *self_module_path(const char *file_name, struct error *err)
{
	const struct self_module *module = self_carried_modules;
	while (module->file_name && strcmp(module->file_name, file_name) != 0)
		module++;
	if (!module->file_name) {
		error_format(err, 0, "this static build of flamekit lacks %s", file_name);
		return NULL;
	}
	int fd = memfd_create(file_name, MFD_CLOEXEC);
	ssize_t size = module->end - module->start;
	if (fd >= 0 && write(fd, module->start, (size_t)size) == size)
		return mem_format("/proc/%d/fd/%d", getpid(), fd);
	error_format(err, errno, "cannot unpack %s into memory", file_name);
	if (fd >= 0)
		close(fd);
	return NULL;
}

bool self_is_static(void)
{
	return true;
}

void *self_open_library(const char *name, struct error *err)
{
	error_format(err, 0, "this static build of flamekit cannot load %s", name);
	return NULL;
}

#else

char *self_module_path(const char *file_name, struct error *err)
{
	char *program = realpath("/proc/self/exe", NULL);
	if (!program) {
		error_format(err, errno, "cannot find %s, because /proc/self/exe is unreadable",
			     file_name);
		return NULL;
	}
	struct span folder = span_of(program);
	folder.len -= span_base_name(folder).len;
	char *expected =
		mem_format("%.*s" FLAMEKIT_BIN_TO_MODULES "/%s", SPAN_ARG(folder), file_name);
	char *path = realpath(expected, NULL);
	if (!path)
		error_format(err, errno, "this installation of flamekit is incomplete: %s",
			     expected);
	free(expected);
	free(program);
	return path;
}

bool self_is_static(void)
{
	return false;
}

void *self_open_library(const char *name, struct error *err)
{
	void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
	if (!library)
		error_format(err, 0, "%s", dlerror());
	return library;
}

#endif

char *self_preload_setting(const char *file_name, struct error *err)
{
	char *path = self_module_path(file_name, err);
	/* LD_PRELOAD has no quoting, so such a file is named by a descriptor. */
	if (path && strpbrk(path, " :$")) {
		int fd = open(path, O_RDONLY | O_CLOEXEC);
		if (fd < 0)
			error_format(err, errno, "cannot open %s", path);
		free(path);
		path = fd < 0 ? NULL : mem_format("/proc/%d/fd/%d", getpid(), fd);
	}
	if (!path)
		return NULL;
	struct span others = span_of(getenv("LD_PRELOAD"));
	char *setting =
		mem_format("LD_PRELOAD=%s%s%.*s", path, others.len ? ":" : "", SPAN_ARG(others));
	free(path);
	return setting;
}

char *self_sanitizer_setting(void)
{
	struct span others = span_of(getenv("ASAN_OPTIONS"));
	return mem_format("ASAN_OPTIONS=%.*s%sverify_asan_link_order=0", SPAN_ARG(others),
			  others.len ? ":" : "");
}

const char *self_temporary_folder(void)
{
	const char *folder = getenv("TMPDIR");
	return folder && *folder ? folder : "/tmp";
}

unsigned self_processor_count(void)
{
	cpu_set_t allowed;
	long count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
			     ? CPU_COUNT(&allowed)
			     : sysconf(_SC_NPROCESSORS_ONLN);
	return count > 1 ? count : 1;
}

static uint64_t read_clock_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

uint64_t self_now_ns(void)
{
	return read_clock_ns(CLOCK_MONOTONIC);
}

uint64_t self_thread_cpu_ns(void)
{
	return read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}
