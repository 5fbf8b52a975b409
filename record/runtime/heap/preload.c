/* libflamekit-heap.so as a preloaded library. It is marked to start before all others, so that it
 * sees what their constructors allocate, and so that there is one thread while code is patched. */
#include "record/runtime/heap/heap_channel.h"
#include "record/runtime/heap/heap_runtime.h"
#include "record/runtime/heap/own_hooks.h"
#include "record/runtime/heap/sampler.h"
#include "record/runtime/preload/follow.h"
#include "record/runtime/preload/lookup.h"

#include <unistd.h>

#pragma weak environ

static void stop_for_filter(void)
{
	writer_send(HEAP_FILTERED, 0, NULL);
	sampler_stop();
}

/* glibc has yet to set `environ`, and musl, which has, passes no arguments. */
__attribute__((constructor)) static void on_load(int count, char **arguments, char **environment)
{
	(void)count, (void)arguments;
	if (&environ && !environ)
		environ = environment;
	struct channel *channel =
		follow_start(&(struct follow_hooks){.before_filter = stop_for_filter});
	const struct r_debug *loader = lookup_loader();
	if (!channel || !loader)
		return;
	flamekit_heap_runtime.main_stack_top = own_stack_main_top(environ);
	flamekit_heap_runtime.loader_addr = (uintptr_t)loader;
	sampler_start(channel);
	/* Now, in case the program goes on to chroot() or to use up its descriptors. */
	writer_send_mappings();
	own_hooks_install(loader->r_map);
}

/* glibc has set `environ` afresh by now. */
EXPORT int __libc_start_main(void *main, long count, void *a, void *b, void *c, void *d, void *e);
int __libc_start_main(void *main, long count, void *a, void *b, void *c, void *d, void *e)
{
	follow_hide_settings();
	return NEXT(__libc_start_main)(main, count, a, b, c, d, e);
}
