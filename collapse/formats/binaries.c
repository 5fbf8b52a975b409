#include "collapse/formats/binaries.h"

#include "core/base/intmap.h"

#include <elf.h>

#define NOTABLE_SHARE 0.01
#define MOST_NOTES 5

struct binary {
	struct module *module;
	struct intmap places; /* elf_vaddr to an index in `found` */
	bool checked;	      /* the profile told us how to know the file */
	bool gave_names;
	name_id nameless; /* the frame of its code without a symbol, or NAME_NONE */
};

struct binaries {
	struct frame_runs *runs;
	struct catalogue *catalogue;
	ARRAY(struct binary) by_index;
	ARRAY(struct frame_run) found;
	struct frame_run unknown;
	struct symbol_frames frames;
	struct buffer text;
};

struct binaries *binaries_new(struct frame_runs *runs, struct error *err)
{
	struct catalogue *catalogue = catalogue_new(&runs->reader->options->naming.symbols, err);
	if (!catalogue)
		return NULL;
	struct binaries *binaries = mem_alloc(1, sizeof *binaries);
	*binaries = (struct binaries){runs, catalogue};
	return binaries;
}

static struct binary *binary_of(struct binaries *binaries, struct module *module)
{
	while (binaries->by_index.count <= module_index(module))
		ARRAY_PUSH(&binaries->by_index, (struct binary){.nameless = NAME_NONE});
	struct binary *binary = &binaries->by_index.items[module_index(module)];
	binary->module = module;
	return binary;
}

struct build_id binaries_parse_build_id(struct span hex)
{
	struct build_id id = {0};
	for (uint64_t byte; hex.len && id.size < BUILD_ID_MAX; hex = span_drop(hex, 2)) {
		if (hex.len < 2 || !span_hex_to_u64(span_take(hex, 2), &byte))
			return (struct build_id){0};
		id.bytes[id.size++] = (uint8_t)byte;
	}
	return id;
}

struct module *binaries_open(struct binaries *binaries, struct span path, struct span build_id,
			     uint64_t inode)
{
	if (!path.len || span_starts(path, "//anon") ||
	    (span_starts(path, "[") && !span_is(path, "[vdso]")) ||
	    binaries->runs->reader->options->open_no_binaries)
		return NULL;
	char *copy = mem_strndup(path.ptr, path.len);
	struct module_request request = {copy, binaries_parse_build_id(build_id), inode};
	struct module *module = catalogue_open(binaries->catalogue, &request);
	free(copy);
	if (module_build_id(module)->size)
		profile_set_build_id(binaries->runs->reader->profile, module_path(module),
				     build_id_text(module_build_id(module)).hex);
	binary_of(binaries, module)->checked = request.build_id.size || inode;
	return module;
}

struct mapping binaries_map(struct module *module, uint64_t start, uint64_t end,
			    uint64_t file_offset)
{
	return (struct mapping){start, end, module,
				start - (module ? module_elf_vaddr(module, file_offset) : 0)};
}

uint64_t binaries_first_vaddr(const struct module *module)
{
	struct span file = module_file_bytes(module);
	Elf64_Ehdr header;
	Elf64_Phdr segment;
	if (file.len < sizeof header || file.ptr[EI_CLASS] != ELFCLASS64)
		return 0;
	memcpy(&header, file.ptr, sizeof header);
	struct span table = span_drop(file, header.e_phoff);
	for (unsigned i = 0; i < header.e_phnum && table.len >= sizeof segment; i++) {
		memcpy(&segment, table.ptr, sizeof segment);
		if (segment.p_type == PT_LOAD)
			return segment.p_vaddr - segment.p_offset;
		table = span_drop(table, sizeof segment);
	}
	return 0;
}

struct module *binaries_kernel(struct binaries *binaries, const struct kernel_request *request)
{
	if (binaries->runs->reader->options->open_no_binaries)
		return NULL;
	struct module *module = catalogue_kernel(binaries->catalogue, request);
	binary_of(binaries, module)->checked = true;
	return module;
}

