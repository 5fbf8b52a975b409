/* Finds the modules that a program has mapped. Equal requests give the same module, so its tables
 * are built once however many processes map it. A module that cannot be read is a result and not a
 * failure: see module_status(). Files are mapped and closed at once, so modules cost no
 * descriptors. Everything but catalogue_free() is safe from any thread.
 *
 * Whoever is given a module counts as a user of it until module_unref(). Modules without users go
 * in catalogue_sweep(), and all others in catalogue_free(). */
#pragma once

#include "symbols/module/module.h"
#include "symbols/naming_options.h"

struct catalogue;

/* Copies `options`. NULL if they name a file or folder that does not exist. */
struct catalogue *catalogue_new(const struct symbol_options *options, struct error *err);
void catalogue_free(struct catalogue *catalogue);

/* Cheap: it reads headers only, and tables are built on first use. Never NULL. */
struct module *catalogue_open(struct catalogue *catalogue, const struct module_request *request);

/* The kernel with its loadable modules, as one module whose addresses are the runtime ones. */
struct module *catalogue_kernel(struct catalogue *catalogue, const struct kernel_request *request);

/* A new module for the generated code of a process; see generated/jit.h. If `live`, ask while the
 * process runs, and call module_process_ended() when it no longer does. Some runtimes name their
 * code late, so look these addresses up after that, or after the recording. */
struct module *catalogue_jit(struct catalogue *catalogue, int pid, bool live);

/* A new module for frames that bring their own names; see generated/listed.h. */
struct module *catalogue_listed(struct catalogue *catalogue, const char *path);

/* Frees the modules that have no users, but for the few files that were used last. `forget` may be
 * NULL; it is told of each beforehand, and must not call the catalogue. */
void catalogue_sweep(struct catalogue *catalogue,
		     void (*forget)(void *context, struct module *module), void *context);

/* Where the names go that a saved recording brings with it. */
struct carried *catalogue_carried(struct catalogue *catalogue);

/* Modules by module_index(), with NULL for an index that is free. This makes nobody a user. */
size_t catalogue_count(struct catalogue *catalogue);
struct module *catalogue_module(struct catalogue *catalogue, size_t index);
