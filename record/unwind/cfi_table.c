/* Finds the entry for an address: through the linker's index, .eh_frame_hdr, or else through one of
 * our own. libdw takes the entries apart. */
#include "record/unwind/cfi_entry.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>
#include <stdlib.h>

#define INDEX_VERSION 1
#define INDEX_ENCODING (DW_EH_PE_datarel | DW_EH_PE_sdata4)
#define INDEX_ROW_SIZE 8
#define FORMAT_BITS 0x0f
#define BASE_BITS 0x70

/* Some of a file's bytes, and the address of the first. */
struct region {
	struct span bytes;
	uint64_t vaddr;
};

struct row {
	uint64_t start_vaddr, entry_offset;
};

struct cfi_table {
	const struct arch *arch;
	struct region entries;
	bool is_eh_frame;
	size_t row_count;
	/* The linker's rows are pairs of distances from `index_vaddr`. Ours are in `rows`. */
	const uint8_t *linker_rows;
	uint64_t index_vaddr;
	struct row *rows;
};

static uint64_t read_pointer(struct cursor *cursor, unsigned encoding, struct region region)
{
	uint64_t here = region.vaddr + ((const char *)cursor->at - region.bytes.ptr), value;
	/* clang-format off */
	switch (encoding & FORMAT_BITS) {
	case DW_EH_PE_uleb128: value = cursor_uleb(cursor); break;
	case DW_EH_PE_sleb128: value = cursor_leb128(cursor, true); break;
	case DW_EH_PE_udata2: value = cursor_number(cursor, 2); break;
	case DW_EH_PE_sdata2: value = (int16_t)cursor_number(cursor, 2); break;
	case DW_EH_PE_udata4: value = cursor_number(cursor, 4); break;
	case DW_EH_PE_sdata4: value = (int32_t)cursor_number(cursor, 4); break;
	case DW_EH_PE_absptr: case DW_EH_PE_signed: case DW_EH_PE_udata8: case DW_EH_PE_sdata8:
		value = cursor_number(cursor, 8); break;
	default: cursor_fail(cursor); return 0;
	}
	/* clang-format on */
	if ((encoding & BASE_BITS) == DW_EH_PE_datarel)
		return region.vaddr + value;
	return (encoding & BASE_BITS) == DW_EH_PE_pcrel ? here + value : value;
}

/* As dwarf_next_cfi(): 0 for an entry, 1 at the end, -1 for damage. */
static int take_apart(const struct cfi_table *table, uint64_t offset, Dwarf_Off *next,
		      Dwarf_CFI_Entry *parts)
{
	static const unsigned char identity[EI_NIDENT] = {
		[EI_CLASS] = ELFCLASS64, [EI_DATA] = ELFDATA2LSB};
	Elf_Data data = {.d_buf = (void *)table->entries.bytes.ptr,
			 .d_size = table->entries.bytes.len};
	/* An entry too short for its id, such as the empty one at the end, ends the table. */
	struct cursor extent = cursor_at(table->entries.bytes, offset);
	if (cursor_enter(&extent) > cursor_left(&extent))
		return 1;
	return dwarf_next_cfi(identity, &data, table->is_eh_frame, offset, next, parts);
}

struct augmentation {
	bool is_sized; /* each FDE has data of its own, which starts with its length */
	bool is_signal_frame;
	unsigned address_encoding;
};

/* Only a `z` says how much data there is. Without one, a letter that may have data leaves the start
 * of the instructions unknown. With one, an unknown letter hides only the data of later letters. */
