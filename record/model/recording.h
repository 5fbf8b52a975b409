/* What was recorded: modules, addresses, threads and distinct stacks, linked by index. Its size
 * follows the distinct stacks, unless each sample is to be kept. Every output is made from it.
 * One thread at a time. */
#pragma once

#include "core/profile/profile.h"
#include "record/process/event.h"
#include "record/unwind/unwind.h"
#include "symbols/catalogue.h"

#define RECORDING_NONE UINT32_MAX

struct record_options;

struct recording_address {
	struct module *module; /* NULL for an address in no mapping */
	/* Of the instruction to symbolise: for a return address, the byte before it. */
	uint64_t elf_vaddr;
	uint64_t runtime_addr; /* as perf has it; 0 unless samples are kept */
};

/* Stacks share their callers. A caller's index is below its callees'. */
struct recording_frame {
	uint32_t caller; /* RECORDING_NONE for the outermost */
	uint32_t address;
};

/* A thread under one name. Both ids are 0 unless samples are kept or threads are told apart. */
struct recording_thread {
	uint32_t pid, tid;
	const char *name;
};

struct recording_stack {
	uint32_t thread;
	uint32_t leaf; /* a frame, or RECORDING_NONE if there is none */
	/* Unless it is UNWIND_ROOT the stack is cut, and its outermost frame is the one at fault.
	 */
	enum unwind_end end;
	bool blocked;
	struct module *inferred_in; /* as in struct unwind_result */
	uint64_t weight, sample_count;
};

struct recording_sample {
	uint64_t time_ns;
	uint64_t weight;
	uint32_t stack;
};

struct recording {
	const struct record_options *options; /* borrowed */
	/* The processes run here and now, so their files are opened through /proc. */
	bool live;
	/* Ours, unless the source changes them before the first sample. */
	const struct arch *arch;
	struct kernel_request kernel;

	struct catalogue *catalogue; /* holds the modules */
	ARRAY(struct recording_address) addresses;
	ARRAY(struct recording_frame) frames;
	ARRAY(struct recording_thread) threads;
	ARRAY(struct recording_stack) stacks;

	/* Both are filled only if `keep_samples` is set. Samples are in order of time once the
	 * recording is finished. The history is every mmap, comm, fork, exit and lost event, in
	 * order; a file's mmap event has its build id wherever the file has one. */
	bool keep_samples;
	ARRAY(struct recording_sample) samples;
	ARRAY(struct event) history;

	/* What was measured, set by the source. Strings are literals or from recording_keep(). */
	enum weight_unit unit;
	const char *event; /* "cpu-clock", "cycles", "wall", "off-cpu", "heap"... */
	const char *command;
	unsigned frequency; /* in Hz; 0 if samples are not taken by time */
	uint64_t duration_ns;
	ARRAY(const char *) notes;
	/* The notes already tell of lost samples, cut stacks and missing names. */
	bool notes_are_complete;
	/* Stacks are the kernel's frame-pointer chains, and some reach its limit. */
	bool chains_are_limited;

	uint64_t sample_count, total_weight, lost_count;
	/* Of the command: 128 plus the signal if one ended it. 0 if there was no command. */
	int exit_status;
	bool save_failed; /* which has been reported */

	/* Private. */
	struct recording_index *index;
	struct naming *naming;
};

/* Borrows the options. Keeps samples if they ask for a timeline, for --save or for samples.
 * NULL if they name a file or folder that does not exist. */
struct recording *recording_new(const struct record_options *options, struct error *err);
void recording_free(struct recording *recording);

/* A C string that lives as long as the recording. Equal texts share one. */
const char *recording_keep(struct recording *recording, struct span text);
/* Adds what a user must know to trust the result, in a sentence, unless it is there already. */
void recording_note(struct recording *recording, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Each finds or adds the item, and gives its index. */
uint32_t recording_address(struct recording *recording, struct recording_address address);
uint32_t recording_frame(struct recording *recording, uint32_t caller, uint32_t address);
uint32_t recording_thread(struct recording *recording, uint32_t pid, uint32_t tid,
			  struct span name);
/* Looks at all but the weight and the count. */
uint32_t recording_stack(struct recording *recording, struct recording_stack stack);

void recording_add_sample(struct recording *recording, struct recording_sample sample);
/* Takes back every sample and weight. The stacks stay, and their indexes with them. */
void recording_clear_samples(struct recording *recording);

/* Waits until every address has its names, and sorts the samples. Call it before making an
 * output. More may be added afterwards, and it may be called again. */
void recording_finish(struct recording *recording);
