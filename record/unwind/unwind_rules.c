#include "record/unwind/unwind_rules.h"

#include "record/unwind/x86_way_out.h"

#define WORD ((int32_t)sizeof(uint64_t))
/* glibc's loader has no tables for its entry, which also calls the constructors. */
#define ENTRY_CODE_BYTES 96
#define MAX_SHAPE_BYTES 9
#define MAX_PROLOGUE_ROWS 64
#define MAX_BYTES_BEFORE_PROLOGUE 24

struct module_tables {
	bool has_eh_frame, has_debug_frame; /* whether we have looked */
	struct cfi_table *eh_frame, *debug_frame;
	struct intmap by_place; /* indexes `sites` */
	ARRAY(const struct site *) sites;
	struct arena arena;
};

static const struct site frame_pointer_site = {SITE_FRAME_POINTER};
static const struct site unknown_site = {SITE_UNKNOWN};

static void release_tables(struct module_tables *tables)
{
	cfi_table_free(tables->eh_frame);
	cfi_table_free(tables->debug_frame);
	free(tables->sites.items);
	intmap_release(&tables->by_place);
	arena_release(&tables->arena);
	*tables = (struct module_tables){0};
}

void unwind_rules_release(struct unwind_rules *rules)
{
	for (size_t i = 0; i < rules->modules.count; i++)
		release_tables(&rules->modules.items[i]);
	free(rules->modules.items);
}

void unwind_rules_forget(struct unwind_rules *rules, const struct module *module)
{
	if (module_index(module) < rules->modules.count)
		release_tables(&rules->modules.items[module_index(module)]);
}

static struct module_tables *tables_of(struct unwind_rules *rules, const struct module *module)
{
	uint32_t index = module_index(module);
	while (rules->modules.count <= index)
		ARRAY_PUSH(&rules->modules, (struct module_tables){0});
	return &rules->modules.items[index];
}

/* On aarch64, the tables of glibc's resolver leave out the two words that the PLT has pushed. That
 * puts the return address above the frame, where no function keeps it. */
static void mend_resolver(const struct arch *arch, struct cfi_rule *rule)
{
	if (arch->link == arch->pc || rule->cfa_register != arch->sp || rule->is_signal_frame ||
	    rule->cfa_expression.count || unwind_rule_slot(rule, arch->link) != WORD)
		return;
	rule->cfa_offset += 2 * WORD;
	for (size_t i = 0; i < rule->saved_count; i++)
		if (rule->saved[i].location == CFI_AT_OFFSET)
			rule->saved[i].offset -= 2 * WORD;
}

static bool compile(struct unwind_rules *rules, struct unwind_place place, struct cfi_rule *rule)
{
	struct module_tables *tables = tables_of(rules, place.module);
	if (!tables->has_eh_frame)
		tables->eh_frame = cfi_table_of_file(rules->arch, module_file_bytes(place.module));
	tables->has_eh_frame = true;
	if (cfi_compile(tables->eh_frame, place.elf_vaddr, rule)) {
		mend_resolver(rules->arch, rule);
		return true;
	}
	if (!tables->has_debug_frame)
		tables->debug_frame =
			cfi_table_of_debug_frame(rules->arch, module_debug_frame(place.module));
	tables->has_debug_frame = true;
	return cfi_compile(tables->debug_frame, place.elf_vaddr, rule);
}

static void add_slot(struct cfi_rule *rule, unsigned number, int32_t offset)
{
	rule->saved[rule->saved_count++] = (struct cfi_saved){number, CFI_AT_OFFSET, offset};
}

/* For code that has only pushed some bytes since it was called. */
static struct cfi_rule rule_after_call(const struct arch *arch, unsigned pushed)
{
	struct cfi_rule rule = {
		.cfa_register = arch->sp, .cfa_offset = pushed, .return_register = arch->link};
	if (arch->link == arch->pc) {
		rule.cfa_offset += WORD;
		add_slot(&rule, arch->pc, -WORD);
	}
	return rule;
}

static struct cfi_rule rule_of_signal_frame(const struct arch *arch)
{
	struct cfi_rule rule = {
		.cfa_register = arch->sp, .return_register = arch->pc, .is_signal_frame = true};
	for (unsigned number = 0; number <= arch->pc; number++)
		add_slot(&rule, number, arch->signal_slots[number] * WORD);
	return rule;
}

