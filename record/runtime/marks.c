#include "record/runtime/marks.h"

#include <sys/mman.h>

marks_word *_Atomic marks_tables[MARKS_TABLE_COUNT];

bool marks_add(const void *block)
{
	marks_word *table = *marks_table_of(block);
	if (!table) {
		size_t size = MARKS_TABLE_WORDS * sizeof *table;
		table = mmap(NULL, size, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
		if (table == MAP_FAILED)
			return false;
		madvise(table, size, MADV_NOHUGEPAGE);
		*marks_table_of(block) = table;
	}
	table[marks_word_of(block)] |= marks_bit_of(block);
	return true;
}

void marks_remove(const void *block)
{
	marks_word *table = *marks_table_of(block);
	table[marks_word_of(block)] &= ~marks_bit_of(block);
}
