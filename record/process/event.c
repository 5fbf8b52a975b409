#include "record/process/event.h"

#include "core/base/memory.h"

bool event_mmap_is_anonymous(const struct event_mmap *map)
{
	static const char *const prefixes[] = {"//anon", "[anon",  "/anon_hugepage", "/dev/zero",
					       "[heap]", "[stack", "/SYSV"};
	for (size_t i = 0; i < COUNT_OF(prefixes); i++)
		if (span_starts(map->path, prefixes[i]))
			return true;
	return !map->path.len;
}

static size_t register_count(const struct event_sample *sample)
{
	return (size_t)__builtin_popcountll(sample->register_mask);
}

size_t event_packed_size(const struct event *event)
{
	const struct event_sample *sample = &event->sample;
	size_t extra = 0;
	if (event->kind == EVENT_SAMPLE)
		extra = (sample->chain_length + register_count(sample)) * sizeof(uint64_t) +
			sample->piece_count * sizeof *sample->pieces + sample->stack.len +
			sample->piece_bytes.len;
	else if (event->kind == EVENT_MMAP)
		extra = event->mmap.path.len;
	else if (event->kind == EVENT_COMM || event->kind == EVENT_CGROUP)
		extra = event->comm.name.len;
	return (sizeof *event + extra + 7) & ~(size_t)7;
}

static const void *append(char **at, const void *bytes, size_t size)
{
	char *copy = *at;
	if (size)
		memcpy(copy, bytes, size);
	*at += size;
	return copy;
}

struct event *event_pack(const struct event *event, void *into)
{
	struct event *packed = into;
	char *at = (char *)(packed + 1);
	*packed = *event;
	if (event->kind == EVENT_SAMPLE) {
		struct event_sample *sample = &packed->sample;
		sample->chain = append(&at, sample->chain, sample->chain_length * sizeof(uint64_t));
		sample->registers =
			append(&at, sample->registers, register_count(sample) * sizeof(uint64_t));
		sample->pieces =
			append(&at, sample->pieces, sample->piece_count * sizeof *sample->pieces);
		sample->stack.ptr = append(&at, sample->stack.ptr, sample->stack.len);
		sample->piece_bytes.ptr =
			append(&at, sample->piece_bytes.ptr, sample->piece_bytes.len);
	} else if (event->kind == EVENT_MMAP) {
		packed->mmap.path.ptr = append(&at, event->mmap.path.ptr, event->mmap.path.len);
	} else if (event->kind == EVENT_COMM || event->kind == EVENT_CGROUP) {
		packed->comm.name.ptr = append(&at, event->comm.name.ptr, event->comm.name.len);
	}
	return packed;
}

bool event_unpack(struct event *packed, size_t size)
{
	if (size < sizeof *packed || (unsigned)packed->kind > EVENT_SWITCH)
		return false;
	const char *at = (const char *)(packed + 1);
	size_t left = size - sizeof *packed;
	if (packed->kind == EVENT_SAMPLE) {
		struct event_sample *sample = &packed->sample;
		if (sample->chain_length > left || sample->stack.len > left ||
		    sample->piece_count > left || sample->piece_bytes.len > left ||
		    event_packed_size(packed) > size)
			return false;
		sample->chain = (const uint64_t *)(packed + 1);
		sample->registers = sample->chain + sample->chain_length;
		sample->pieces =
			(const struct event_piece *)(sample->registers + register_count(sample));
		sample->stack.ptr = (const char *)(sample->pieces + sample->piece_count);
		sample->piece_bytes.ptr = sample->stack.ptr + sample->stack.len;
	} else if (packed->kind == EVENT_MMAP) {
		packed->mmap.path.ptr = at;
		return packed->mmap.path.len <= left &&
		       packed->mmap.build_id_size <= EVENT_BUILD_ID_MAX;
	} else if (packed->kind == EVENT_COMM || packed->kind == EVENT_CGROUP) {
		packed->comm.name.ptr = at;
		return packed->comm.name.len <= left;
	}
	return true;
}
