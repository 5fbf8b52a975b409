#include "symbols/elf/elf_symbols.h"

static uint64_t dynamic_value(const struct elf_image *image, int64_t tag)
{
	Elf64_Dyn entry;
	for (struct span rest = image->dynamic; rest.len >= sizeof entry;) {
		memcpy(&entry, rest.ptr, sizeof entry);
		if (entry.d_tag == tag)
			return entry.d_un.d_val;
		if (entry.d_tag == DT_NULL)
			break;
		rest = span_drop(rest, sizeof entry);
	}
	return 0;
}

static struct span dynamic_table(const struct elf_image *image, int64_t tag)
{
	uint64_t vaddr = dynamic_value(image, tag);
	return vaddr ? elf_image_at(image, vaddr) : SPAN("");
}

/* 0 past the end. */
static uint32_t word_at(struct span table, uint64_t index)
{
	uint32_t word = 0;
	if (index < table.len / sizeof word)
		memcpy(&word, table.ptr + index * sizeof word, sizeof word);
	return word;
}

/* Only the hash tables tell. GNU's has a filter, buckets that hold the first symbol of each chain,
 * and then a word for each symbol, which is odd at the end of a chain. */
static size_t count_dynamic_symbols(const struct elf_image *image)
{
	struct span table = dynamic_table(image, DT_GNU_HASH);
	if (!table.len)
		return word_at(dynamic_table(image, DT_HASH), 1);
	uint64_t bucket_count = word_at(table, 0), first = word_at(table, 1), last = 0;
	uint64_t buckets = 4 + 2 * (uint64_t)word_at(table, 2), words = table.len / 4;
	for (uint64_t i = buckets; i < buckets + bucket_count && i < words; i++)
		last = word_at(table, i) > last ? word_at(table, i) : last;
	if (last < first)
		return first;
	for (uint64_t i = buckets + bucket_count + last - first; i < words; i++, last++)
		if (word_at(table, i) & 1)
			return last + 1;
	return 0;
}

struct elf_symbols elf_symbols_of(struct elf_image *image, uint32_t type)
{
	struct elf_symbols symbols = {.is_64_bit = image->is_64_bit};
	const struct elf_section *section = elf_image_section_of_type(image, type);
	if (section && section->link < image->sections.count) {
		symbols.entries = section->stored;
		symbols.strings = image->sections.items[section->link].stored;
	} else if (type == SHT_DYNSYM && image->is_64_bit) {
		symbols.entries = span_take(dynamic_table(image, DT_SYMTAB),
					    count_dynamic_symbols(image) * sizeof(Elf64_Sym));
		symbols.strings =
			span_take(dynamic_table(image, DT_STRTAB), dynamic_value(image, DT_STRSZ));
	}
	return symbols;
}

bool elf_symbols_get(const struct elf_symbols *symbols, size_t index, Elf64_Sym *symbol)
{
	Elf32_Sym narrow;
	if (index >= symbols->entries.len / (symbols->is_64_bit ? sizeof *symbol : sizeof narrow))
		return false;
	if (symbols->is_64_bit) {
		memcpy(symbol, symbols->entries.ptr + index * sizeof *symbol, sizeof *symbol);
		return true;
	}
	memcpy(&narrow, symbols->entries.ptr + index * sizeof narrow, sizeof narrow);
	*symbol = (Elf64_Sym){narrow.st_name,  narrow.st_info,	narrow.st_other,
			      narrow.st_shndx, narrow.st_value, narrow.st_size};
	return true;
}

/* The end of the symbol's section if that holds code, or else 0. */
static uint64_t end_of_code(const struct elf_image *image, const Elf64_Sym *symbol)
{
	if (symbol->st_shndx >= image->sections.count)
		return 0;
	const struct elf_section *section = &image->sections.items[symbol->st_shndx];
	bool inside = symbol->st_value - section->vaddr < section->size;
	return inside && section->flags & SHF_EXECINSTR ? section->vaddr + section->size : 0;
}

static enum symbol_scope scope_of(const Elf64_Sym *symbol)
{
	unsigned binding = ELF64_ST_BIND(symbol->st_info);
	return binding == STB_LOCAL  ? SYMBOL_LOCAL
	       : binding == STB_WEAK ? SYMBOL_WEAK
				     : SYMBOL_GLOBAL;
}

/* Assemblers mark code and data with "$x" and "$d", and linkers name stubs "f$plt". */
static bool is_label_of_code(const char *name)
{
	return name[0] != '.' && !strchr(name, '$');
}

bool elf_symbols_add(struct symbol_table *table, struct elf_image *image, uint32_t type)
{
	if (!image)
		return false;
	struct elf_symbols symbols = elf_symbols_of(image, type);
	size_t count_before = table->symbols.count;
	Elf64_Sym entry;
	for (size_t i = 0; elf_symbols_get(&symbols, i, &entry); i++) {
		unsigned kind = ELF64_ST_TYPE(entry.st_info);
		bool is_function = kind == STT_FUNC || kind == STT_GNU_IFUNC;
		if (entry.st_shndx == SHN_UNDEF || (!is_function && kind != STT_NOTYPE))
			continue;
		const char *name = elf_string(symbols.strings, entry.st_name);
		if (!name)
			image->damaged = true;
		if (!name || !entry.st_name)
			continue;
		if (!is_function && !(end_of_code(image, &entry) && is_label_of_code(name)))
			continue;
		/* Among exported functions alone, the next symbol says nothing about the size. */
		uint64_t end = entry.st_value + entry.st_size;
		if (!entry.st_size && type == SHT_SYMTAB)
			end = end_of_code(image, &entry);
		if (end > entry.st_value)
			symbol_table_add(table, entry.st_value, end,
					 (struct symbol){name, scope_of(&entry), !entry.st_size,
							 !is_function && !entry.st_size &&
								 scope_of(&entry) == SYMBOL_LOCAL});
	}
	return table->symbols.count > count_before;
}
