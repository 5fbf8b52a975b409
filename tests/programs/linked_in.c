/* Spends nearly all its time inside the allocator and the C library. */
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define KEPT 4096

void *kept[KEPT];

__attribute__((noinline)) void churn(unsigned round)
{
	free(kept[round % KEPT]);
	kept[round % KEPT] = malloc(16 + round * 7919 % 40000);
}

__attribute__((noinline)) int describe(unsigned round)
{
	char text[100];
	regex_t pattern;
	snprintf(text, sizeof text, "%u %f", round, round / 7.0);
	regcomp(&pattern, "1+2", REG_EXTENDED);
	int found = regexec(&pattern, text, 0, NULL, 0);
	regfree(&pattern);
	return found;
}

int main(void)
{
	for (unsigned round = 0; round % 1000 || clock() < CLOCKS_PER_SEC / 3; round++) {
		churn(round);
		if (round % 50 == 0)
			describe(round);
	}
	return 0;
}
