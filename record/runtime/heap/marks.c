#include "record/runtime/heap/marks.h"

#include "record/runtime/raw.h"

#include <sys/mman.h>

marks_word *_Atomic marks_tables[MARKS_TABLE_COUNT];

bool marks_add(const void *block)
{
	marks_word *table = *marks_table_of(block);
	if (!table) {
		size_t size = MARKS_TABLE_WORDS * sizeof *table;
		marks_word *fresh = raw_allocate(size);
		if (!fresh)
			return false;
		RAW(SYS_madvise, fresh, size, MADV_NOHUGEPAGE);
		if (atomic_compare_exchange_strong(marks_table_of(block), &table, fresh))
			table = fresh;
		else
			RAW(SYS_munmap, fresh, size);
	}
	table[marks_word_of(block)] |= marks_bit_of(block);
	return true;
}

void marks_remove(const void *block)
{
	marks_word *table = *marks_table_of(block);
	table[marks_word_of(block)] &= ~marks_bit_of(block);
}
