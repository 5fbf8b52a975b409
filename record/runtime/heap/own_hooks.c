#include "record/runtime/heap/own_hooks.h"

#include "core/base/portable.h"
#include "record/hooks/hook_page.h"
#include "record/runtime/heap/heap_channel.h"
#include "record/runtime/heap/heap_runtime.h"
#include "record/runtime/raw.h"
#include "record/runtime/writer.h"

#include <fcntl.h>
#include <sys/mman.h>

#define PLACING_STEP_BYTES (UINT64_C(1) << 20)
#define LARGEST_PAGE_BYTES 65536u

struct binary {
	const struct link_map *object;
	const char *path;
	const char *bytes; /* of its file */
	size_t size;
};

/* NULL unless so many items lie in the file. */
static const void *part_of(const struct binary *binary, uint64_t offset, uint64_t count,
			   size_t item_size)
{
	return offset <= binary->size && count <= (binary->size - offset) / item_size
		       ? binary->bytes + offset
		       : NULL;
}

/* It is not if the program was started as an argument of the loader. */
static bool is_the_loaded_file(const struct binary *binary, const Elf64_Ehdr *header)
{
	const Elf64_Phdr *segments =
		part_of(binary, header->e_phoff, header->e_phnum, sizeof *segments);
	for (size_t i = 0; segments && i < header->e_phnum; i++)
		if (segments[i].p_type == PT_DYNAMIC)
			return segments[i].p_vaddr + binary->object->l_addr ==
			       (uintptr_t)binary->object->l_ld;
	return false;
}

static bool find_symbols(const struct binary *binary, uint32_t type,
			 struct allocator_symbols *symbols)
{
	const Elf64_Ehdr *header = part_of(binary, 0, 1, sizeof *header);
	if (!header || !is_the_loaded_file(binary, header))
		return false;
	const Elf64_Shdr *sections =
		part_of(binary, header->e_shoff, header->e_shnum, sizeof *sections);
	for (size_t i = 0; sections && i < header->e_shnum; i++) {
		if (sections[i].sh_type != type || sections[i].sh_link >= header->e_shnum)
			continue;
		const Elf64_Shdr *strings = &sections[sections[i].sh_link];
		symbols->count = sections[i].sh_size / sizeof(Elf64_Sym);
		symbols->entries =
			part_of(binary, sections[i].sh_offset, symbols->count, sizeof(Elf64_Sym));
		symbols->string_bytes = strings->sh_size;
		symbols->strings = part_of(binary, strings->sh_offset, strings->sh_size, 1);
		symbols->of_program = !binary->object->l_prev;
		return symbols->entries && symbols->strings && strings->sh_size &&
		       !symbols->strings[strings->sh_size - 1];
	}
	return false;
}

/* Only below, since a program's heap grows upwards from its end. */
static struct hook_page *map_page_near(uintptr_t addr)
{
	for (uint64_t back = PLACING_STEP_BYTES; back < HOOK_REACH_BYTES && back < addr;
	     back += PLACING_STEP_BYTES) {
		long at = RAW(SYS_mmap, (addr - back) & -(uintptr_t)LARGEST_PAGE_BYTES,
			      HOOK_PAGE_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS,
			      -1);
		if (raw_failed(at))
			break;
		if ((uintptr_t)at - addr + HOOK_REACH_BYTES < 2 * HOOK_REACH_BYTES)
			return (struct hook_page *)at;
		RAW(SYS_munmap, at, HOOK_PAGE_BYTES);
	}
	return NULL;
}

static bool protect(uintptr_t addr, size_t size, int protection)
{
	for (uintptr_t page_bytes = RAW_PAGE_BYTES; page_bytes <= LARGEST_PAGE_BYTES;
	     page_bytes *= 4)
		if (RAW(SYS_mprotect, addr & -page_bytes, size + addr % page_bytes, protection) ==
		    0)
			return true;
	return false;
}

static void flush_instructions(uintptr_t addr, size_t size)
{
#if defined(__aarch64__)
	for (uintptr_t at = addr & -(uintptr_t)4; at < addr + size; at += 4)
		__asm__ volatile("dc cvau, %0\n\tdsb ish\n\tic ivau, %0" : : "r"(at) : "memory");
	__asm__ volatile("dsb ish\n\tisb" : : : "memory");
#else
	(void)addr, (void)size;
#endif
}

