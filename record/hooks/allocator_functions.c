#include "record/hooks/allocator_functions.h"

enum family {
	STANDARD, /* also behind one of `prefixes` */
	JEMALLOC, /* likewise */
	OWN_NAME,
	CPP,
	RUST,
	/* These only tell what kind of binary it is. */
	RUST_DEFAULT, /* there is no #[global_allocator] */
	SANITIZER,
	C_LIBRARY,
};

struct row {
	char name[40];
	uint8_t family;
	struct allocator_signature signature;
};

/* Those that throw come first, since one address may have both kinds of name. Each is followed by
 * its form that does not. */
static const struct row rows[] = {
	{"_Znwm", CPP, {0, 1, 0, ALLOCATOR_THROWS}},
	{"_ZnwmRKSt9nothrow_t", CPP, {0, 1}},
	{"_Znam", CPP, {0, 1, 0, ALLOCATOR_THROWS}},
	{"_ZnamRKSt9nothrow_t", CPP, {0, 1}},
	{"_ZnwmSt11align_val_t", CPP, {0, 1, 0, ALLOCATOR_THROWS}},
	{"_ZnwmSt11align_val_tRKSt9nothrow_t", CPP, {0, 1}},
	{"_ZnamSt11align_val_t", CPP, {0, 1, 0, ALLOCATOR_THROWS}},
	{"_ZnamSt11align_val_tRKSt9nothrow_t", CPP, {0, 1}},
	{"mi_new", OWN_NAME, {0, 1, 0, ALLOCATOR_THROWS}},
	{"mi_new_nothrow", OWN_NAME, {0, 1}},
	{"mi_new_aligned", OWN_NAME, {0, 1, 0, ALLOCATOR_THROWS}},
	{"mi_new_aligned_nothrow", OWN_NAME, {0, 1}},
	{"mi_new_n", OWN_NAME, {0, 2, 1, ALLOCATOR_THROWS}},
	{"mi_mallocn", OWN_NAME, {0, 2, 1}},
	{"mi_new_realloc", OWN_NAME, {1, 2, 0, ALLOCATOR_THROWS}},
	{"mi_realloc", OWN_NAME, {1, 2}},
	{"mi_new_reallocn", OWN_NAME, {1, 3, 2, ALLOCATOR_THROWS}},
	{"mi_reallocn", OWN_NAME, {1, 3, 2}},

	{"malloc", STANDARD, {0, 1}},
	{"calloc", STANDARD, {0, 2, 1}},
	{"realloc", STANDARD, {1, 2}},
	{"reallocarray", STANDARD, {1, 3, 2}},
	{"aligned_alloc", STANDARD, {0, 2}},
	{"memalign", STANDARD, {0, 2}},
	{"posix_memalign", STANDARD, {0, 3, 0, ALLOCATOR_STORES}},
	{"valloc", STANDARD, {0, 1}},
	{"pvalloc", STANDARD, {0, 1}},
	{"free", STANDARD, {1}},
	{"cfree", STANDARD, {1}},
	{"free_sized", STANDARD, {1}},
	{"free_aligned_sized", STANDARD, {1}},

	{"_exit", OWN_NAME, {0, 0, 0, ALLOCATOR_EXITS}},
	{"_Exit", OWN_NAME, {0, 0, 0, ALLOCATOR_EXITS}},
	{"execve", OWN_NAME, {0, 0, 0, ALLOCATOR_EXECUTES}},

	{"mallocx", JEMALLOC, {0, 1}},
	{"rallocx", JEMALLOC, {1, 2}},
	{"dallocx", JEMALLOC, {1}},
	{"sdallocx", JEMALLOC, {1}},

	{"mi_malloc_small", OWN_NAME, {0, 1}},
	{"mi_zalloc", OWN_NAME, {0, 1}},
	{"mi_zalloc_small", OWN_NAME, {0, 1}},
	{"mi_malloc_aligned", OWN_NAME, {0, 1}},
	{"mi_malloc_aligned_at", OWN_NAME, {0, 1}},
	{"mi_zalloc_aligned", OWN_NAME, {0, 1}},
	{"mi_zalloc_aligned_at", OWN_NAME, {0, 1}},
	{"mi_calloc_aligned", OWN_NAME, {0, 2, 1}},
	{"mi_calloc_aligned_at", OWN_NAME, {0, 2, 1}},
	{"mi_reallocf", OWN_NAME, {1, 2, 0, ALLOCATOR_RELEASES_ON_FAILURE}},
	{"mi_realloc_aligned", OWN_NAME, {1, 2}},
	{"mi_realloc_aligned_at", OWN_NAME, {1, 2}},
	{"mi_rezalloc", OWN_NAME, {1, 2}},
	{"mi_rezalloc_aligned", OWN_NAME, {1, 2}},
	{"mi_rezalloc_aligned_at", OWN_NAME, {1, 2}},
	{"mi_recalloc", OWN_NAME, {1, 3, 2}},
	{"mi_recalloc_aligned", OWN_NAME, {1, 3, 2}},
	{"mi_recalloc_aligned_at", OWN_NAME, {1, 3, 2}},
	{"mi_strdup", OWN_NAME, {0, 0, 0, ALLOCATOR_COPIES_STRING}},
	{"mi_strndup", OWN_NAME, {0, 2, 0, ALLOCATOR_COPIES_STRING}},
	{"mi_free_size", OWN_NAME, {1}},
	{"mi_free_aligned", OWN_NAME, {1}},
	{"mi_free_size_aligned", OWN_NAME, {1}},
	{"tc_malloc_skip_new_handler", OWN_NAME, {0, 1}},

	{"_ZdlPv", CPP, {1}},
	{"_ZdaPv", CPP, {1}},
	{"_ZdlPvm", CPP, {1}},
	{"_ZdaPvm", CPP, {1}},
	{"_ZdlPvRKSt9nothrow_t", CPP, {1}},
	{"_ZdaPvRKSt9nothrow_t", CPP, {1}},
	{"_ZdlPvSt11align_val_t", CPP, {1}},
	{"_ZdaPvSt11align_val_t", CPP, {1}},
	{"_ZdlPvmSt11align_val_t", CPP, {1}},
	{"_ZdaPvmSt11align_val_t", CPP, {1}},
	{"_ZdlPvSt11align_val_tRKSt9nothrow_t", CPP, {1}},
	{"_ZdaPvSt11align_val_tRKSt9nothrow_t", CPP, {1}},

	{"__rust_alloc", RUST, {0, 1, 0, ALLOCATOR_RUST_SHIM}},
	{"__rust_alloc_zeroed", RUST, {0, 1, 0, ALLOCATOR_RUST_SHIM}},
	{"__rust_realloc", RUST, {1, 4, 0, ALLOCATOR_RUST_SHIM}},
	{"__rust_dealloc", RUST, {1}},
	{"__rdl_alloc", RUST_DEFAULT},
	{"__sanitizer_get_heap_size", SANITIZER},
	{"__libc_start_main", C_LIBRARY},
};

