/* What every sample source reports. An event borrows all that it points to, for one call. */
#pragma once

#include "core/base/span.h"
#include "symbols/elf/build_id.h"

#define EVENT_BUILD_ID_MAX 20
/* The pid of mappings that belong to the kernel, as in perf.data. */
#define EVENT_KERNEL_PID UINT32_MAX

enum event_kind {
	EVENT_SAMPLE,
	EVENT_MMAP,
	EVENT_COMM,
	EVENT_FORK, /* a new thread if `pid` equals `parent.pid`, else a new process */
	EVENT_EXIT,
	EVENT_LOST,
	EVENT_CGROUP, /* `comm.name` is the path of the process's group */
	EVENT_SWITCH,
};

enum sample_state {
	SAMPLE_RUNNING,
	/* The thread waits here, and has done so for as long as the weight says. That goes on until
	 * it is switched in, exits, gives another sample or the recording ends. */
	SAMPLE_WAIT_BEGINS,
	/* A wait whose length, the weight, is already known. */
	SAMPLE_BLOCKED,
	/* Likewise, but all that it waited for was a processor. */
	SAMPLE_READY,
	/* It ends the wait of `woken_tid`, or if that is 0, the wait of the next sample. */
	SAMPLE_WAKES,
};

/* A part of a stack that the thread has switched from. */
struct event_piece {
	uint64_t runtime_addr, size;
};

struct event_sample {
	uint64_t weight;
	enum sample_state state;
	/* Which of the source's counters fired; the pipeline does not look at it. */
	uint64_t counter_id;
	/* Used only if there is neither a chain nor registers. */
	uint64_t ip;
	bool in_kernel;
	/* The call chain as perf gives it: innermost first, with PERF_CONTEXT_* markers. */
	const uint64_t *chain;
	size_t chain_length;
	/* User registers in perf's numbering: one value for each bit of the mask, lowest first.
	 * With a mask of 0 the chain is taken as it is. */
	uint64_t register_mask;
	const uint64_t *registers;
	bool is_32_bit;
	/* The user stack from the stack pointer up, and whether it goes on past the copy. */
	struct span stack;
	bool stack_is_cut;
	/* Optional, with the bytes of them all, one after another. */
	const struct event_piece *pieces;
	size_t piece_count;
	struct span piece_bytes;
	bool is_precise; /* see unwind/precise.h */
	/* Unless it is 0, the chain was unwound before and is known to lack its outermost callers.
	 * It is then an enum unwind_end, in which `true` means that the stack was too deep. */
	uint8_t truncated;
	uint32_t cpu; /* its number plus one; 0 if processors are not told apart */
	/* Of a running thread: how long it also stood here without a processor. */
	uint64_t ready_ns;
	uint32_t woken_tid;
};

/* Executable memory. It replaces whatever the process had at those addresses. */
struct event_mmap {
	uint64_t start, end, file_offset;
	/* As the kernel names it: a path, perhaps with " (deleted)", "[vdso]" or "//anon". */
	struct span path;
	uint64_t inode; /* 0 if unknown */
	uint8_t build_id[EVENT_BUILD_ID_MAX];
	uint8_t build_id_size; /* 0 if unknown */
	/* The file itself, from a privileged part. Such an event is not queued. */
	bool has_fd;
	int fd;
};

struct event_comm {
	struct span name;
	bool exec; /* the process has lost all its mappings */
};

struct event_parent {
	uint32_t pid, tid;
	/* The child is older than the recording, and may have left the parent's mappings since. */
	bool is_past;
};

struct event_switch {
	bool out;
	bool preempted; /* switched out while it could have gone on running */
	bool woken;	/* still out, but from now on it waits only for a processor */
};

struct event {
	enum event_kind kind;
	uint32_t pid, tid;
	uint64_t time_ns; /* CLOCK_MONOTONIC in live sources */
	union {
		struct event_sample sample;
		struct event_mmap mmap;
		struct event_comm comm;
		struct event_parent parent; /* EVENT_FORK and EVENT_EXIT */
		uint64_t lost_count;
		struct event_switch change;
	};
};

static inline struct build_id event_mmap_build_id(const struct event_mmap *map)
{
	return build_id_of((struct span){(const char *)map->build_id, map->build_id_size});
}

static inline void event_mmap_set_build_id(struct event_mmap *map, const struct build_id *id)
{
	map->build_id_size = id->size < EVENT_BUILD_ID_MAX ? id->size : EVENT_BUILD_ID_MAX;
	memcpy(map->build_id, id->bytes, map->build_id_size);
}

/* Whether no file stands behind it, so that it holds generated code. */
bool event_mmap_is_anonymous(const struct event_mmap *map);

/* Where a producer puts its events. */
struct event_sink {
	void (*take)(void *context, const struct event *event);
	void *context;
};

static inline void event_emit(struct event_sink sink, const struct event *event)
{
	sink.take(sink.context, event);
}

/* An event and all that it points to, as one run of bytes that begins with the event. */
size_t event_packed_size(const struct event *event);
/* `into` has event_packed_size() bytes, aligned as an event. Returns it, ready for use. */
struct event *event_pack(const struct event *event, void *into);
/* Makes a packed event usable after its bytes have moved. False if they are not one. */
bool event_unpack(struct event *packed, size_t size);
