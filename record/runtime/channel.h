/* The memory that the recorder shares with our code in every process of the target.
 *
 * It is a pool of blocks. A writer claims blocks one by one, fills them with a record, and pushes
 * the record on a list, which the recorder takes whole. Nothing is locked, so a writer that is
 * stopped or killed at any point keeps only its own blocks from the others. The list has the true
 * order of events. The target can overwrite any of this, so the recorder trusts none of it. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* "KEY:FD:PATH", the numbers in hexadecimal. The memory is at PATH, or else open as FD. The key
 * tells our file from whatever else is there. */
#define CHANNEL_VARIABLE "FLAMEKIT_CHANNEL"
/* In an environment, it stands before settings of ours that the program is not to see. */
#define CHANNEL_HIDING_MARK "FLAMEKIT_ADDED="
#define CHANNEL_FILE_NAME "flamekit-channel"
#define CHANNEL_VERSION 2u

#define CHANNEL_BLOCK_BYTES 2048u
#define CHANNEL_BLOCK_COUNT 32768u
/* Samples leave this many blocks to the records that cannot be done without. */
#define CHANNEL_RESERVED_BLOCKS 8192u
/* The writer that claims so many wakes the recorder. */
#define CHANNEL_WAKING_BLOCKS 2048u
#define CHANNEL_SETTINGS_BYTES (128u << 10)
#define CHANNEL_MAX_STACK_BYTES (16u << 20)
#define CHANNEL_MAX_REGISTERS 33
#define CHANNEL_MAX_PIECES 32
#define CHANNEL_NAME_BYTES 16

enum channel_kind {
	CHANNEL_START,	     /* a struct channel_start; the first record of each process */
	CHANNEL_MAPPINGS,    /* the text of its maps file follows; none if it cannot be read */
	CHANNEL_EXEC,	     /* `value` is the pid that is to run the program whose name follows */
	CHANNEL_EXEC_FAILED, /* `value` is that pid */
	CHANNEL_SPAWNED,     /* as CHANNEL_EXEC, but the program has been started already */
	CHANNEL_FIRST_OWN_KIND = 16, /* each runtime numbers its own from here */
};

struct channel_record {
	uint32_t kind;
	uint32_t size;	   /* with all that follows */
	uint32_t writer;   /* from 1; each fork and each exec gets a new number */
	uint32_t pid, tid; /* in the writer's PID namespace; `tid` is set only where it matters */
	uint32_t unused;
	uint64_t time_ns;
	uint64_t value;
};

/* `value` is the writer that it was forked from, or 0. */
struct channel_start {
	struct channel_record record;
	uint64_t pid_namespace; /* the inode; 0 if unknown */
};

/* A thread as it stood. The bytes of the pieces follow the record's fixed part, in this order. The
 * first starts at the stack pointer, and the others are stacks that the thread has switched from.
 */
struct channel_stack {
	uint64_t register_mask; /* as in struct event_sample */
	uint64_t registers[CHANNEL_MAX_REGISTERS];
	uint32_t is_cut;
	uint32_t piece_count;
	struct channel_piece {
		uint64_t runtime_addr, size;
	} pieces[CHANNEL_MAX_PIECES];
};

/* Blocks are numbered from 1 here, and 0 is none. */
struct channel_link {
	_Atomic uint32_t is_claimed;
	_Atomic uint32_t next;	  /* of the same record */
	_Atomic uint32_t earlier; /* in a record's first block: the record before it */
};

struct channel {
	uint64_t version, key;
	/* A robust futex: the id of the recorder's thread, which the kernel clears at its death. */
	_Atomic uint32_t listener;
	_Atomic uint32_t heartbeat;
	_Atomic uint32_t last_stall; /* a heartbeat after which a writer has waited in vain */
	_Atomic uint32_t doorbell;
	_Atomic uint32_t writer_count;
	_Atomic uint32_t mappings_wanted; /* a change asks each process for its mappings again */
	_Atomic uint64_t lost_count;	  /* of records */

	_Alignas(64) _Atomic uint32_t claimed_count;
	_Atomic uint32_t cursor; /* where to look for a free block */
	_Atomic uint32_t newest; /* the list of records */

	_Alignas(64) char settings[CHANNEL_SETTINGS_BYTES]; /* the runtime's own */
	struct channel_link links[CHANNEL_BLOCK_COUNT];
	_Alignas(4096) char blocks[CHANNEL_BLOCK_COUNT][CHANNEL_BLOCK_BYTES];
};
