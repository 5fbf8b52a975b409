#include "symbols/catalogue.h"

#include "symbols/module/module_kinds.h"

#include <errno.h>
#include <inttypes.h>

struct catalogue {
	struct symbol_options options; /* its folders are resolved, and ours */
	pthread_mutex_t lock;
	ARRAY(struct module *) modules;
	/* Requests and files, spelled out as keys, and the module that each has led to. */
	struct names *keys;
	ARRAY(struct module *) answers;
	struct buffer key;
};

/* The user chose the folder, so the links that lead to it are followed whoever owns them. */
static char *resolve_folder(const char *option, const char *path, struct error *err)
{
	struct stat status;
	char *resolved = realpath(path, NULL);
	if (resolved && stat(resolved, &status) == 0 && S_ISDIR(status.st_mode))
		return resolved;
	error_format(err, resolved ? ENOTDIR : errno, "%s %s", option, path);
	free(resolved);
	return NULL;
}

static bool copy_options(struct symbol_options *to, const struct symbol_options *from,
			 struct error *err)
{
	struct stat status;
	*to = *from;
	to->debug_dirs = (struct string_list){0};
	if (from->symfs && !(to->symfs = resolve_folder("--symfs", from->symfs, err)))
		return false;
	for (size_t i = 0; i < from->debug_dirs.count; i++) {
		const char *folder = resolve_folder("--debug-dir", from->debug_dirs.items[i], err);
		if (!folder)
			return false;
		ARRAY_PUSH(&to->debug_dirs, folder);
	}
	if (from->kallsyms && stat(from->kallsyms, &status) != 0)
		return error_set_errno(err, errno, "--kallsyms %s", from->kallsyms);
	return true;
}

struct catalogue *catalogue_new(const struct symbol_options *options, struct error *err)
{
	struct catalogue *catalogue = mem_zalloc(1, sizeof *catalogue);
	pthread_mutex_init(&catalogue->lock, NULL);
	catalogue->keys = names_new();
	if (copy_options(&catalogue->options, options, err))
		return catalogue;
	catalogue_free(catalogue);
	return NULL;
}

void catalogue_free(struct catalogue *catalogue)
{
	if (!catalogue)
		return;
	for (size_t i = 0; i < catalogue->modules.count; i++)
		module_free(catalogue->modules.items[i]);
	for (size_t i = 0; i < catalogue->options.debug_dirs.count; i++)
		free((char *)catalogue->options.debug_dirs.items[i]);
	free(catalogue->options.debug_dirs.items);
	free((char *)catalogue->options.symfs);
	free(catalogue->modules.items);
	free(catalogue->answers.items);
	names_free(catalogue->keys);
	buffer_release(&catalogue->key);
	pthread_mutex_destroy(&catalogue->lock);
	free(catalogue);
}

/* An index into `answers`, where there is NULL for a new key. */
__attribute__((format(printf, 2, 3))) static name_id key_of(struct catalogue *catalogue,
							    const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	catalogue->key.len = 0;
	buffer_vprintf(&catalogue->key, format, arguments);
	va_end(arguments);
	name_id key = names_intern(catalogue->keys, buffer_span(&catalogue->key));
	if (key == catalogue->answers.count)
		ARRAY_PUSH(&catalogue->answers, NULL);
	return key;
}

static void add_module(struct catalogue *catalogue, name_id key, struct module *module)
{
	module->index = catalogue->modules.count;
	ARRAY_PUSH(&catalogue->modules, module);
	catalogue->answers.items[key] = module;
}

/* A build may write a new program into the same inode, and then only the file's time tells. */
static bool was_rewritten(const struct module *module)
{
	const struct stat *then = binary_file_status(module);
	struct stat now;
	return stat(module->path, &now) == 0 && now.st_dev == then->st_dev &&
	       now.st_ino == then->st_ino &&
	       (now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
		now.st_mtim.tv_nsec != then->st_mtim.tv_nsec);
}

/* A process that is still there may show us a file that an earlier one could not. */
static bool still_answers(const struct module *module, const struct module_request *request)
{
	if (!module || !request->pid)
		return module;
	return module->image && (request->build_id.size || !was_rewritten(module));
}

/* Requests that differ, as with and without a build id, may still lead to one file. */
static struct module *open_binary(struct catalogue *catalogue, const struct module_request *request,
				  const char *path)
{
	struct module *module = binary_new(request, path, &catalogue->options);
	const struct stat *file = binary_file_status(module);
	name_id key = key_of(catalogue, "file %d %s %ju %ju %jd.%ld %s", module->image != NULL,
			     build_id_text(&module->build_id).hex, (uintmax_t)file->st_dev,
			     (uintmax_t)(file->st_ino ? file->st_ino : request->inode),
			     (intmax_t)file->st_mtim.tv_sec, file->st_mtim.tv_nsec, path);
	if (catalogue->answers.items[key])
		module_free(module);
	else
		add_module(catalogue, key, module);
	return catalogue->answers.items[key];
}

struct module *catalogue_open(struct catalogue *catalogue, const struct module_request *request)
{
	struct span name = span_of(request->path);
	span_eat_end(&name, " (deleted)");
	pthread_mutex_lock(&catalogue->lock);
	name_id key = key_of(catalogue, "request %s %" PRIu64 " %s",
			     build_id_text(&request->build_id).hex, request->inode, request->path);
	struct module *module = catalogue->answers.items[key];
	if (!still_answers(module, request)) {
		char *path = mem_strndup(name.ptr, name.len);
		module = open_binary(catalogue, request, path);
		catalogue->answers.items[key] = module;
		free(path);
	}
	pthread_mutex_unlock(&catalogue->lock);
	return module;
}

struct module *catalogue_kernel(struct catalogue *catalogue, const struct kernel_request *request)
{
	pthread_mutex_lock(&catalogue->lock);
	name_id key = key_of(catalogue, "kernel %s %" PRIx64, build_id_text(&request->build_id).hex,
			     request->anchor_addr);
	if (!catalogue->answers.items[key])
		add_module(catalogue, key, kernel_new(request, &catalogue->options));
	struct module *module = catalogue->answers.items[key];
	pthread_mutex_unlock(&catalogue->lock);
	return module;
}

struct module *catalogue_jit(struct catalogue *catalogue, int pid, bool live)
{
	pthread_mutex_lock(&catalogue->lock);
	name_id key = key_of(catalogue, "jit %d", pid);
	if (!catalogue->answers.items[key])
		add_module(catalogue, key, jit_new(pid, live, &catalogue->options));
	struct module *module = catalogue->answers.items[key];
	pthread_mutex_unlock(&catalogue->lock);
	return module;
}

size_t catalogue_count(struct catalogue *catalogue)
{
	pthread_mutex_lock(&catalogue->lock);
	size_t count = catalogue->modules.count;
	pthread_mutex_unlock(&catalogue->lock);
	return count;
}

struct module *catalogue_module(struct catalogue *catalogue, size_t index)
{
	pthread_mutex_lock(&catalogue->lock);
	struct module *module = catalogue->modules.items[index];
	pthread_mutex_unlock(&catalogue->lock);
	return module;
}
