/* Modules go with their last user, and generated code is not tied to a process id. */
#include "symbols/catalogue.h"
#include "symbols/generated/jit.h"
#include "tests/kit/check.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static void count_module(void *count, struct module *module)
{
	*(size_t *)count += module != NULL;
}

static size_t sweep(struct catalogue *catalogue)
{
	size_t count = 0;
	catalogue_sweep(catalogue, count_module, &count);
	return count;
}

static size_t count_descriptors(void)
{
	size_t count = 0;
	DIR *folder = opendir("/proc/self/fd");
	while (readdir(folder))
		count++;
	closedir(folder);
	return count;
}

static struct module *open_self_as(struct catalogue *catalogue, unsigned number)
{
	char path[32];
	snprintf(path, sizeof path, "/absent/%u", number);
	struct module_request request = {path, .has_fd = true,
					 .fd = open("/proc/self/exe", O_RDONLY)};
	struct module *module = catalogue_open(catalogue, &request);
	close(request.fd);
	return module;
}

static void check_files(struct catalogue *catalogue)
{
	size_t descriptor_count = count_descriptors();
	struct module *kept = open_self_as(catalogue, 0);
	CHECK(module_machine(kept) != 0);
	uint64_t serial = module_serial(kept);
	for (unsigned i = 1; i < 500; i++) {
		struct module *module = open_self_as(catalogue, i);
		CHECK(module_serial(module) > serial);
		serial = module_serial(module);
		module_unref(module);
		sweep(catalogue);
	}
	CHECK(catalogue_count(catalogue) < 50);
	CHECK(count_descriptors() == descriptor_count);
	CHECK(open_self_as(catalogue, 0) == kept);
	CHECK(module_serial(open_self_as(catalogue, 499)) == serial);
	CHECK(module_serial(open_self_as(catalogue, 1)) > serial);
}

static void write_map(const char *path, const char *mode, const char *text)
{
	FILE *file = fopen(path, mode);
	fputs(text, file);
	fclose(file);
}

static bool is_named(struct module *module, uint64_t runtime_addr, const char *name)
{
	struct symbol_frames frames = {0};
	module_status(module); /* which looks at the file again */
	module_frames(module, runtime_addr, &frames);
	bool same = string_compare(frames.items[0].name, name) == 0;
	free(frames.items);
	return same;
}

static void check_generated_code(struct catalogue *catalogue)
{
	char path[32];
	snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
	write_map(path, "w", "1000 10 first\n");
	struct module *first = catalogue_jit(catalogue, getpid(), true);
	module_process_ended(first);

	write_map(path, "w", "1000 10 second\n");
	struct module *second = catalogue_jit(catalogue, getpid(), true);
	CHECK(is_named(first, 0x1000, "first") && is_named(second, 0x1000, "second"));
	/* Written anew and longer, as by jcmd. */
	write_map(path, "w", "2000 10 third\n3000 10 fourth\n");
	CHECK(is_named(second, 0x2000, "third"));
	module_process_ended(second);
	unlink(path);

	struct module *child = catalogue_jit(catalogue, getpid(), true);
	jit_inherit(child, first, 0);
	module_unref(first);
	module_unref(second);
	CHECK(sweep(catalogue) == 1 && is_named(child, 0x1000, "first"));
	module_unref(child);
	CHECK(sweep(catalogue) + sweep(catalogue) == 2);
}

int main(void)
{
	struct error err;
	struct catalogue *catalogue = catalogue_new(&(struct symbol_options){0}, &err);
	check_generated_code(catalogue);
	check_files(catalogue);
	catalogue_free(catalogue);
	return check_result();
}
