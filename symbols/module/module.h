/* One binary, the kernel, or a process's generated code: its addresses and their names.
 *
 * Every string that a module gives lives as long as it does. All functions are safe from any
 * thread. Each module has one lock for names and another for unwind tables, so a thread that
 * symbolises never holds up one that unwinds. The first group of functions takes no lock. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/memory.h"
#include "symbols/dwarf/places.h"
#include "symbols/elf/build_id.h"
#include "symbols/module/carried.h"

struct module;

enum module_kind {
	MODULE_FILE,
	MODULE_VDSO,
	MODULE_KERNEL,
	MODULE_JIT,
};

/* One more or one fewer user; see catalogue_sweep(). Both accept NULL, and the first returns it. */
struct module *module_ref(struct module *module);
void module_unref(struct module *module);

enum module_kind module_kind(const struct module *module);
/* Dense, from 0. It goes to another module once this one has been swept. */
uint32_t module_index(const struct module *module);
/* From 1, in order of opening, and never given twice. */
uint64_t module_serial(const struct module *module);
/* As requested, without " (deleted)"; or "[kernel.kallsyms]", or "/tmp/perf-PID.map". */
const char *module_path(const struct module *module);
/* Whether it lies where a distribution installs its packages. */
bool module_is_packaged(const struct module *module);
/* The file's, or the requested one if no file was found. */
const struct build_id *module_build_id(const struct module *module);
/* EM_X86_64 and so on; 0 if no file was found. */
unsigned module_machine(const struct module *module);
/* The address that symbols and debug info use for a byte of the file, which for a mapping is
 * `runtime_addr - start + page_offset`. Where there is no file or no such segment it is the
 * offset itself. The distance between the two is the same throughout a mapping of code, from its
 * first byte, even where lld starts the code in mid-page. */
uint64_t module_elf_vaddr(const struct module *module, uint64_t file_offset);
/* The machine code from this address to the end of its segment; empty if we do not have it. */
struct span module_code(const struct module *module, uint64_t elf_vaddr);
/* The whole ELF file; empty if we do not have its code. */
struct span module_file_bytes(const struct module *module);
/* Where a program or the dynamic loader starts to run; 0 for any other module. */
uint64_t module_entry_vaddr(const struct module *module);
/* The section of PLT stubs that holds an address, and the offset in it; empty if there is none. */
struct span module_plt_at(const struct module *module, uint64_t elf_vaddr, size_t *offset);
/* In Go code, how far the function has moved the stack pointer by this address. */
bool module_go_frame_size(const struct module *module, uint64_t elf_vaddr, uint32_t *size);

/* For the unwinder. Both may look for a debug file, but neither waits for the names' lock, nor
 * for debuginfod while the process is live. */

/* The content of .debug_frame; empty if there is none. */
struct span module_debug_frame(struct module *module);
/* The symbol that holds an address in a binary, as it is stored; or NULL. */
const char *module_symbol_at(struct module *module, uint64_t elf_vaddr, uint64_t *start);

/* Replaces `frames` with those at an address: the inlined ones, innermost first, and last the
 * real function. There is always at least one. For a return address, pass the byte before it.
 * Results are not cached: ask once per distinct address. */
void module_frames(struct module *module, uint64_t elf_vaddr, struct symbol_frames *frames);
/* Appends a frame's name for a profile: "[libfoo.so]" or "[libfoo.so+0x1c40]" if it has none, and
 * with --lines "name:file.c:12". */
void module_add_frame_name(struct buffer *out, const struct module *module,
			   const struct symbol_frame *frame);
/* Where a recording files the names of this address. */
struct carried_key module_carried_key(struct module *module, uint64_t elf_vaddr);
/* The process whose generated code this is has exited or called exec. Accepts NULL. */
void module_process_ended(struct module *module);
/* The ELF file that holds its debug info, if any does, for reading more of that than names. */
struct span module_debug_file_bytes(struct module *module);
/* Does the slow part of the first module_frames() ahead of time, such as reading kallsyms. */
void module_prepare(struct module *module);

/* The worse, the later. */
enum module_status {
	MODULE_COMPLETE,
	MODULE_PARTIAL_DEBUG_INFO, /* some is damaged, or lies in a file that was not found */
	MODULE_NO_DEBUG_INFO,	   /* functions have names, but no lines and no inlined frames */
	MODULE_STRIPPED,	   /* at most the exported functions have names */
	MODULE_CORRUPT,
	MODULE_MISMATCH, /* a file was found and refused: its build id or inode differs */
	MODULE_MISSING,
};

/* Ask after symbolising, since damage is found on the way. */
enum module_status module_status(struct module *module);
/* Appends what is wrong, as whole sentences on one line that name the module. Appends nothing for
 * MODULE_COMPLETE. */
void module_explain(struct module *module, struct buffer *out);

/* What would put that right. */
enum module_need {
	NEED_NOTHING, /* or nothing that the user can supply */
	NEED_SYMBOLS,
	NEED_DEBUG_INFO,
	NEED_MORE_DEBUG_INFO, /* it has some, but not for the code that ran */
	NEED_DEBUG_FILES,     /* they exist, but were not found */
	NEED_BINARY,
	NEED_WHOLE_BINARY,
	NEED_KALLSYMS,
	NEED_MAP,   /* of generated code */
	NEED_TIMES, /* of the lines of that map */
};

enum module_need module_need(struct module *module);

/* LANGUAGE_C stands for all that a C compiler's flags apply to. */
enum module_language {
	LANGUAGE_UNKNOWN,
	LANGUAGE_C,
	LANGUAGE_RUST,
	LANGUAGE_GO
};

enum module_language module_language(struct module *module);

/* Whether a file was refused for belonging to another build and nothing made up for it, or names
 * may be wrong. The user should hear of that, through module_explain(), even if every frame has a
 * name. */
bool module_is_doubtful(struct module *module);
