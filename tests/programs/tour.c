/* Passes once through the loader, the PLT, the vDSO and a library's call back, to be stepped. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int compare(const void *a, const void *b)
{
	return *(const char *)a - *(const char *)b;
}

int main(int argc, char **argv)
{
	char text[64];
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	snprintf(text, sizeof text, "%d %f", argc, (double)now.tv_nsec);
	qsort(text, strlen(text), 1, compare);

	void *library = dlopen(argv[1], RTLD_LAZY);
	void (*work)(long) = (void (*)(long))dlsym(library, "work");
	work(3);
	return dlclose(library);
}
