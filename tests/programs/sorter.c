/* sorter MS: formats, sorts and frees words for so much CPU time, most of it in the C library. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define COUNT 5000
#define WORD_BYTES 32

static int compare(const void *left, const void *right)
{
	return strcmp(*(char *const *)left, *(char *const *)right);
}

int main(int argc, char **argv)
{
	static char *words[COUNT];
	for (clock_t end = argc > 1 ? atol(argv[1]) * (CLOCKS_PER_SEC / 1000) : 0; clock() < end;) {
		for (int i = 0; i < COUNT; i++)
			snprintf(words[i] = malloc(WORD_BYTES), WORD_BYTES, "%g", rand() / 7.0);
		qsort(words, COUNT, sizeof *words, compare);
		for (int i = 0; i < COUNT; i++)
			free(words[i]);
	}
	return 0;
}