#define ROW_COUNT (sizeof rows / sizeof *rows)
#define MAX_MATCHES 256

/* Those of jemalloc's usual builds, of its Rust crates, and of mimalloc and tcmalloc. */
static const char prefixes[][8] = {"je_", "_rjem_", "mi_", "tc_"};

struct match {
	const Elf64_Sym *symbol;
	size_t row;
};

struct matches {
	size_t count;
	struct match items[MAX_MATCHES];
	bool has_standard;
	bool has_replacement; /* an allocator that is known by its names */
	bool has_c_library, has_rust_default, has_rust_release;
};

/* What follows the prefix, or NULL. */
static const char *after(const char *name, const char *prefix)
{
	for (; *prefix; name++, prefix++)
		if (*name != *prefix)
			return NULL;
	return name;
}

/* Newer compilers mangle the shims, as in _RNvCs1a2b_7___rustc12___rust_alloc. */
static const char *without_rust_path(const char *name)
{
	const char *rest = after(name, "_RNvCs");
	if (!rest)
		return name;
	while (*rest && *rest != '_')
		rest++;
	if (!(rest = after(rest, "_7___rustc")))
		return name;
	while (*rest >= '0' && *rest <= '9')
		rest++;
	return *rest ? rest + 1 : name;
}

static bool is_named(const char *name, const struct row *row)
{
	const char *rest = after(name, row->name);
	return rest && (!*rest || *rest == '@' || after(rest, ".llvm."));
}

