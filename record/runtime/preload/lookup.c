#include "record/runtime/preload/lookup.h"

#include "core/base/portable.h"
#include "record/runtime/raw.h"

#include <link.h>

#define HIDDEN_VERSION 0x8000

/* glibc has the first, and musl the second. */
#pragma weak _r_debug
extern struct r_debug *_dl_debug_addr __attribute__((weak));

struct tables {
	const ElfW(Sym) * symbols;
	const char *names;
	const ElfW(Versym) * versions;
	const uint32_t *gnu_hash, *old_hash;
};

const struct r_debug *lookup_loader(void)
{
	return &_dl_debug_addr ? _dl_debug_addr : &_r_debug;
}

static const struct link_map *first_object(void)
{
	const struct r_debug *debug = lookup_loader();
	return debug ? debug->r_map : NULL;
}

/* glibc relocates these addresses, but not the vDSO's, and musl does not. */
static const void *table_of(const struct link_map *object, ElfW(Sxword) tag)
{
	for (const ElfW(Dyn) *entry = object->l_ld; entry && entry->d_tag; entry++)
		if (entry->d_tag == tag) {
			ElfW(Addr) at = entry->d_un.d_ptr;
			return (const void *)(at < object->l_addr ? at + object->l_addr : at);
		}
	return NULL;
}

static bool is_wanted(const struct tables *tables, uint32_t index, const char *name)
{
	const ElfW(Sym) *symbol = &tables->symbols[index];
	const char *rest = raw_after(tables->names + symbol->st_name, name);
	return rest && !*rest && symbol->st_shndx != SHN_UNDEF &&
	       !(tables->versions && tables->versions[index] & HIDDEN_VERSION);
}

/* 0 if it is not there. */
static uint32_t index_of(const struct tables *tables, const char *name)
{
	const uint32_t *table = tables->gnu_hash;
	if (!table) {
		for (uint32_t index = 1; tables->old_hash && index < tables->old_hash[1]; index++)
			if (is_wanted(tables, index, name))
				return index;
		return 0;
	}
	uint32_t hash = 5381, bucket_count = table[0], first_index = table[1];
	for (const char *at = name; *at; at++)
		hash = hash * 33 + (unsigned char)*at;
	const uint32_t *buckets = table + 4 + table[2] * (sizeof(ElfW(Addr)) / sizeof *table);
	for (uint32_t index = bucket_count ? buckets[hash % bucket_count] : 0; index; index++) {
		if (is_wanted(tables, index, name))
			return index;
		if (buckets[bucket_count + index - first_index] & 1)
			break;
	}
	return 0;
}

static void *find_from(const struct link_map *object, const char *name)
{
	for (; object; object = object->l_next) {
		struct tables tables = {table_of(object, DT_SYMTAB), table_of(object, DT_STRTAB),
					table_of(object, DT_VERSYM), table_of(object, DT_GNU_HASH),
					table_of(object, DT_HASH)};
		uint32_t index = tables.symbols && tables.names ? index_of(&tables, name) : 0;
		if (!index)
			continue;
		void *found = (void *)(object->l_addr + tables.symbols[index].st_value);
		bool is_indirect = ELF64_ST_TYPE(tables.symbols[index].st_info) == STT_GNU_IFUNC;
		return is_indirect ? ((void *(*)(unsigned long))found)(0) : found;
	}
	return NULL;
}

void *lookup_next(const char *name)
{
	const struct link_map *object = first_object();
	while (object && object->l_ld != _DYNAMIC)
		object = object->l_next;
	return object ? find_from(object->l_next, name) : NULL;
}

void *lookup_kept(void *_Atomic *slot, const char *name)
{
	void *found = *slot;
	if (!found) {
		found = lookup_next(name);
		*slot = found;
	}
	return found;
}

void *lookup_clock(void)
{
#ifdef __aarch64__
	return find_from(first_object(), "__kernel_clock_gettime");
#else
	return find_from(first_object(), "__vdso_clock_gettime");
#endif
}

int lookup_fail(int number)
{
	static void *_Atomic slot;
	*((int *(*)(void))lookup_kept(&slot, "__errno_location"))() = number;
	return -1;
}