/* The first way works where writable code is forbidden, and the second without /proc. */
static bool write_code(long memory_fd, uintptr_t addr, const void *bytes, size_t size)
{
	if (RAW(SYS_pwrite64, memory_fd, bytes, size, addr) == (long)size)
		return true;
	if (!protect(addr, size, PROT_READ | PROT_WRITE | PROT_EXEC))
		return false;
	memcpy((void *)addr, bytes, size);
	flush_instructions(addr, size);
	protect(addr, size, PROT_READ | PROT_EXEC);
	return true;
}

/* An empty function stands for all. */
static void report_unhooked(const struct binary *binary, const char *function)
{
	struct message message;
	if (!message_begin(&message, HEAP_UNHOOKED, 0, sizeof *message.record, MESSAGE_VITAL))
		return;
	message_add(&message, function, strlen(function));
	message_add(&message, " ", 1);
	message_add(&message, binary->object->l_name,
		    binary->object->l_prev ? strlen(binary->object->l_name) : 0);
	message_send(&message);
}

static bool build_page(const struct binary *binary, const struct allocator_functions *functions,
		       struct hook_page *page)
{
	for (size_t i = 0; i < functions->count; i++) {
		const struct allocator_function *function = &functions->items[i];
		uintptr_t bias = binary->object->l_addr,
			  end = function->elf_vaddr + bias + function->size;
		size_t beyond = -end % RAW_PAGE_BYTES;
		struct hook_request request = {
			function, bias, (const uint8_t *)(function->elf_vaddr + bias),
			function->size +
				(beyond < HOOK_LOOKAHEAD_BYTES ? beyond : HOOK_LOOKAHEAD_BYTES),
			flamekit_heap_runtime.handlers};
		if (hook_page_add(page, &request))
			continue;
		if (function->signature.released)
			return false;
		report_unhooked(binary, function->name);
	}
	return true;
}

static bool hook_functions(const struct binary *binary, const struct allocator_functions *functions,
			   struct hook_page *draft)
{
	draft->addr =
		(uintptr_t)map_page_near(functions->items[0].elf_vaddr + binary->object->l_addr);
	draft->count = 0;
	if (!draft->addr || !build_page(binary, functions, draft))
		return false;
	long memory_fd = RAW(SYS_openat, AT_FDCWD, "/proc/self/mem", O_RDWR | O_CLOEXEC);
	bool ok = write_code(memory_fd, draft->addr, draft,
			     (size_t)((char *)&draft->hooks[draft->count] - (char *)draft));
	/* Backwards, so that those that release come first. */
	for (size_t i = draft->count; ok && i--;)
		ok = write_code(memory_fd, draft->hooks[i].patch_addr, draft->hooks[i].patch,
				draft->hooks[i].patch_size);
	if (memory_fd >= 0)
		RAW(SYS_close, memory_fd);
	return ok;
}

static bool map_file(struct binary *binary)
{
	long fd = RAW(SYS_openat, AT_FDCWD, binary->path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	long size = RAW(SYS_lseek, fd, 0, 2 /* SEEK_END */);
	long at = RAW(SYS_mmap, 0, size, PROT_READ, MAP_PRIVATE, fd);
	RAW(SYS_close, fd);
	binary->bytes = (const char *)at;
	binary->size = (size_t)size;
	return !raw_failed(at);
}

void own_hooks_install(const struct link_map *first_object)
{
	struct allocator_functions functions;
	struct hook_page draft;
	for (const struct link_map *object = first_object; object; object = object->l_next) {
		struct binary binary = {object, object->l_prev ? object->l_name : "/proc/self/exe"};
		if (object->l_ld == _DYNAMIC || !binary.path || !map_file(&binary))
			continue;
		struct allocator_symbols symbols;
		if (find_symbols(&binary, SHT_SYMTAB, &symbols) ||
		    find_symbols(&binary, SHT_DYNSYM, &symbols)) {
			allocator_functions_find(&functions, &symbols);
			if (functions.count && !hook_functions(&binary, &functions, &draft))
				report_unhooked(&binary, "");
		}
		RAW(SYS_munmap, binary.bytes, binary.size);
	}
}