static bool read_augmentation(const struct cfi_table *table, const Dwarf_CIE *common,
			      struct augmentation *found)
{
	struct span letters = span_of(common->augmentation);
	span_eat(&letters, "eh"); /* gcc 2's; libdw passes over its word */
	*found = (struct augmentation){span_eat(&letters, "z"), false, DW_EH_PE_absptr};
	struct span bytes = {(const char *)common->augmentation_data,
			     common->augmentation_data_size};
	struct cursor data = cursor_at(found->is_sized && bytes.ptr ? bytes : SPAN(""), 0);
	for (const char *letter = letters.ptr; *letter; letter++) {
		found->is_signal_frame |= *letter == 'S';
		/* These have no data. The last two are aarch64's signing key and tagged stack. */
		if (strchr("SBG", *letter))
			continue;
		unsigned encoding = cursor_byte(&data);
		if (!found->is_sized || (*letter == 'R' && data.failed))
			return false;
		if (*letter == 'R')
			found->address_encoding = encoding;
		else if (*letter == 'P' && encoding == DW_EH_PE_omit)
			continue;
		else if (*letter == 'P' && (encoding & BASE_BITS) != DW_EH_PE_aligned)
			read_pointer(&data, encoding, table->entries);
		else if (*letter != 'L')
			cursor_fail(&data);
	}
	/* The other bases are addresses that only the running program knows. */
	unsigned base = found->address_encoding & ~FORMAT_BITS;
	return base == DW_EH_PE_absptr || base == DW_EH_PE_pcrel;
}

static bool read_entry(const struct cfi_table *table, const Dwarf_FDE *own, struct cfi_entry *entry)
{
	Dwarf_CFI_Entry parts;
	Dwarf_Off next;
	const Dwarf_CIE *common = &parts.cie;
	struct augmentation augmentation;
	if (take_apart(table, own->CIE_pointer, &next, &parts) != 0 || !dwarf_cfi_cie_p(&parts) ||
	    common->initial_instructions > common->initial_instructions_end ||
	    common->augmentation_data > common->initial_instructions_end || own->start > own->end ||
	    !read_augmentation(table, common, &augmentation))
		return false;
	*entry = (struct cfi_entry){
		.arch = table->arch,
		.common = {common->initial_instructions, common->initial_instructions_end},
		.own = {own->start, own->end},
		.code_factor = common->code_alignment_factor,
		.data_factor = common->data_alignment_factor,
		.return_register = common->return_address_register,
		.is_signal_frame = augmentation.is_signal_frame,
	};
	unsigned encoding = augmentation.address_encoding;
	entry->start_vaddr = read_pointer(&entry->own, encoding, table->entries);
	entry->end_vaddr = entry->start_vaddr +
			   read_pointer(&entry->own, encoding & FORMAT_BITS, table->entries);
	if (augmentation.is_sized)
		cursor_skip(&entry->own, cursor_uleb(&entry->own));
	return !entry->own.failed;
}

static struct row row_at(const struct cfi_table *table, size_t index)
{
	if (!table->linker_rows)
		return table->rows[index];
	int32_t pair[2];
	memcpy(pair, table->linker_rows + index * sizeof pair, sizeof pair);
	return (struct row){table->index_vaddr + pair[0],
			    table->index_vaddr + pair[1] - table->entries.vaddr};
}

bool cfi_table_find(const struct cfi_table *table, uint64_t elf_vaddr, struct cfi_entry *entry)
{
	size_t at = 0;
	for (size_t count = table->row_count; count > 1; count -= count / 2)
		at += row_at(table, at + count / 2).start_vaddr <= elf_vaddr ? count / 2 : 0;
	Dwarf_CFI_Entry parts;
	Dwarf_Off next;
	return take_apart(table, row_at(table, at).entry_offset, &next, &parts) == 0 &&
	       !dwarf_cfi_cie_p(&parts) && read_entry(table, &parts.fde, entry) &&
	       entry->start_vaddr <= elf_vaddr && elf_vaddr < entry->end_vaddr;
}

static int compare_rows(const void *a, const void *b)
{
	uint64_t start_a = ((const struct row *)a)->start_vaddr,
		 start_b = ((const struct row *)b)->start_vaddr;
	return (start_a > start_b) - (start_a < start_b);
}

/* Discarded functions keep their entries in .debug_frame, at address 0. */
static void build_index(struct cfi_table *table)
{
	size_t capacity = 0;
	Dwarf_CFI_Entry parts;
	struct cfi_entry entry;
	for (Dwarf_Off offset = 0, next = 0;; offset = next) {
		int result = take_apart(table, offset, &next, &parts);
		if (result > 0 || next <= offset)
			break;
		if (result < 0 || dwarf_cfi_cie_p(&parts) ||
		    !read_entry(table, &parts.fde, &entry) || !entry.start_vaddr ||
		    entry.end_vaddr <= entry.start_vaddr)
			continue;
		if (table->row_count == capacity) {
			capacity = 2 * capacity + 64;
			struct row *rows = reallocarray(table->rows, capacity, sizeof *rows);
			if (!rows)
				break;
			table->rows = rows;
		}
		table->rows[table->row_count++] = (struct row){entry.start_vaddr, offset};
	}
	if (table->row_count)
		qsort(table->rows, table->row_count, sizeof *table->rows, compare_rows);
}

