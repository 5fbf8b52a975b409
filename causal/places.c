#include "causal/places.h"

#include "core/base/self.h"

#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define WORD ((int32_t)sizeof(uint64_t))

void places_release(struct places *places)
{
	free(places->mappings.items);
}

static struct code_mapping open_mapping(struct places *places, const struct event_mmap *map)
{
	struct code_mapping mapping = {map->start, map->end, map->file_offset};
	if (!span_starts(map->path, "/") && !span_is(map->path, "[vdso]"))
		return mapping;
	char *path = mem_strndup(map->path.ptr, map->path.len);
	struct module_request request = {.path = path,
					 .inode = map->inode,
					 .pid = places->pid,
					 .start = map->start,
					 .end = map->end};
	mapping.module = catalogue_open(places->catalogue, &request);
	mapping.is_runtime = span_starts(span_base_name(map->path), "libflamekit-causal.so");
	free(path);
	return mapping;
}

static void read_mappings(struct places *places)
{
	struct buffer text = {0};
	places->mappings.count = 0;
	struct span rest = procfs_read_maps(&text, places->pid) ? buffer_span(&text) : SPAN("");
	for (struct procfs_mapping found; procfs_next_mapping(&rest, &found);) {
		if (!found.executable)
			continue;
		struct code_mapping mapping = open_mapping(places, &found.map);
		ARRAY_PUSH(&places->mappings, mapping);
	}
	buffer_release(&text);
}

static uint64_t hash_binary(const struct module *module)
{
	const struct build_id *id = module_build_id(module);
	struct stat status;
	if (id->size)
		return hash_bytes((struct span){(const char *)id->bytes, id->size});
	return stat(module_path(module), &status) == 0 ? hash_u64(status.st_mtime) ^ status.st_size
						       : 0;
}

static bool is_installed(const struct module *module)
{
	struct span path = span_of(module_path(module));
	return span_starts(path, "/usr/lib") || span_starts(path, "/lib");
}

/* Libraries of the system are left out of the build, and so are those that are opened later. */
static void identify_program(struct places *places)
{
	char link[64], path[PATH_MAX];
	snprintf(link, sizeof link, "/proc/%d/exe", places->pid);
	ssize_t len = readlink(link, path, sizeof path);
	struct span program_path = {path, len > 0 ? (size_t)len : 0};
	span_eat_end(&program_path, " (deleted)");
	struct module *program = NULL;
	uint64_t build = 0;
	for (size_t i = 0; i < places->mappings.count; i++) {
		const struct code_mapping *mapping = &places->mappings.items[i];
		if (!mapping->module || mapping->is_runtime ||
		    module_kind(mapping->module) != MODULE_FILE)
			continue;
		if (span_is(program_path, module_path(mapping->module)))
			program = mapping->module;
		if (mapping->module == program || !is_installed(mapping->module))
			build += hash_binary(mapping->module);
	}
	if (!program || program == places->program)
		return;
	places->program = program;
	places->build = build;
	places->start_ns = self_now_ns();
	places->start_delay_ns = places->shared->ledger.total;
	survey_forget_samples(places->survey);
}

static const struct code_mapping *find_mapping(const struct places *places, uint64_t runtime_addr)
{
	for (size_t i = 0; i < places->mappings.count; i++) {
		const struct code_mapping *mapping = &places->mappings.items[i];
		if (runtime_addr >= mapping->start && runtime_addr < mapping->end)
			return mapping;
	}
	return NULL;
}

static const struct code_mapping *locate(struct places *places, uint64_t runtime_addr)
{
	uint32_t generation = places->shared->generation;
	bool is_new = generation != places->generation;
	if (is_new || !find_mapping(places, runtime_addr)) {
		places->generation = generation;
		places->pid = places->shared->owner_pid;
		read_mappings(places);
	}
	if (is_new && !places->program_is_final)
		identify_program(places);
	return find_mapping(places, runtime_addr);
}

static int32_t slot_of(const struct cfi_rule *rule, unsigned number)
{
	int32_t offset = unwind_rule_slot(rule, number);
	return offset ? offset : STEP_IN_REGISTER;
}

