/* With --root, `sudo stackrecord ROOT_HELPER_FLAG` runs the source and nothing else. It runs no
 * command, writes no file and parses no binary: it sends the events, and descriptors of the files
 * that they name, and the caller unwinds and names them as it would its own.
 *
 *	caller, on its stdin:	REQUEST         HOLE...                END
 *	helper, on a socket:		HELLO READY  EVENT... SETTLED ...   DONE (or FAILURE at any
 *time)
 *
 * Only for --heap does it read ELF files, to find the allocator and to unwind: see relay.h.
 *
 * sudo passes on no other descriptor, so the helper connects to a socket that the request names. It
 * ends when its stdin does. Both are of one version on one machine, and none of this is stored. */
#pragma once

#include "record/sources/source.h"

#include <sys/un.h>

/* source_root for a source that takes snapshots. */
extern const struct source_kind source_root_heap;

#define ROOT_HELPER_FLAG "--record-for-caller"

enum wire_kind {
	WIRE_NOTHING, /* no whole message has arrived yet */
	WIRE_CLOSED,
	WIRE_REQUEST,
	WIRE_HOLE,     /* three words, for pipeline_tell_hole() */
	WIRE_SNAPSHOT, /* whether it is routine; answered with events and WIRE_RELAYED */
	WIRE_END,      /* the time, and whether a signal was the cause */
	WIRE_HELLO,    /* the request's secret */
	WIRE_READY,
	WIRE_DESCRIPTION, /* the unit, the event and the like */
	WIRE_NOTE,
	WIRE_KERNEL,   /* the address of its anchor, with a descriptor of its symbols */
	WIRE_EVENT,    /* packed; an mmap event may come with a descriptor of its file */
	WIRE_JIT_FILE, /* a pid and whether it is a jitdump, with a descriptor of its names */
	WIRE_SETTLED,  /* the time up to which all has been sent */
	WIRE_RELAYED,  /* how many more samples the events stand for than they are */
	WIRE_DONE,
	WIRE_FAILURE,
};

/* One direction's end. Set `fd`; the rest starts as zeros. */
struct wire {
	int fd;
	bool has_failed;

	/* Private. */
	struct buffer bytes;
	size_t taken;
	ARRAY(int) arrived_fds;
};

struct wire_message {
	enum wire_kind kind;
	struct span body; /* aligned to 8 bytes, and borrowed until the next wire_receive() */
	int fd;		  /* for the receiver to close; -1 if there is none */
};

/* Closes the descriptor too. */
void wire_release(struct wire *wire);

/* Messages collect until there are many or wire_flush() is called, which may wait for the reader.
 * `fd` is borrowed, or -1. */
void wire_send(struct wire *wire, enum wire_kind kind, struct span body, int fd);
void wire_send_words(struct wire *wire, enum wire_kind kind, const uint64_t *words, size_t count);
void wire_send_event(struct wire *wire, const struct event *event, int fd);
void wire_flush(struct wire *wire);
/* A timeout of -1 waits for ever. */
struct wire_message wire_receive(struct wire *wire, int timeout_ms);
/* 0 past the end. */
uint64_t wire_word(struct wire_message message, size_t index);

struct wire_request {
	struct sockaddr_un address;
	uint32_t address_size;
	char secret[16];
	bool launched;
	pid_t caller;
};

void wire_put_request(struct buffer *out, const struct wire_request *request,
		      const struct source_context *context);
/* The options borrow their strings from `bytes`, and have the processes in `pids`. */
bool wire_get_request(struct span bytes, struct wire_request *request,
		      struct record_options *options, struct error *err);

void wire_put_description(struct buffer *out, const struct recording *recording);
void wire_get_description(struct span bytes, struct recording *recording);