bool unwind_place_is_start(struct unwind_place place)
{
	static const char *const starts[] = {
		"_start",
		"_start_c",
		"__libc_start_main",
		"start_thread",
		"__libc_start_call_main",
		"libc_start_main_stage2",
		"clone",
		"__clone",
		"__start_context",
		"__startcontext",
		"runtime.goexit",
		"runtime.goexit.abi0",
		"runtime.mstart.abi0",
		"runtime.rt0_go.abi0",
		"runtime.mstart",
		"runtime.rt0_go",
	};
	uint64_t start;
	struct span name = span_of(
		place.module ? module_symbol_at(place.module, place.elf_vaddr, &start) : NULL);
	name = span_cut(&name, '@');
	for (size_t i = 0; i < COUNT_OF(starts); i++)
		if (span_is(name, starts[i]))
			return true;
	return false;
}

static void infer_from_prologue(const struct arch *arch, struct unwind_place place,
				bool interrupted, struct site *site)
{
	const char *name = module_symbol_at(place.module, place.elf_vaddr, &site->function_start);
	enum frame_state state = FP_UNKNOWN;
	if (name)
		state = arch->frame_state(module_code(place.module, site->function_start),
					  place.elf_vaddr + !interrupted - site->function_start);
	/* V8's built-ins are generated code that is linked into node. They set a frame to call. */
	if (!interrupted && span_starts(span_of(name), "Builtins_"))
		state = FP_SET;
	site->kind = state == FP_SET ? SITE_FRAME_POINTER : SITE_UNKNOWN;
	site->rule = rule_after_call(arch, state == FP_PUSHED ? WORD : 0);
	if (interrupted && (state == FP_NOT_SET || state == FP_PUSHED))
		site->kind = SITE_LIKELY_RULE;
	if (site->kind == SITE_UNKNOWN && arch == &arch_x86_64 &&
	    x86_way_out(place.module, place.elf_vaddr + !interrupted, &site->rule))
		site->kind = SITE_TRACED_RULE;
}

static bool is_go_function(struct unwind_place place, const char *name)
{
	uint64_t start;
	struct span symbol = span_of(module_symbol_at(place.module, place.elf_vaddr, &start));
	span_eat_end(&symbol, ".abi0");
	return span_is(symbol, name);
}

/* Go saves the frame pointer just below the return address, which its .debug_frame does not say. On
 * aarch64 it keeps that address at the bottom of the frame instead.
 *
 * Three functions make their calls on the scheduler's stack. Two never return, and so start it.
 * From the third, only the frame pointer leads back to the goroutine. */
static bool know_go_frame(const struct arch *arch, struct unwind_place place, bool interrupted,
			  struct site *site)
{
	uint32_t size;
	if (!module_go_frame_size(place.module, place.elf_vaddr, &size))
		return false;
	struct cfi_rule *rule = &site->rule;
	*rule = rule_after_call(arch, size);
	rule->is_root = unwind_place_is_start(place) ||
			(!interrupted && (is_go_function(place, "runtime.mcall") ||
					  is_go_function(place, "runtime.morestack")));
	if (arch->link != arch->pc) {
		if (size)
			add_slot(rule, arch->link, -(int32_t)size);
		return true;
	}
	site->keeps_frame_pointer = !interrupted;
	site->has_left_stack = !interrupted && is_go_function(place, "runtime.systemstack");
	if (site->has_left_stack) {
		rule->cfa_register = arch->fp;
		rule->cfa_offset = 2 * WORD;
	}
	if (size || site->has_left_stack)
		add_slot(rule, arch->fp, -2 * WORD);
	return true;
}

static bool is_entry_code(struct unwind_rules *rules, struct unwind_place place)
{
	struct unwind_place entry = {place.module, module_entry_vaddr(place.module)};
	struct cfi_rule unused;
	return entry.elf_vaddr && place.elf_vaddr - entry.elf_vaddr < ENTRY_CODE_BYTES &&
	       !compile(rules, entry, &unused);
}

/* Whether code of some shape starts a little before the place, and does not end before it. */
static bool is_within(struct unwind_place place, bool (*has_shape)(struct span code))
{
	for (size_t back = 0; has_shape && back <= MAX_SHAPE_BYTES; back++) {
		struct span code = module_code(place.module, place.elf_vaddr - back);
		if (has_shape(code))
			return !back || !has_shape(span_take(code, back - 1));
	}
	return false;
}

/* While the kernel is at work on the return, the thread stands just past its last instruction. */
static bool is_returning_from_signal(const struct arch *arch, struct unwind_place place)
{
	uint64_t start;
	return is_within(place, arch->is_signal_return) &&
	       (!module_symbol_at(place.module, place.elf_vaddr, &start) ||
		start != place.elf_vaddr);
}

