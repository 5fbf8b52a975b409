/* What a binary lacks, and what would make up for it. */
#include "symbols/module/binary.h"

#include "core/base/self.h"
#include "symbols/dwarf/debug_info.h"
#include "symbols/search/debuginfod.h"

static bool is_rust(struct elf_image *image)
{
	const struct elf_section *comment = elf_image_section(image, ".comment");
	const struct elf_section *constants = elf_image_section(image, ".rodata");
	return (comment && span_contains(comment->stored, "rustc ")) ||
	       (!comment && constants && span_contains(constants->stored, "/rustc/"));
}

static bool is_of_rust_toolchain(const struct module *module)
{
	return span_contains(span_of(module->path), "/.rustup/toolchains/");
}

enum module_language module_language(struct module *module)
{
	if (module->kind != MODULE_FILE || !module->image || is_of_rust_toolchain(module))
		return LANGUAGE_UNKNOWN;
	module_lock_names(module);
	enum module_language language =
		elf_image_section(module->image, ".go.buildinfo") ||
				elf_image_section(module->image, ".gopclntab")
			? LANGUAGE_GO
		: is_rust(module->image) ? LANGUAGE_RUST
					 : LANGUAGE_C;
	pthread_mutex_unlock(&module->names_lock);
	return language;
}

static enum module_status assess_absent(struct binary *binary, struct buffer *out)
{
	struct module *module = &binary->module;
	const struct search *search = &binary->search;
	if (module->kind == MODULE_VDSO) {
		buffer_add_string(out,
				  "The recording's [vdso] is another kernel's, so its code has no "
				  "names and no unwind tables.");
		return MODULE_MISSING;
	}
	if (search->refusal || search->unreadable)
		buffer_add_string(out, search->refusal ? search->refusal : search->unreadable);
	else
		buffer_printf(out, "%s was not found.", module->path);
	module->need = NEED_BINARY;
	return search->refusal		  ? MODULE_MISMATCH
	       : search->saw_corrupt_file ? MODULE_CORRUPT
					  : MODULE_MISSING;
}

static enum module_status assess_present(struct binary *binary, struct buffer *out)
{
	struct module *module = &binary->module;
	bool wants_dwarf = !module->options->no_inline || module->options->lines;
	module->methods->find(module, 0);
	struct debug_info *info = module_debug_info(module);

	if (elf_image_was_overwritten(module->image)) {
		buffer_printf(out,
			      "%s was overwritten while it was being read, so its names may be "
			      "missing or wrong.",
			      module->image->path);
		return MODULE_CORRUPT;
	}
	if (elf_image_is_damaged(module->image)) {
		buffer_printf(out, "%s is cut short or damaged, so names may be missing.",
			      module->image->path);
		module->need = NEED_WHOLE_BINARY;
		return MODULE_CORRUPT;
	}
	if (info && debug_info_explain(info, out)) {
		module->need = debug_info_lacks_files(info)	 ? NEED_DEBUG_FILES
			       : debug_info_has_bare_names(info) ? NEED_DEBUG_INFO
								 : NEED_NOTHING;
		return MODULE_PARTIAL_DEBUG_INFO;
	}
	if (module->kind == MODULE_VDSO) {
		if (binary->has_symbol_table)
			return MODULE_COMPLETE;
		buffer_add_string(out, "The kernel's [vdso], which tells the time, names only its "
				       "entry points.");
		return MODULE_STRIPPED;
	}
	enum module_status status = MODULE_COMPLETE;
	if (!binary->has_symbol_table && !info) {
		status = MODULE_STRIPPED;
		buffer_printf(out, "%s %s, so only its exported functions have names.",
			      module->path,
			      module->image->sections.count || binary->search.binary_status.st_ino
				      ? "is stripped"
				      : "is gone from the disk and was read from memory");
	} else if (wants_dwarf && (!info || debug_info_is_sparse(info))) {
		status = MODULE_NO_DEBUG_INFO;
		buffer_printf(out,
			      "%s has no debug info%s, so inlined functions are counted in their "
			      "callers.",
			      module->path, info ? " for much of its code" : "");
	}
	if (status != MODULE_COMPLETE && !is_of_rust_toolchain(module))
		module->need = status == MODULE_STRIPPED ? NEED_SYMBOLS
			       : info			 ? NEED_MORE_DEBUG_INFO
							 : NEED_DEBUG_INFO;
	return status;
}

enum module_status binary_assess(struct module *module, struct buffer *out)
{
	struct binary *binary = (struct binary *)module;
	if (binary->stand_in && binary->stand_in->image) {
		module_explain(binary->stand_in, out);
		module->need = module_need(binary->stand_in);
		return module_status(binary->stand_in);
	}
	enum module_status status = (module->image ? assess_present : assess_absent)(binary, out);
	module->is_doubtful = status != MODULE_COMPLETE && binary->search.refusal;
	if (status != MODULE_COMPLETE && binary->search.fetch_failure)
		buffer_printf(out, " %s", binary->search.fetch_failure);
	if (status == MODULE_COMPLETE || !module->image)
		return status;
	if (binary->search.refusal)
		buffer_printf(out, " %s", binary->search.refusal);
	if (binary->search.unreadable)
		buffer_printf(out, " %s", binary->search.unreadable);
	if (debuginfod_lacks_library())
		buffer_printf(out, " DEBUGINFOD_URLS is set, but %s.",
			      self_is_static() ? "this static build cannot download"
					       : "libdebuginfod is not installed");
	return status;
}
