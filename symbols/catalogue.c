#include "symbols/catalogue.h"

#include "symbols/generated/listed.h"
#include "symbols/module/module_kinds.h"
#include "symbols/search/by_build_id.h"

#include <errno.h>
#include <inttypes.h>

/* A build runs the same few programs again and again, and their tables are worth keeping. */
#define MAX_IDLE_FILES 32

struct slot {
	struct module *module; /* NULL if it is free */
	ARRAY(char *) keys;    /* the requests and the file, spelled out, that have led to it */
	uint64_t last_used;
};

struct catalogue {
	struct symbol_options options; /* its folders are resolved, and ours */
	struct carried *carried;
	pthread_mutex_t lock;
	ARRAY(struct slot) slots;
	ARRAY(uint32_t) free_slots;
	struct intmap by_key; /* from the hash of a key to its latest slot */
	uint64_t serial, use_count;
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
	if (to->debug_dirs.count)
		to->debug_files = build_id_index_new(&to->debug_dirs);
	if (from->kallsyms && stat(from->kallsyms, &status) != 0)
		return error_set_errno(err, errno, "--kallsyms %s", from->kallsyms);
	return true;
}

struct catalogue *catalogue_new(const struct symbol_options *options, struct error *err)
{
	struct catalogue *catalogue = mem_zalloc(1, sizeof *catalogue);
	pthread_mutex_init(&catalogue->lock, NULL);
	catalogue->carried = carried_new();
	if (copy_options(&catalogue->options, options, err))
		return catalogue;
	catalogue_free(catalogue);
	return NULL;
}

static void free_slot(struct catalogue *catalogue, uint32_t index)
{
	struct slot *slot = &catalogue->slots.items[index];
	for (size_t i = 0; i < slot->keys.count; i++) {
		uint64_t hash = hash_bytes(span_of(slot->keys.items[i]));
		if (intmap_get(&catalogue->by_key, hash) == index)
			intmap_remove(&catalogue->by_key, hash);
		free(slot->keys.items[i]);
	}
	free(slot->keys.items);
	module_free(slot->module);
	*slot = (struct slot){0};
	ARRAY_PUSH(&catalogue->free_slots, index);
}

/* Generated code uses that of the process that it was forked from, which is older. */
static int compare_newest_first(const void *left, const void *right)
{
	const struct module *a = *(struct module *const *)left, *b = *(struct module *const *)right;
	return (a->serial < b->serial) - (a->serial > b->serial);
}

void catalogue_free(struct catalogue *catalogue)
{
	if (!catalogue)
		return;
	ARRAY(struct module *) modules = {0};
	for (size_t i = 0; i < catalogue->slots.count; i++)
		if (catalogue->slots.items[i].module)
			ARRAY_PUSH(&modules, catalogue->slots.items[i].module);
	mem_sort(modules.items, modules.count, sizeof(struct module *), compare_newest_first);
	for (size_t i = 0; i < modules.count; i++)
		free_slot(catalogue, modules.items[i]->index);
	free(modules.items);

	build_id_index_free(catalogue->options.debug_files);
	for (size_t i = 0; i < catalogue->options.debug_dirs.count; i++)
		free((char *)catalogue->options.debug_dirs.items[i]);
	free(catalogue->options.debug_dirs.items);
	free((char *)catalogue->options.symfs);
	free(catalogue->slots.items);
	free(catalogue->free_slots.items);
	intmap_release(&catalogue->by_key);
	carried_free(catalogue->carried);
	pthread_mutex_destroy(&catalogue->lock);
	free(catalogue);
}

static int compare_latest_first(const void *left, const void *right)
{
	const struct slot *a = left, *b = right;
	return (a->last_used < b->last_used) - (a->last_used > b->last_used);
}

void catalogue_sweep(struct catalogue *catalogue,
		     void (*forget)(void *context, struct module *module), void *context)
{
	ARRAY(struct slot) idle = {0};
	pthread_mutex_lock(&catalogue->lock);
	for (size_t i = 0; i < catalogue->slots.count; i++) {
		const struct slot *slot = &catalogue->slots.items[i];
		if (slot->module && !slot->module->user_count &&
		    slot->module->kind != MODULE_KERNEL)
			ARRAY_PUSH(&idle, *slot);
	}
	mem_sort(idle.items, idle.count, sizeof *idle.items, compare_latest_first);
	for (size_t i = 0, spared = 0; i < idle.count; i++) {
		struct module *module = idle.items[i].module;
		if (module->image && spared++ < MAX_IDLE_FILES)
			continue;
		if (forget)
			forget(context, module);
		free_slot(catalogue, module->index);
	}
	pthread_mutex_unlock(&catalogue->lock);
	free(idle.items);
}

/* These four need the lock. */

static bool has_key(const struct slot *slot, const char *key)
{
	for (size_t i = 0; i < slot->keys.count; i++)
		if (strcmp(slot->keys.items[i], key) == 0)
			return true;
	return false;
}