/* The places that C libraries leave out of their tables, and where threads spend much time. */
static bool know_gap_in_tables(const struct arch *arch, struct unwind_place place,
			       struct site *site)
{
	if (is_returning_from_signal(arch, place))
		*site = (struct site){SITE_RULE, .rule = rule_of_signal_frame(arch)};
	else if (is_within(place, arch->is_clone_call))
		*site = (struct site){SITE_CLONE, .rule = rule_after_call(arch, 0)};
	else
		return false;
	return true;
}

static void work_out(struct unwind_rules *rules, struct unwind_place place, bool interrupted,
		     struct site *site)
{
	const struct arch *arch = rules->arch;
	struct unwind_place next = {place.module, place.elf_vaddr + !interrupted};
	size_t plt_offset;
	struct span plt = module_plt_at(place.module, place.elf_vaddr, &plt_offset);

	site->kind = SITE_RULE;
	/* These come before the tables: aarch64's describe only part of a signal frame, musl's
	 * cover it with another function's, and mold's stubs do not fit those of other linkers. */
	if (arch->is_signal_return(module_code(next.module, next.elf_vaddr)))
		site->rule = rule_of_signal_frame(arch);
	else if (plt.len && interrupted)
		site->rule = rule_after_call(arch, arch->plt_pushed(plt, plt_offset));
	else if (know_go_frame(arch, place, interrupted, site) ||
		 compile(rules, place, &site->rule) ||
		 (interrupted && know_gap_in_tables(arch, place, site)))
		return;
	else if (is_entry_code(rules, place) || (!interrupted && unwind_place_is_start(place)))
		site->rule = (struct cfi_rule){.is_root = true};
	else if (!interrupted && unwind_place_is_start(next))
		*site = (struct site){SITE_RULE, true, .rule.is_root = true};
	else
		infer_from_prologue(arch, place, interrupted, site);
}

const struct site *unwind_rules_find(struct unwind_rules *rules, struct unwind_place place,
				     bool interrupted)
{
	if (!place.module || module_kind(place.module) == MODULE_JIT)
		return &frame_pointer_site;
	struct module_tables *tables = tables_of(rules, place.module);
	uint64_t key = place.elf_vaddr << 1 | interrupted;
	uint32_t found = intmap_get(&tables->by_place, key);
	if (found != INTMAP_NONE)
		return tables->sites.items[found];
	if (module_machine(place.module) != rules->arch->elf_machine)
		return &unknown_site;

	struct site site = {0};
	work_out(rules, place, interrupted, &site);
	site.is_trampoline |= site.rule.is_signal_frame && !interrupted;
	size_t size =
		offsetof(struct site, rule.saved) + site.rule.saved_count * sizeof *site.rule.saved;
	const struct site *kept = memcpy(arena_alloc(&tables->arena, size), &site, size);
	intmap_put(&tables->by_place, key, tables->sites.count);
	ARRAY_PUSH(&tables->sites, kept);
	return kept;
}

int32_t unwind_rule_slot(const struct cfi_rule *rule, unsigned number)
{
	for (size_t i = 0; i < rule->saved_count; i++)
		if (rule->saved[i].number == number && rule->saved[i].location == CFI_AT_OFFSET)
			return rule->saved[i].offset;
	return 0;
}

/* The prologue is where the tables change from the stack pointer to the frame pointer. */
struct prologue unwind_rules_prologue(struct unwind_rules *rules, struct unwind_place place,
				      const struct cfi_rule *rule)
{
	const struct arch *arch = rules->arch;
	int64_t pushed = rule->cfa_offset;
	for (size_t i = 0; i < rule->saved_count; i++)
		if (rule->saved[i].location == CFI_AT_OFFSET &&
		    -(int64_t)rule->saved[i].offset > pushed)
			pushed = -(int64_t)rule->saved[i].offset;

	for (int row = 0; row < MAX_PROLOGUE_ROWS; row++) {
		uint64_t start = rule->start_vaddr;
		struct unwind_place before = {place.module, start - 1};
		const struct site *site = unwind_rules_find(rules, before, true);
		if (site->kind != SITE_RULE || site->rule.start_vaddr >= start)
			break;
		rule = &site->rule;
		/* An epilogue goes back to the stack pointer too, but with nothing pushed. */
		if (rule->cfa_register != arch->sp || rule->cfa_offset <= WORD)
			continue;
		pushed = rule->cfa_offset > pushed ? rule->cfa_offset : pushed;
		return (struct prologue){
			pushed + arch->reserved_bytes(module_code(place.module, start)),
			start > MAX_BYTES_BEFORE_PROLOGUE ? start - MAX_BYTES_BEFORE_PROLOGUE : 0};
	}
	return (struct prologue){pushed};
}
