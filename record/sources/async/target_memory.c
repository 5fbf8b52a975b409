#include "record/sources/async/target_memory.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* Older copies are not searched. */
#define RECENT_COPIES 8

struct memory_copy {
	uint64_t address;
	size_t at, size; /* in `bytes` */
};

bool target_memory_open(struct target_memory *memory, pid_t pid)
{
	char path[32];
	snprintf(path, sizeof path, "/proc/%d/mem", pid);
	*memory = (struct target_memory){open(path, O_RDONLY | O_CLOEXEC)};
	return memory->fd >= 0;
}

void target_memory_close(struct target_memory *memory)
{
	if (memory->fd >= 0)
		close(memory->fd);
	free(memory->anonymous.items);
	free(memory->mapped.items);
	free(memory->copies.items);
	buffer_release(&memory->bytes);
	*memory = (struct target_memory){-1};
}

static size_t read_now(const struct target_memory *memory, uint64_t address, void *into,
		       size_t size)
{
	ssize_t got = address <= INT64_MAX ? pread(memory->fd, into, size, (off_t)address) : 0;
	return got > 0 ? (size_t)got : 0;
}

static const char *find_copy(const struct target_memory *memory, uint64_t address, size_t size)
{
	for (size_t age = 1; age <= memory->copies.count && age <= RECENT_COPIES; age++) {
		const struct memory_copy *copy = &memory->copies.items[memory->copies.count - age];
		if (size <= copy->size && address - copy->address <= copy->size - size)
			return memory->bytes.data + copy->at + (address - copy->address);
	}
	return NULL;
}

struct span target_memory_fetch(struct target_memory *memory, uint64_t address, size_t size)
{
	const char *copied = find_copy(memory, address, size);
	if (copied)
		return (struct span){copied, size};
	char *into = buffer_reserve(&memory->bytes, size);
	size = read_now(memory, address, into, size);
	ARRAY_PUSH(&memory->copies, (struct memory_copy){address, memory->bytes.len, size});
	memory->bytes.len += size;
	return (struct span){into, size};
}

void target_memory_forget(struct target_memory *memory)
{
	memory->copies.count = memory->bytes.len = 0;
}

bool target_memory_number(struct target_memory *memory, uint64_t address, size_t size,
			  uint64_t *number)
{
	*number = 0;
	const char *copied = find_copy(memory, address, size);
	if (copied)
		memcpy(number, copied, size);
	return copied || read_now(memory, address, number, size) == size;
}

uint64_t target_memory_word(struct target_memory *memory, uint64_t address)
{
	uint64_t word;
	return target_memory_number(memory, address, sizeof word, &word) ? word : 0;
}

static int compare_with_range(const void *key, const void *item)
{
	const struct memory_range *range = item;
	uint64_t address = *(const uint64_t *)key;
	return (address >= range->end) - (address < range->start);
}

static const struct memory_range *find_range(const struct memory_range *ranges, size_t count,
					     uint64_t address)
{
	return count ? bsearch(&address, ranges, count, sizeof *ranges, compare_with_range) : NULL;
}

const struct memory_range *target_memory_anonymous(const struct target_memory *memory,
						   uint64_t address)
{
	return find_range(memory->anonymous.items, memory->anonymous.count, address);
}

bool target_memory_is_mapped(const struct target_memory *memory, uint64_t address)
{
	return find_range(memory->mapped.items, memory->mapped.count, address);
}
