/* A shared library whose function, named by -DHOLDER, keeps 1 MiB. */
#include <stdlib.h>

#ifndef HOLDER
#define HOLDER hold
#endif

__attribute__((noinline)) static void *HOLDER(void)
{
	void *volatile block = malloc(1 << 20);
	return block;
}

void *plugin_run(void)
{
	return HOLDER();
}

void plugin_free(void *block)
{
	free(block);
}