static void push_frame(struct binaries *binaries, struct binary *binary,
		       const struct symbol_frame *frame)
{
	struct profile *profile = binaries->runs->reader->profile;
	binaries->text.len = 0;
	module_add_frame_name(&binaries->text, binary->module, frame);
	name_id name = profile_name(profile, buffer_span(&binaries->text));
	bool in_kernel = module_kind(binary->module) == MODULE_KERNEL;
	profile_offer_frame(profile, name,
			    (struct frame_info){module_path(binary->module), frame->file,
						frame->line,
						in_kernel ? ORIGIN_KERNEL : ORIGIN_UNKNOWN});
	binary->gave_names |= frame->name != NULL;
	if (!frame->name)
		binary->nameless = name;
	frame_runs_push(
		binaries->runs,
		(struct run_frame){name, frame->line, profile_keep_string(profile, frame->file)});
}

struct frame_run binaries_frames(struct binaries *binaries, struct module *module,
				 uint64_t elf_vaddr)
{
	if (!module) {
		struct profile *profile = binaries->runs->reader->profile;
		if (!binaries->unknown.count)
			binaries->unknown = frame_runs_single(
				binaries->runs, profile_name(profile, SPAN(FRAME_UNKNOWN)));
		return binaries->unknown;
	}
	struct binary *binary = binary_of(binaries, module);
	uint32_t index = intmap_get(&binary->places, elf_vaddr);
	if (index != INTMAP_NONE)
		return binaries->found.items[index];
	module_frames(module, elf_vaddr, &binaries->frames);
	for (size_t i = 0; i < binaries->frames.count; i++)
		push_frame(binaries, binary, &binaries->frames.items[i]);
	struct frame_run run = frame_runs_close(binaries->runs);
	intmap_put(&binary->places, elf_vaddr, (uint32_t)binaries->found.count);
	ARRAY_PUSH(&binaries->found, run);
	return run;
}

/* A distribution's stripped libraries are in every stack, and matter only where the time goes. */
static bool lacks_names(const struct binary *binary, const double *self_shares)
{
	if (binary->nameless == NAME_NONE)
		return false;
	enum module_status status = module_status(binary->module);
	return status >= MODULE_CORRUPT ||
	       (status == MODULE_STRIPPED && (!module_is_packaged(binary->module) ||
					      self_shares[binary->nameless] >= NOTABLE_SHARE));
}

static void note_binaries(struct binaries *binaries)
{
	struct profile *profile = binaries->runs->reader->profile;
	double *self_shares = mem_zalloc(names_count(profile->names), sizeof *self_shares);
	for (node_id id = 1; id < profile->nodes.count; id++)
		self_shares[profile->nodes.items[id].name] +=
			weight_to_double(profile->nodes.items[id].self) /
			weight_to_double(profile->total);
	size_t count = 0;
	for (size_t i = 0; i < binaries->by_index.count; i++) {
		const struct binary *binary = &binaries->by_index.items[i];
		binaries->text.len = 0;
		if (lacks_names(binary, self_shares))
			module_explain(binary->module, &binaries->text);
		else if (binary->gave_names && !binary->checked)
			buffer_printf(&binaries->text,
				      "The profile gives no build id for %s, so the names are "
				      "right only if that file has not changed since.",
				      module_path(binary->module));
		if (binaries->text.len && count++ < MOST_NOTES)
			profile_note(profile, "%s", buffer_string(&binaries->text));
	}
	if (count > MOST_NOTES)
		profile_note(profile, "The names from %zu more binaries are missing or in doubt.",
			     count - MOST_NOTES);
	free(self_shares);
}

void binaries_finish(struct binaries *binaries)
{
	if (!binaries)
		return;
	if (!weight_is_zero(binaries->runs->reader->profile->total))
		note_binaries(binaries);
	for (size_t i = 0; i < binaries->by_index.count; i++)
		intmap_release(&binaries->by_index.items[i].places);
	free(binaries->by_index.items);
	free(binaries->found.items);
	free(binaries->frames.items);
	buffer_release(&binaries->text);
	catalogue_free(binaries->catalogue);
	free(binaries);
}