/* The first segment of a type; if that is PT_LOAD, the rest of the one that holds `vaddr`. */
static struct region find_segment(Elf *elf, struct span file, uint32_t type, uint64_t vaddr)
{
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		struct span bytes = span_take(span_drop(file, segment.p_offset), segment.p_filesz);
		uint64_t skipped = type == PT_LOAD ? vaddr - segment.p_vaddr : 0;
		if (segment.p_type == type && skipped < bytes.len)
			return (struct region){span_drop(bytes, skipped),
					       segment.p_vaddr + skipped};
	}
	return (struct region){SPAN("")};
}

static struct region find_section(Elf *elf, struct span file, struct span name_with_nul)
{
	size_t names_index;
	GElf_Shdr header;
	if (elf_getshdrstrndx(elf, &names_index) != 0 ||
	    !gelf_getshdr(elf_getscn(elf, names_index), &header))
		return (struct region){SPAN("")};
	struct span names = span_drop(file, header.sh_offset);
	for (Elf_Scn *section = NULL; gelf_getshdr(section = elf_nextscn(elf, section), &header);)
		if (header.sh_type != SHT_NOBITS &&
		    span_equal(span_take(span_drop(names, header.sh_name), name_with_nul.len),
			       name_with_nul))
			return (struct region){
				span_take(span_drop(file, header.sh_offset), header.sh_size),
				header.sh_addr};
	return (struct region){SPAN("")};
}

static void read_linker_index(struct cfi_table *table, Elf *elf, struct span file)
{
	struct region index = find_segment(elf, file, PT_GNU_EH_FRAME, 0);
	struct cursor cursor = cursor_at(index.bytes, 0);
	unsigned version = cursor_byte(&cursor), entries_encoding = cursor_byte(&cursor);
	unsigned count_encoding = cursor_byte(&cursor), row_encoding = cursor_byte(&cursor);
	uint64_t entries_vaddr = read_pointer(&cursor, entries_encoding, index);
	if (version != INDEX_VERSION || cursor.failed)
		return;
	table->entries = find_segment(elf, file, PT_LOAD, entries_vaddr);
	uint64_t count = read_pointer(&cursor, count_encoding, index);
	if (table->entries.bytes.len && row_encoding == INDEX_ENCODING && count &&
	    count <= cursor_left(&cursor) / INDEX_ROW_SIZE) {
		table->linker_rows = cursor.at;
		table->index_vaddr = index.vaddr;
		table->row_count = count;
	}
}

static struct cfi_table *finish(struct cfi_table table)
{
	if (!table.row_count && table.entries.bytes.len)
		build_index(&table);
	struct cfi_table *kept = table.row_count ? malloc(sizeof *kept) : NULL;
	if (kept)
		*kept = table;
	else
		free(table.rows);
	return kept;
}

struct cfi_table *cfi_table_of_file(const struct arch *arch, struct span file)
{
	struct cfi_table table = {arch, .is_eh_frame = true};
	Elf *elf = file.len ? elf_memory((char *)file.ptr, file.len) : NULL;
	if (elf)
		read_linker_index(&table, elf, file);
	if (elf && !table.entries.bytes.len)
		table.entries = find_section(elf, file, SPAN(".eh_frame\0"));
	elf_end(elf);
	return finish(table);
}

struct cfi_table *cfi_table_of_debug_frame(const struct arch *arch, struct span section)
{
	return finish((struct cfi_table){arch, {section}});
}

struct cfi_table *cfi_table_of_eh_frame(const struct arch *arch, struct span section,
					uint64_t vaddr)
{
	return finish((struct cfi_table){arch, {section, vaddr}, .is_eh_frame = true});
}

void cfi_table_free(struct cfi_table *table)
{
	if (table)
		free(table->rows);
	free(table);
}
