/* Reads the wire format of protocol buffers. */
#pragma once

#include "core/base/span.h"

/* What is left of a message. Once it is `damaged` it gives nothing more. */
struct protobuf {
	struct span rest;
	bool damaged;
};

enum protobuf_type {
	PROTOBUF_VARINT = 0,
	PROTOBUF_FIXED64 = 1,
	PROTOBUF_BYTES = 2,
	PROTOBUF_FIXED32 = 5,
};

struct protobuf_field {
	uint64_t number;
	enum protobuf_type type;
	uint64_t value; /* of a varint, else 0 */
	/* The encoded value. For a repeated number, packed or not, it is a run of varints. */
	struct span bytes;
};

/* Both are false at the end and on damage. */
bool protobuf_next(struct protobuf *message, struct protobuf_field *field);
bool protobuf_next_varint(struct protobuf *run, uint64_t *value);
