#define _GNU_SOURCE
#include "causal_probe.h"

#include "causal/shared.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define HOUR_MS 3600000
#define NS_PER_MS UINT64_C(1000000)

static struct shared *shared;
static void (*pre_block)(void);
static void (*post_block)(int);

__attribute__((constructor)) static void connect_to_runtime(void)
{
	const char *path = getenv(SHARED_VARIABLE);
	int fd = path ? open(path, O_RDWR) : -1;
	shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	pre_block = dlsym(RTLD_DEFAULT, "_coz_pre_block");
	post_block = dlsym(RTLD_DEFAULT, "_coz_post_block");
	if (shared == MAP_FAILED || !pre_block || !post_block)
		abort();
}

void probe_add_debts(uint64_t own_ms)
{
	pre_block();
	shared->ledger.total += HOUR_MS * NS_PER_MS;
	post_block(1);
	shared->ledger.total += own_ms * NS_PER_MS;
}

static bool is_asleep(const char *tid)
{
	char path[300], state = 0;
	snprintf(path, sizeof path, "/proc/self/task/%s/stat", tid);
	FILE *file = fopen(path, "r");
	bool asleep = !file || (fscanf(file, "%*d %*s %c", &state) == 1 && state == 'S');
	if (file)
		fclose(file);
	return asleep;
}

void probe_await_sleepers(void)
{
	for (bool all = false; !all; usleep(1000)) {
		DIR *tasks = opendir("/proc/self/task");
		all = true;
		for (struct dirent *entry; tasks && (entry = readdir(tasks));) {
			long tid = strtol(entry->d_name, NULL, 10);
			all &= !tid || tid == gettid() || is_asleep(entry->d_name);
		}
		if (tasks)
			closedir(tasks);
	}
}
