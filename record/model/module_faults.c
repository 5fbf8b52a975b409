#include "record/model/module_faults.h"

#include "record/model/diagnosis.h"
#include "record/model/naming.h"
#include "record/model/options.h"
#include "record/unwind/unwind_rules.h"

/* Smaller faults show only in the summary's shares, and in the graph itself. */
#define NOTABLE_PERCENT 1.0
#define MAX_NAMES_LISTED 4
#define MAX_NOTES_ON_NAMES 4

/* Weights of the stacks that have each trait. */
struct tally {
	struct suspect suspect;
	uint64_t present;
	uint64_t unnamed_anywhere, unnamed_leaf;
	uint64_t inferred, inferred_in_waits;
	uint64_t cut[UNWIND_END_COUNT], cut_despite_frame_pointers, cut_at_handler;
	/* The stack that was last counted in each, plus one. */
	size_t present_mark, unnamed_mark;
};

enum fault_kind {
	FAULT_CUT,
	FAULT_INFERRED,
	FAULT_INFERRED_IN_WAIT,
	FAULT_UNNAMED_LEAF,
	FAULT_UNNAMED_CALLER,
	FAULT_DETAIL,
};

/* Modules that have the same fault, for the same cause, and the same remedy. */
struct fault {
	enum fault_kind kind;
	enum remedy remedy;
	char *cause;	       /* as it is told of the first module */
	const char *cause_key; /* its end, after that module's path */
	uint64_t weight;
	size_t module_count;
	struct module *modules[MAX_NAMES_LISTED];
};

struct report {
	const struct recording *recording;
	struct tally *tallies;
	size_t tally_count;
	ARRAY(struct fault) faults;
	struct unwind_rules rules;
	struct buffer text;
};

static double percent(const struct report *report, uint64_t weight)
{
	uint64_t total = report->recording->total_weight;
	return weight ? 100.0 * (double)(weight < total ? weight : total) / (double)total : 0;
}

bool module_faults_is_unnamed(const struct recording *recording, uint32_t frame)
{
	uint32_t address = recording->frames.items[frame].address;
	return !naming_get(recording->naming, address).frames[0].name;
}

static struct span short_name(const struct module *module)
{
	return module ? span_base_name(span_of(module_path(module))) : SPAN("unmapped memory");
}

/* Counting */

static struct tally *tally_of(struct report *report, struct module *module)
{
	struct tally *tally = &report->tallies[module ? module_index(module) + 1 : 0];
	tally->suspect.module = module;
	return tally;
}

static enum runtime runtime_of(const struct recording *recording,
			       const struct recording_stack *stack)
{
	const struct recording_thread *thread = &recording->threads.items[stack->thread];
	enum runtime runtime = diagnosis_runtime(
		span_of(thread->process_name ? thread->process_name : thread->name));
	for (uint32_t at = stack->leaf; !runtime && at != RECORDING_NONE;) {
		const struct recording_frame *frame = &recording->frames.items[at];
		runtime = diagnosis_runtime(
			short_name(recording->addresses.items[frame->address].module));
		at = frame->caller;
	}
	return runtime;
}

/* NULL for code that is not in a binary, or that we cannot unwind. */
static const struct site *site_of(struct report *report, uint32_t frame)
{
	const struct recording *recording = report->recording;
	struct recording_address at =
		recording->addresses.items[recording->frames.items[frame].address];
	if (!at.module || module_kind(at.module) > MODULE_VDSO || !recording->arch)
		return NULL;
	return unwind_rules_find(&report->rules, (struct unwind_place){at.module, at.elf_vaddr},
				 false);
}

static bool keeps_frame_pointer(struct report *report, uint32_t frame)
{
	const struct arch *arch = report->recording->arch;
	const struct site *site = site_of(report, frame);
	if (!site || site->kind != SITE_RULE)
		return site && site->kind == SITE_FRAME_POINTER;
	return arch->link == arch->pc ? site->rule.cfa_register == arch->fp
				      : unwind_rule_slot(&site->rule, arch->fp) != 0;
}

