/* Finds the modules that a program has mapped, and owns them. Equal requests give the same
 * module, so its tables are built once however many processes map it. A module that cannot be
 * read is a result and not a failure: see module_status(). Files are mapped and closed at once,
 * so modules cost no descriptors. Everything but catalogue_free() is safe from any thread. */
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

/* The generated code of a process, named by its perf-PID.map; addresses are the runtime ones.
 * If `live`, ask while the process runs, to find its owner and its container's /tmp. The file is
 * read on use and again when it has grown. Some runtimes write it late, so look these addresses
 * up after the recording. */
struct module *catalogue_jit(struct catalogue *catalogue, int pid, bool live);

/* Modules by module_index(). */
size_t catalogue_count(struct catalogue *catalogue);
struct module *catalogue_module(struct catalogue *catalogue, size_t index);