/* Makes the caller a user. NULL if the key is new. */
static struct module *use_known(struct catalogue *catalogue, const char *key)
{
	uint32_t index = intmap_get(&catalogue->by_key, hash_bytes(span_of(key)));
	if (index == INTMAP_NONE || !has_key(&catalogue->slots.items[index], key))
		return NULL;
	catalogue->slots.items[index].last_used = ++catalogue->use_count;
	return module_ref(catalogue->slots.items[index].module);
}

static void add_key(struct catalogue *catalogue, const struct module *module, const char *key)
{
	struct slot *slot = &catalogue->slots.items[module->index];
	if (!has_key(slot, key))
		ARRAY_PUSH(&slot->keys, mem_strdup(key));
	intmap_put(&catalogue->by_key, hash_bytes(span_of(key)), module->index);
}

static struct module *use_new(struct catalogue *catalogue, struct module *module)
{
	if (catalogue->free_slots.count) {
		module->index = catalogue->free_slots.items[--catalogue->free_slots.count];
	} else {
		module->index = catalogue->slots.count;
		ARRAY_PUSH(&catalogue->slots, (struct slot){0});
	}
	module->serial = ++catalogue->serial;
	module->carried = catalogue->carried;
	catalogue->slots.items[module->index] =
		(struct slot){module, .last_used = ++catalogue->use_count};
	return module_ref(module);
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
	if (!module || !(request->pid || request->has_fd))
		return module;
	return module->image && (request->build_id.size || !was_rewritten(module));
}

/* The file is opened without the lock, since that may take a download. Requests that differ, as
 * with and without a build id, may still lead to one file. */
static struct module *open_binary(struct catalogue *catalogue, const struct module_request *request,
				  const char *request_key)
{
	struct span name = span_of(request->path);
	span_eat_end(&name, " (deleted)");
	char *path = mem_strndup(name.ptr, name.len);
	struct module *opened = binary_new(request, path, &catalogue->options);
	const struct stat *file = binary_file_status(opened);
	char *key = mem_format("file %d %s %ju %ju %jd.%ld %s", opened->image != NULL,
			       build_id_text(&opened->build_id).hex, (uintmax_t)file->st_dev,
			       (uintmax_t)(file->st_ino ? file->st_ino : request->inode),
			       (intmax_t)file->st_mtim.tv_sec, file->st_mtim.tv_nsec, path);
	pthread_mutex_lock(&catalogue->lock);
	struct module *known = use_known(catalogue, key);
	struct module *module = known ? known : use_new(catalogue, opened);
	add_key(catalogue, module, key);
	add_key(catalogue, module, request_key);
	pthread_mutex_unlock(&catalogue->lock);
	if (known)
		module_free(opened);
	free(key);
	free(path);
	return module;
}

struct module *catalogue_open(struct catalogue *catalogue, const struct module_request *request)
{
	char *key = mem_format("request %s %" PRIu64 " %s", build_id_text(&request->build_id).hex,
			       request->inode, request->path);
	pthread_mutex_lock(&catalogue->lock);
	struct module *module = use_known(catalogue, key);
	pthread_mutex_unlock(&catalogue->lock);
	if (!still_answers(module, request)) {
		module_unref(module);
		module = open_binary(catalogue, request, key);
	}
	free(key);
	return module;
}

struct module *catalogue_kernel(struct catalogue *catalogue, const struct kernel_request *request)
{
	char *key = mem_format("kernel %s %" PRIx64, build_id_text(&request->build_id).hex,
			       request->anchor_addr);
	pthread_mutex_lock(&catalogue->lock);
	struct module *module = use_known(catalogue, key);
	if (!module) {
		module = use_new(catalogue, kernel_new(request, &catalogue->options));
		add_key(catalogue, module, key);
	}
	pthread_mutex_unlock(&catalogue->lock);
	free(key);
	return module;
}

static struct module *adopt(struct catalogue *catalogue, struct module *module)
{
	pthread_mutex_lock(&catalogue->lock);
	use_new(catalogue, module);
	pthread_mutex_unlock(&catalogue->lock);
	return module;
}

struct module *catalogue_jit(struct catalogue *catalogue, int pid, bool live)
{
	return adopt(catalogue, jit_new(pid, live, &catalogue->options));
}

struct module *catalogue_listed(struct catalogue *catalogue, const char *path)
{
	return adopt(catalogue, listed_new(path, &catalogue->options));
}

struct carried *catalogue_carried(struct catalogue *catalogue)
{
	return catalogue->carried;
}

size_t catalogue_count(struct catalogue *catalogue)
{
	pthread_mutex_lock(&catalogue->lock);
	size_t count = catalogue->slots.count;
	pthread_mutex_unlock(&catalogue->lock);
	return count;
}

struct module *catalogue_module(struct catalogue *catalogue, size_t index)
{
	pthread_mutex_lock(&catalogue->lock);
	struct module *module = catalogue->slots.items[index].module;
	pthread_mutex_unlock(&catalogue->lock);
	return module;
}