static bool is_signal_frame(struct report *report, uint32_t frame)
{
	const struct site *site = site_of(report, frame);
	return site && site->kind == SITE_RULE && site->rule.is_signal_frame;
}

/* If the module has tables for all its frames, it was a register that had to be guessed. */
static bool lacks_tables(struct report *report, const struct recording_stack *stack)
{
	const struct recording *recording = report->recording;
	for (uint32_t at = stack->leaf; at != RECORDING_NONE;
	     at = recording->frames.items[at].caller) {
		if (recording->addresses.items[recording->frames.items[at].address].module !=
		    stack->inferred_in)
			continue;
		const struct site *site = site_of(report, at);
		if (!site || site->kind != SITE_RULE)
			return true;
	}
	return false;
}

static void tally_stack(struct report *report, size_t index)
{
	const struct recording *recording = report->recording;
	const struct recording_stack *stack = &recording->stacks.items[index];
	struct tally *tally = &report->tallies[0];
	uint32_t outermost = RECORDING_NONE, its_callee = RECORDING_NONE;
	for (uint32_t at = stack->leaf; at != RECORDING_NONE;) {
		const struct recording_frame *frame = &recording->frames.items[at];
		struct module *module = recording->addresses.items[frame->address].module;
		tally = tally_of(report, module);
		if (tally->present_mark != index + 1) {
			tally->present += stack->weight;
			if (module && module_kind(module) == MODULE_JIT && !tally->suspect.runtime)
				tally->suspect.runtime = runtime_of(recording, stack);
		}
		tally->present_mark = index + 1;
		if (tally->unnamed_mark != index + 1 && module_faults_is_unnamed(recording, at)) {
			tally->unnamed_mark = index + 1;
			tally->unnamed_anywhere += stack->weight;
			tally->unnamed_leaf += at == stack->leaf ? stack->weight : 0;
		}
		its_callee = outermost;
		outermost = at;
		at = frame->caller;
	}
	/* What was interrupted is named by the signal frame, but its own stack was not copied. */
	bool at_handler = (stack->end == UNWIND_COPY_SHORT || stack->end == UNWIND_COPY_HOLE) &&
			  its_callee != RECORDING_NONE && is_signal_frame(report, its_callee);
	*(at_handler ? &tally->cut_at_handler : &tally->cut[stack->end]) += stack->weight;
	if (stack->end == UNWIND_COPY_SHORT && !at_handler && outermost != RECORDING_NONE &&
	    keeps_frame_pointer(report, outermost))
		tally->cut_despite_frame_pointers += stack->weight;
	if (stack->inferred_in) {
		tally = tally_of(report, stack->inferred_in);
		bool for_registers = stack->blocked && !lacks_tables(report, stack);
		*(for_registers ? &tally->inferred_in_waits : &tally->inferred) += stack->weight;
	}
}

static int compare_tallies(const void *left, const void *right)
{
	const struct tally *a = left, *b = right;
	if (a->unnamed_leaf != b->unnamed_leaf)
		return a->unnamed_leaf > b->unnamed_leaf ? -1 : 1;
	return (a->present < b->present) - (a->present > b->present);
}

/* Finding faults */

static void add_fault(struct report *report, enum fault_kind kind, struct module *module,
		      uint64_t weight, const char *cause, enum remedy remedy)
{
	const char *path = module ? strstr(cause, module_path(module)) : NULL;
	size_t key_offset = path ? (size_t)(path - cause) + strlen(module_path(module)) : 0;
	struct fault *fault = ARRAY_RESERVE(&report->faults, 1),
		     *end = fault + report->faults.count;
	while (fault != end && (fault->kind != kind || fault->remedy != remedy ||
				strcmp(fault->cause_key, cause + key_offset) != 0))
		fault++;
	if (fault == end) {
		char *copy = mem_strdup(cause);
		ARRAY_PUSH(&report->faults, (struct fault){kind, remedy, copy, copy + key_offset});
		fault = &report->faults.items[report->faults.count - 1];
	}
	fault->weight += weight;
	if (fault->module_count < MAX_NAMES_LISTED)
		fault->modules[fault->module_count] = module;
	fault->module_count++;
}

