#include "collapse/text/protobuf.h"

static bool damage(struct protobuf *message)
{
	*message = (struct protobuf){SPAN(""), true};
	return false;
}

bool protobuf_next_varint(struct protobuf *run, uint64_t *value)
{
	if (!run->rest.len)
		return false;
	*value = 0;
	for (size_t at = 0; at < run->rest.len && at * 7 < 64; at++) {
		unsigned char byte = (unsigned char)run->rest.ptr[at];
		*value |= (uint64_t)(byte & 0x7f) << (at * 7);
		if (byte < 0x80) {
			run->rest = span_drop(run->rest, at + 1);
			return true;
		}
	}
	return damage(run);
}

bool protobuf_next(struct protobuf *message, struct protobuf_field *field)
{
	uint64_t key, size;
	if (!protobuf_next_varint(message, &key))
		return false;
	*field = (struct protobuf_field){key >> 3, key & 7, 0, message->rest};
	switch (field->type) {
	case PROTOBUF_VARINT:
		if (!protobuf_next_varint(message, &field->value))
			return damage(message);
		field->bytes.len -= message->rest.len;
		return true;
	case PROTOBUF_BYTES:
		if (!protobuf_next_varint(message, &size))
			return damage(message);
		break;
	case PROTOBUF_FIXED64:
		size = 8;
		break;
	case PROTOBUF_FIXED32:
		size = 4;
		break;
	default:
		return damage(message);
	}
	if (size > message->rest.len)
		return damage(message);
	field->bytes = span_take(message->rest, size);
	message->rest = span_drop(message->rest, size);
	return true;
}
