/* Opens files for a process that may not, and reads nothing from them. The privileged part of a
 * recorder uses it, with generated/jit_source.h, and the other part puts the descriptors into its
 * requests. Safe from any thread. */
#pragma once

#include "symbols/search/request.h"

/* The file that a live process has mapped, or -1. */
int module_open_for(const struct module_request *request);
/* /proc/kallsyms, which shows addresses by the rights of whoever opened it; or -1. */
int module_kernel_names_fd(void);
