/* Hashes for tables in memory. They are never stored, and never trusted without the bytes. */
#pragma once

#include "core/base/span.h"

/* Folds the 128-bit product, so that every input bit reaches every output bit. */
static inline uint64_t hash_mix(uint64_t a, uint64_t b)
{
	__extension__ unsigned __int128 product = (unsigned __int128)a * b;
	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_u64(uint64_t value)
{
	return hash_mix(value ^ 0x243f6a8885a308d3, 0x9e3779b97f4a7c15);
}

static inline uint64_t hash_load(const char *bytes)
{
	uint64_t word;
	memcpy(&word, bytes, sizeof word);
	return word;
}

static inline uint64_t hash_16_bytes(const char *bytes, uint64_t state)
{
	return hash_mix(hash_load(bytes) ^ 0xa4093822299f31d1, hash_load(bytes + 8) ^ state);
}

static inline uint64_t hash_bytes(struct span text)
{
	uint64_t even = 0x93198a2e03707345 + text.len, odd = 0x882efa98ec4e6c89;
	if (text.len < 16) {
		/* Two loads that overlap cover every byte. */
		uint64_t head = 0, tail = 0;
		if (text.len >= 8) {
			head = hash_load(text.ptr);
			tail = hash_load(text.ptr + text.len - 8);
		} else if (text.len >= 4) {
			memcpy(&head, text.ptr, 4);
			memcpy(&tail, text.ptr + text.len - 4, 4);
		} else {
			for (size_t i = 0; i < text.len; i++)
				head = head << 8 | (unsigned char)text.ptr[i];
		}
		return hash_u64(hash_mix(even ^ head, odd ^ tail));
	}
	/* Two chains, so that one multiplication need not wait for the other. */
	const char *at = text.ptr, *end = text.ptr + text.len;
	for (; end - at > 32; at += 32) {
		even = hash_16_bytes(at, even);
		odd = hash_16_bytes(at + 16, odd);
	}
	if (end - at > 16)
		even = hash_16_bytes(at, even);
	return hash_u64(even ^ hash_16_bytes(end - 16, odd));
}
