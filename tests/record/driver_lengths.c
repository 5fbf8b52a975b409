/* Reads x86-64 instructions in hexadecimal, one to a line, and prints the length that we find for
 * each when more code follows it; 0 if we find none. */
#include "record/unwind/x86_decode.h"

#include <stdio.h>

int main(void)
{
	for (char line[64]; fgets(line, sizeof line, stdin);) {
		char code[sizeof line] = {0};
		uint64_t byte;
		for (size_t i = 0; 2 * i + 2 < strlen(line); i++)
			if (span_hex_to_u64((struct span){line + 2 * i, 2}, &byte))
				code[i] = (char)byte;
		struct x86_instruction instruction;
		bool is_whole = x86_decode((struct span){code, sizeof code}, &instruction);
		printf("%u\n", is_whole ? instruction.length : 0);
	}
	return 0;
}
