/* A process's end of the channel. Once it is connected, any thread may call anything here, also in
 * a signal handler. A process's first record, also after a fork, is sent by itself. */
#pragma once

#include "record/runtime/channel.h"

#include <stddef.h>

/* Finds the recorder through the environment, which may be NULL. NULL if there is none. */
struct channel *writer_connect(char *const *environment);
/* Starts, or starts afresh, with memory that is mapped already. NULL if it is not a channel. */
struct channel *writer_adopt(struct channel *mapped);
/* False once the recorder has finished or died. */
bool writer_is_open(void);
/* This process's number, as in its records; 0 if it has none and cannot get one. */
uint32_t writer_number(void);
/* Call it in the child of a fork. */
void writer_note_fork(void);
/* Whether the caller is the child of a vfork(), and so must change nothing in memory. */
bool writer_is_borrowed(void);
/* Call it before the process shuts itself off from the recorder's entry in /proc. It opens the
 * channel as a descriptor that programs inherit, which other processes are spared. */
void writer_keep_way_open(void);
/* Has what was sent copied out at once. Call it only while the channel is open. */
void writer_wake_recorder(void);

/* What happens when the channel is full. */
enum message_urgency {
	MESSAGE_SAMPLE,		/* it is lost */
	MESSAGE_PATIENT_SAMPLE, /* it waits while the recorder is at work, but not for a stopped one
				 */
	MESSAGE_VITAL,		/* it has room that samples leave, and is patient as well */
};

/* A record in the making: message_begin(), message_add() at will, message_send(). */
struct message {
	struct channel_record *record;

	/* Private. */
	enum message_urgency urgency;
	uint32_t first, last;
	uint32_t size, block_count;
	bool has_failed;
};

/* Gives the record's fixed part, of at most CHANNEL_BLOCK_BYTES. Its struct channel_record is set
 * but for `tid`, and the rest may be filled in until it is sent. NULL, with nothing to send, if the
 * recorder has gone or there is no room. */
void *message_begin(struct message *message, uint32_t kind, uint64_t value, size_t fixed_bytes,
		    enum message_urgency urgency);
/* Where the next bytes go, and how many fit there. NULL if the record is lost. */
char *message_room(struct message *message, size_t *size);
void message_advance(struct message *message, size_t size);
void message_add(struct message *message, const void *bytes, size_t size);
/* False if it was lost, which is counted. */
bool message_send(struct message *message);

/* Each sends one vital record. `text` may be NULL. */
void writer_send(uint32_t kind, uint64_t value, const char *text);
void writer_send_file(uint32_t kind, const char *path);
/* Sends the process's mappings, if they may have changed or the recorder has asked. */
void writer_send_mappings(void);
/* Only if the recorder has asked. */
void writer_send_wanted_mappings(void);
void writer_mappings_changed(void);
