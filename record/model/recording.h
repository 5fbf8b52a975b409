/* What was recorded: modules, addresses, threads and distinct stacks, linked by index. Its size
 * follows the distinct stacks, unless each sample is to be kept. Every output is made from it. It
 * holds the modules that it refers to, so it stands alone. One thread at a time. */
#pragma once

#include "core/profile/profile.h"
#include "record/model/address_space.h"
#include "record/process/event.h"
#include "symbols/catalogue.h"

#define RECORDING_NONE UINT32_MAX

struct record_options;

struct recording_address {
	struct module *module; /* NULL for an address in no mapping */
	/* Of the instruction to symbolise: for a return address, the byte before it. */
	uint64_t elf_vaddr;
};

/* Stacks share their callers. A caller's index is below its callees'. */
struct recording_frame {
	uint32_t caller; /* RECORDING_NONE for the outermost */
	uint32_t address;
};

/* The labels of a thread under one name. Where thousands come and go, the lesser ones lose both
 * ids, unless samples are kept or threads are told apart. */
struct recording_thread {
	uint32_t pid, tid;
	const char *name;
	const char *process_name, *cgroup; /* NULL if unknown */
};

struct recording_stack {
	uint32_t thread;
	uint32_t leaf; /* a frame, or RECORDING_NONE if there is none */
	/* Unless it is UNWIND_ROOT the stack is cut, and its outermost frame is the one at fault.
	 */
	enum unwind_end end;
	bool blocked, ready; /* `ready` is to wait for nothing but a processor */
	uint32_t waker; /* the stack that ended this wait, plus one; that has no waker itself */
	struct module *inferred_in; /* as in struct unwind_result */
	uint32_t cpu;		    /* its number plus one; 0 if processors are not told apart */
	struct layout *layout;	    /* where the modules lay; NULL unless `keep_layouts` */
	uint64_t weight, sample_count;
};

struct recording_sample {
	uint64_t time_ns;
	uint64_t weight;
	uint32_t stack;
};

struct recording_totals {
	uint64_t sample_count, total_weight, lost_count;
};

/* One instant on the samples' clock and since 1970. Both are 0 if it is not known. */
struct recording_clock {
	uint64_t clock_ns, unix_ns;
};

struct recording {
	const struct record_options *options; /* borrowed */
	/* The processes run here and now, so their files are opened through /proc. */
	bool live;
	/* Ours, unless the source changes them before the first sample. */
	const struct arch *arch;
	struct kernel_request kernel;

	struct catalogue *catalogue; /* shared with the recordings that are like this one */
	ARRAY(struct recording_address) addresses;
	ARRAY(struct recording_frame) frames;
	ARRAY(struct recording_thread) threads;
	ARRAY(struct recording_stack) stacks;

	/* A period is on its way to a longer recording. Its addresses get no names. */
	bool is_period;
	/* Its samples are not what happened during it, but what held at its end, as the heap does.
	 */
	bool is_state;
	/* Samples are filled in if `keep_samples` or `is_period` is set, and are in order of time
	 * once the recording is finished. The history is every comm, fork, exit and lost event and
	 * the mappings of jitdumps, in order. It and the layouts are needed only to write
	 * perf.data. */
	bool keep_samples, keep_layouts;
	ARRAY(struct recording_sample) samples;
	ARRAY(struct event) history;
	struct buckets buckets; /* where samples are not filled in; a cell's node is its stack */

	/* What was measured, set by the source. Strings are literals or from recording_keep(). */
	enum weight_unit unit;
	const char *event; /* "cpu-clock", "cycles", "wall", "off-cpu", "heap"... */
	const char *command;
	unsigned frequency; /* in Hz; 0 if samples are not taken by time */
	/* Not 0 if the target is whatever runs on processors, and then roots are processes. It is
	 * their number, or 1 for a cgroup. */
	unsigned processor_count;
	uint64_t start_ns, duration_ns; /* on the samples' clock; the start is 0 if unknown */
	struct recording_clock clock;
	ARRAY(uint64_t) run_starts; /* with --repeat: when each run began, in order */
	ARRAY(const char *) notes;
	/* Stacks are the kernel's frame-pointer chains, and some reach its limit. */
	bool chains_are_limited;
	bool was_busy;	   /* by the kernel's count of CPU time, whatever the samples say */
	bool is_from_perf; /* it was read from a file that perf recorded */

	uint64_t sample_count, total_weight, lost_count;
	struct recording_totals earlier; /* in the open period: of those that were cut off */
	/* Of the command: 128 plus the signal if one ended it. 0 if there was no command. */
	int exit_status;
	bool has_failed;   /* some of it was not recorded or saved, which has been reported */
	bool is_delivered; /* it is the last of the intervals, and has gone where they all went */

	/* Private. */
	struct recording_family *family;
	struct recording_index *index;
	struct names *strings;
	struct naming *naming;
};

/* Borrows the options. Keeps samples if they ask for a timeline, for --save or for samples.
 * NULL if they name a file or folder that does not exist. */
struct recording *recording_new(const struct record_options *options, struct error *err);

enum recording_use {
	RECORDING_PERIOD,
	RECORDING_RESULT, /* keeps samples only if the program wants them */
};

/* An empty one with the same catalogue and description. */
struct recording *recording_new_like(const struct recording *model, enum recording_use use);
/* Takes over what was measured and how, and the notes. */
void recording_describe_like(struct recording *recording, const struct recording *model);
/* Exchanges the stacks, samples and history of two periods. */
void recording_swap_content(struct recording *one, struct recording *other);
void recording_free(struct recording *recording);

/* A C string that lives as long as the recording. Equal texts share one. */
const char *recording_keep(struct recording *recording, struct span text);
/* Adds what a user must know to trust the result, in a sentence, unless it is there already. */
void recording_note(struct recording *recording, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/* The same for what the user should also hear at once. */
void recording_warn(struct recording *recording, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Appends the frame that tells who ended the stack's wait. */
void recording_name_waker(const struct recording *recording, const struct recording_stack *stack,
			  struct buffer *out);

/* Each finds or adds the item, and gives its index. */
uint32_t recording_address(struct recording *recording, struct recording_address address);
uint32_t recording_frame(struct recording *recording, uint32_t caller, uint32_t address);
uint32_t recording_thread(struct recording *recording, uint32_t pid, uint32_t tid,
			  struct span name);
/* What stands at the root of a thread's stacks. */
const char *recording_root_name(const struct recording *recording,
				const struct recording_thread *thread);
/* Copies the strings. A thread that `is_minor` is the first to lose its ids. */
uint32_t recording_labels(struct recording *recording, struct recording_thread thread,
			  bool is_minor);
/* Looks at all but the weight and the count. */
uint32_t recording_stack(struct recording *recording, struct recording_stack stack);

void recording_add_sample(struct recording *recording, struct recording_sample sample);
/* Adds to the history, if that is kept. */
void recording_add_event(struct recording *recording, const struct event *event);
/* Takes back every sample and weight, and the history. The stacks stay, and their indexes with
 * them. */
void recording_clear_samples(struct recording *recording);

/* Waits until every address has its names, and sorts the samples. Call it before making an
 * output. More may be added afterwards, and it may be called again. */
void recording_finish(struct recording *recording);