static struct step step_of_rule(const struct arch *arch, const struct cfi_rule *rule)
{
	struct step step = {STEP_UNKNOWN, rule->cfa_offset, slot_of(rule, rule->return_register),
			    slot_of(rule, arch->fp)};
	int32_t stored_at;
	if (rule->is_root) {
		step.kind = STEP_ROOT;
	} else if (rule->is_signal_frame) {
		step.kind = STEP_SIGNAL;
		step.frame_offset = arch == &arch_aarch64 ? sizeof(siginfo_t) : 0;
	} else if (cfi_cfa_is_stored(rule, arch->fp, &stored_at)) {
		step.kind = STEP_THROUGH_FP;
		step.frame_offset = stored_at;
		step.fp_offset = STEP_AT_FP;
	} else if (!rule->cfa_expression.count && rule->cfa_register == arch->sp) {
		step.kind = STEP_FROM_SP;
	} else if (!rule->cfa_expression.count && rule->cfa_register == arch->fp) {
		step.kind = STEP_FROM_FP;
	}
	return step;
}

static struct step step_at(struct places *places, struct unwind_place place, bool interrupted)
{
	const struct site *site = unwind_rules_find(places->rules, place, interrupted);
	if (site->kind == SITE_RULE || site->kind == SITE_LIKELY_RULE)
		return step_of_rule(places->rules->arch, &site->rule);
	if (site->kind == SITE_FRAME_POINTER)
		return (struct step){STEP_FROM_FP, 2 * WORD, -WORD, -2 * WORD};
	return (struct step){unwind_place_is_start(place) ? STEP_ROOT : STEP_UNKNOWN};
}

static void answer(struct places *places, uint64_t key)
{
	struct shared *shared = places->shared;
	_Atomic uint32_t *bucket = shared_bucket(shared, key);
	if (places->count + 1 == SHARED_PLACES)
		shared->places_full = true;
	if (*bucket || places->count + 1 == SHARED_PLACES)
		return;
	uint64_t runtime_addr = key & PLACE_ADDRESS_MASK;
	const struct code_mapping *mapping = locate(places, runtime_addr);
	struct unwind_place place = {mapping ? mapping->module : NULL, runtime_addr};
	if (place.module)
		place.elf_vaddr = module_elf_vaddr(place.module, runtime_addr - mapping->start +
									 mapping->file_offset);
	survey_add_place(places->survey, mapping && !mapping->is_runtime ? place.module : NULL,
			 place.elf_vaddr);

	uint32_t index = ++places->count;
	struct place *entry = &shared->places[index];
	entry->key = key;
	if (mapping)
		entry->step = step_at(places, place, key & PLACE_INTERRUPTED);
	entry->selected = survey_place_is_in(places->survey, index, places->selected);
	*bucket = index;
}

static void answer_questions(struct places *places)
{
	struct shared *shared = places->shared;
	bool any = false;
	for (size_t i = 0; i < SHARED_QUESTIONS; i++) {
		uint64_t key = shared->questions[i] ? atomic_exchange(&shared->questions[i], 0) : 0;
		if (key)
			answer(places, key);
		any |= key != 0;
	}
	if (any) {
		shared->answers++;
		syscall(SYS_futex, &shared->answers, FUTEX_WAKE, INT_MAX);
	}
}

/* A slot that is still being filled is waited for, until the ring is half full behind it. */
static void take_samples(struct places *places)
{
	struct shared *shared = places->shared;
	uint64_t end = shared->sample_count, now_ns = self_now_ns();
	if (end - places->samples_taken > SHARED_SAMPLES)
		places->samples_taken = end - SHARED_SAMPLES;
	uint64_t resume = end;
	for (uint64_t at = places->samples_taken; at != end; at++) {
		struct shared_sample *sample = &shared->samples[at % SHARED_SAMPLES];
		uint32_t slot = sample->slot;
		if (slot == SLOT_FULL) {
			survey_add_sample(places->survey, sample, now_ns);
			sample->slot = SLOT_EMPTY;
		} else if (slot == SLOT_FILLING && resume == end && end - at < SHARED_SAMPLES / 2) {
			resume = at;
		}
	}
	places->samples_taken = resume;
}

void places_serve(struct places *places)
{
	answer_questions(places);
	take_samples(places);
}

void places_select(struct places *places, name_id code)
{
	places->selected = code;
	for (uint32_t index = 1; index <= places->count; index++)
		places->shared->places[index].selected =
			survey_place_is_in(places->survey, index, code);
}
