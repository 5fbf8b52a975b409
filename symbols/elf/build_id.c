#include "symbols/elf/build_id.h"

#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#define PERF_DATA_ID_SIZE 20

struct build_id build_id_of(struct span bytes)
{
	struct build_id id = {.size = span_take(bytes, BUILD_ID_MAX).len};
	if (id.size)
		memcpy(id.bytes, bytes.ptr, id.size);
	return id;
}

static size_t padded(uint32_t size)
{
	return ((size_t)size + 3) & ~(size_t)3;
}

struct build_id build_id_from_notes(struct span notes)
{
	for (Elf64_Nhdr note; notes.len >= sizeof note;) {
		memcpy(&note, notes.ptr, sizeof note);
		notes = span_drop(notes, sizeof note);
		struct span owner = span_take(notes, note.n_namesz);
		notes = span_drop(notes, padded(note.n_namesz));
		if (note.n_type == NT_GNU_BUILD_ID && span_equal(owner, SPAN("GNU\0")) &&
		    note.n_descsz <= notes.len)
			return build_id_of(span_take(notes, note.n_descsz));
		notes = span_drop(notes, padded(note.n_descsz));
	}
	return (struct build_id){0};
}

struct build_id build_id_of_kernel(void)
{
	char notes[4096];
	int fd = open("/sys/kernel/notes", O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return (struct build_id){0};
	ssize_t size = read(fd, notes, sizeof notes);
	close(fd);
	return build_id_from_notes((struct span){notes, size > 0 ? size : 0});
}

bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
	if (!a->size || !b->size)
		return false;
	if (a->size == b->size)
		return memcmp(a->bytes, b->bytes, a->size) == 0;
	if (a->size != PERF_DATA_ID_SIZE && b->size != PERF_DATA_ID_SIZE)
		return false;
	for (size_t i = 0; i < PERF_DATA_ID_SIZE; i++)
		if ((i < a->size ? a->bytes[i] : 0) != (i < b->size ? b->bytes[i] : 0))
			return false;
	return true;
}

struct build_id_text build_id_text(const struct build_id *id)
{
	static const char digits[] = "0123456789abcdef";
	struct build_id_text text = {0};
	for (size_t i = 0; i < id->size && i < BUILD_ID_MAX; i++) {
		text.hex[2 * i] = digits[id->bytes[i] >> 4];
		text.hex[2 * i + 1] = digits[id->bytes[i] & 15];
	}
	return text;
}