/* Turns away nearly every name at once, since a large program has a million. */
static bool may_match(const char *name)
{
	if (name[0] == '_')
		return name[1] == 'Z'	? name[2] == 'n' || name[2] == 'd'
		       : name[1] == 'R' ? without_rust_path(name) != name
					: name[1] == 'r' || name[1] == 'e' || name[1] == 'E' ||
						  after(name, "__r") || after(name, "__san") ||
						  after(name, "__libc_s");
	for (size_t i = 0; i < sizeof "posix_memalign" && name[i]; i++)
		if (after(name + i, "alloc") || after(name + i, "free") ||
		    after(name + i, "memalign"))
			return true;
	return after(name, "mi_") || after(name, "execve");
}

static void match_symbol(struct matches *matches, const Elf64_Sym *symbol, const char *name)
{
	name = without_rust_path(name);
	const char *bare = NULL;
	for (size_t i = 0; !bare && i < sizeof prefixes / sizeof *prefixes; i++)
		bare = after(name, prefixes[i]);
	for (size_t i = 0; i < ROW_COUNT && matches->count < MAX_MATCHES; i++) {
		enum family family = rows[i].family;
		if (!is_named(name, &rows[i]) &&
		    !(bare && family <= JEMALLOC && is_named(bare, &rows[i])))
			continue;
		matches->has_standard |= family == STANDARD && !bare;
		matches->has_replacement |= bare || family == JEMALLOC || family == SANITIZER;
		matches->has_c_library |= family == C_LIBRARY;
		matches->has_rust_default |= family == RUST_DEFAULT;
		matches->has_rust_release |= family == RUST && !rows[i].signature.size;
		matches->items[matches->count++] = (struct match){symbol, i};
		return;
	}
}

/* The C++ library's own operators, and Rust's shims for a C allocator, only pass calls on. */
static bool is_wanted(const struct matches *matches, enum family family, bool of_program)
{
	if (family == CPP)
		return matches->has_standard && (matches->has_replacement || !of_program);
	if (family == RUST)
		return matches->has_rust_release && !matches->has_rust_default &&
		       !matches->has_replacement;
	return family < RUST_DEFAULT;
}

static uint64_t vaddr_of_row(const struct matches *matches, size_t row)
{
	for (size_t i = 0; i < matches->count; i++)
		if (matches->items[i].row == row)
			return matches->items[i].symbol->st_value;
	return 0;
}

static void add_function(struct allocator_functions *found, const struct matches *matches,
			 const struct match *match, const struct allocator_symbols *symbols)
{
	const Elf64_Sym *symbol = match->symbol;
	for (size_t i = 0; i < found->count; i++)
		if (found->items[i].elf_vaddr == symbol->st_value)
			return;
	struct allocator_function function = {symbol->st_value, symbol->st_size, 0,
					      rows[match->row].signature,
					      symbols->strings + symbol->st_name};
	if (function.signature.traits & ALLOCATOR_THROWS)
		function.nothrow_vaddr = vaddr_of_row(matches, match->row + 1);
	if (symbols->of_program && rows[match->row].family == STANDARD && !matches->has_replacement)
		function.signature.traits |= ALLOCATOR_MAY_SPARE_REGISTERS;
	if (found->count < ALLOCATOR_MAX_FUNCTIONS)
		found->items[found->count++] = function;
}

void allocator_functions_find(struct allocator_functions *found,
			      const struct allocator_symbols *symbols)
{
	struct matches matches = {0};
	for (size_t i = 0; i < symbols->count; i++) {
		const Elf64_Sym *symbol = &symbols->entries[i];
		if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF &&
		    symbol->st_size && symbol->st_name < symbols->string_bytes &&
		    may_match(symbols->strings + symbol->st_name))
			match_symbol(&matches, symbol, symbols->strings + symbol->st_name);
	}
	found->count = 0;
	found->has_own_names = matches.has_replacement;
	found->has_c_library = matches.has_c_library;
	bool releases = false;
	for (size_t row = 0; row < ROW_COUNT; row++) {
		for (size_t i = 0; i < matches.count; i++) {
			if (matches.items[i].row != row ||
			    !is_wanted(&matches, rows[row].family, symbols->of_program))
				continue;
			add_function(found, &matches, &matches.items[i], symbols);
			releases |= rows[row].signature.released && !rows[row].signature.size;
		}
	}
	/* A lone reallocarray() or je_malloc() is a wrapper, but a static program may never free.
	 */
	if (!releases && !(symbols->of_program && matches.has_standard))
		found->count = 0;
}