static void find_cuts(struct report *report, const struct tally *tally)
{
	struct module *module = tally->suspect.module;
	bool is_absent =
		module && module_kind(module) == MODULE_FILE && !module_file_bytes(module).len;
	if (tally->cut_at_handler)
		add_fault(report, FAULT_CUT, module, tally->cut_at_handler,
			  "a signal handler ran on another stack", REMEDY_NONE);
	if (tally->present && diagnosis_lacks_java_frames(report->recording, tally->suspect))
		add_fault(report, FAULT_DETAIL, module, tally->present,
			  "Compiled Java code keeps no frame pointers, so callers may be missing.",
			  REMEDY_FRAME_POINTERS_JAVA);
	for (enum unwind_end end = UNWIND_ROOT + 1; end < UNWIND_END_COUNT; end++) {
		if (!tally->cut[end])
			continue;
		enum remedy remedy =
			diagnosis_of_cut(report->recording, tally->suspect, end,
					 tally->cut_despite_frame_pointers > tally->cut[end] / 2);
		const char *cause = unwind_end_text(end);
		if (end == UNWIND_NO_CFI && is_absent)
			cause = "the binary is not at hand";
		else if (end == UNWIND_NO_CFI && !module)
			cause = "its mapping was not seen";
		else if (end == UNWIND_COPY_SHORT && report->recording->options->heap)
			cause = "--heap copies 256 KiB of a stack";
		add_fault(report, FAULT_CUT, module, tally->cut[end], cause, remedy);
	}
}

static void find_inference(struct report *report, const struct tally *tally)
{
	const struct recording *recording = report->recording;
	if (tally->inferred)
		add_fault(report, FAULT_INFERRED, tally->suspect.module, tally->inferred, "",
			  diagnosis_of_cut(recording, tally->suspect, UNWIND_NO_CFI, false));
	if (tally->inferred_in_waits)
		add_fault(report, FAULT_INFERRED_IN_WAIT, tally->suspect.module,
			  tally->inferred_in_waits, "",
			  remedy_if_unprivileged(recording, REMEDY_ROOT));
}

/* Nearly every stack passes through an unnamed function of a distribution's C library, and nobody
 * needs to be told so unless the time is spent in it. */
static bool is_from_distribution(const struct module *module)
{
	return module_kind(module) == MODULE_VDSO || module_is_packaged(module);
}

static void find_lacking_names(struct report *report, const struct tally *tally)
{
	const struct symbol_options *options = &report->recording->options->naming.symbols;
	struct module *module = tally->suspect.module;
	if (!module || !tally->present)
		return;
	enum module_status status = module_status(module);
	bool is_notable = percent(report, tally->present) >= NOTABLE_PERCENT;
	bool matters = !is_from_distribution(module) || status >= MODULE_CORRUPT;
	bool lacks_detail = module_kind(module) == MODULE_FILE && status != MODULE_COMPLETE &&
			    (!options->no_inline || options->lines);
	/* Many small binaries can add up, so they count unless they would drown a larger fault. */
	bool is_leaf = is_notable ? percent(report, tally->unnamed_leaf) >= NOTABLE_PERCENT
				  : tally->unnamed_leaf > 0;
	enum fault_kind kind = FAULT_DETAIL;
	uint64_t weight = tally->present;
	if (is_leaf) {
		kind = FAULT_UNNAMED_LEAF;
		weight = tally->unnamed_leaf;
	} else if (is_notable && matters && status >= MODULE_STRIPPED &&
		   percent(report, tally->unnamed_anywhere) >= NOTABLE_PERCENT) {
		kind = FAULT_UNNAMED_CALLER;
		weight = tally->unnamed_anywhere;
	} else if (!is_notable || (!(matters && lacks_detail) && !module_is_doubtful(module))) {
		return;
	}
	report->text.len = 0;
	module_explain(module, &report->text);
	if (report->text.len || kind != FAULT_DETAIL)
		add_fault(report, kind, module, weight, buffer_string(&report->text),
			  diagnosis_of_names(report->recording, tally->suspect));
}

/* Telling of them */

