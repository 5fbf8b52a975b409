/* Reads an instruction from each line, in hexadecimal, and prints its size and whether it holds a
 * distance; or "bad". More bytes follow it in memory, as they would in a function. */
#include "record/hooks/x86_instruction.h"

#include <stdio.h>
#include <stdlib.h>

int main(void)
{
	for (char line[128]; fgets(line, sizeof line, stdin);) {
		uint8_t code[32] = {0};
		char *at = line;
		for (size_t i = 0; i < sizeof code; i++)
			code[i] = (uint8_t)strtoul(at, &at, 16);
		struct x86_instruction instruction;
		if (x86_instruction_decode(&instruction, code, sizeof code))
			printf("%d %d\n", instruction.size, instruction.distance_at != 0);
		else
			puts("bad");
	}
	return 0;
}
