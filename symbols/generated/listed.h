/* A module without code, for frames that bring their own names, as awaits do. Each gets an address
 * in it. A saved recording carries their names like any others. Safe from any thread. */
#pragma once

#include "symbols/module/module.h"
#include "symbols/search/request.h"

/* Every address is below this. */
#define LISTED_SIZE (UINT64_C(1) << 36)

struct module *listed_new(const char *path, const struct symbol_options *options);
/* Copies the strings; `file` may be NULL. Equal frames get one address. */
uint64_t listed_add(struct module *module, const char *name, const char *file, uint32_t line);