static void add_names(struct buffer *text, const struct fault *fault, size_t first)
{
	size_t listed =
		fault->module_count < MAX_NAMES_LISTED ? fault->module_count : MAX_NAMES_LISTED;
	if (!fault->remedy && listed > first + 1)
		listed = first + 1;
	for (size_t i = first; i < listed; i++)
		buffer_printf(text, "%s%.*s",
			      i == first		     ? ""
			      : i + 1 == fault->module_count ? " and "
							     : ", ",
			      SPAN_ARG(short_name(fault->modules[i])));
	if (listed < fault->module_count)
		buffer_printf(text, " and %zu more", fault->module_count - listed);
}

static void describe(struct buffer *text, const struct fault *fault, double share)
{
	static const struct {
		const char *before_share, *before_names, *after_names;
	} phrases[] = {
		[FAULT_CUT] = {"", "of the stacks are cut short in ", ": "},
		[FAULT_INFERRED] =
			{"In ", "of the stacks a caller in ",
			 " was inferred without unwind tables, so a frame may be missing."},
		[FAULT_INFERRED_IN_WAIT] =
			{"In ", "of the stacks a caller in ",
			 " was inferred, as a waiting thread shows few registers."},
		[FAULT_UNNAMED_LEAF] = {"", "of the profile is in unnamed code of ", ". "},
		[FAULT_UNNAMED_CALLER] = {"", "of the stacks have unnamed callers in ", ". "},
	};
	if (fault->kind != FAULT_DETAIL) {
		buffer_printf(text, "%s%.1f%% %s", phrases[fault->kind].before_share, share,
			      phrases[fault->kind].before_names);
		add_names(text, fault, 0);
		buffer_add_string(text, phrases[fault->kind].after_names);
	}
	buffer_printf(text, "%s%s", fault->cause, fault->kind == FAULT_CUT ? "." : "");
	if (fault->kind == FAULT_DETAIL && fault->module_count > 1) {
		buffer_add_string(text, " The same goes for ");
		add_names(text, fault, 1);
		buffer_add_char(text, '.');
	} else if (fault->kind > FAULT_INFERRED_IN_WAIT && fault->module_count > 1 &&
		   *fault->cause) {
		buffer_add_string(text, " The same goes for the rest.");
	}
	text->len = span_trim_end(buffer_span(text)).len;
	remedy_append(text, fault->remedy, diagnosis_pid(fault->modules[0]));
}

void module_faults_note(const struct recording *recording, bool only_unsaved,
			struct note_list *notes)
{
	struct report report = {recording, .tally_count = catalogue_count(recording->catalogue) + 1,
				.rules.arch = recording->arch};
	report.tallies = mem_zalloc(report.tally_count, sizeof *report.tallies);
	for (size_t i = 0; i < recording->stacks.count; i++)
		if (recording->stacks.items[i].weight &&
		    (!only_unsaved || recording->stacks.items[i].inferred_in))
			tally_stack(&report, i);
	mem_sort(report.tallies, report.tally_count, sizeof *report.tallies, compare_tallies);
	for (size_t i = 0; i < report.tally_count; i++) {
		if (!only_unsaved)
			find_cuts(&report, &report.tallies[i]);
		find_inference(&report, &report.tallies[i]);
	}
	for (size_t i = 0; !only_unsaved && i < report.tally_count; i++)
		find_lacking_names(&report, &report.tallies[i]);

	for (size_t i = 0, on_names = 0; i < report.faults.count; i++) {
		const struct fault *fault = &report.faults.items[i];
		double share = percent(&report, fault->weight);
		if (share >= NOTABLE_PERCENT &&
		    (fault->kind < FAULT_UNNAMED_LEAF || on_names++ < MAX_NOTES_ON_NAMES ||
		     module_is_doubtful(fault->modules[0]))) {
			report.text.len = 0;
			describe(&report.text, fault, share);
			note_list_add(notes, buffer_string(&report.text));
		}
		free(fault->cause);
	}
	free(report.faults.items);
	free(report.tallies);
	unwind_rules_release(&report.rules);
	buffer_release(&report.text);
}
