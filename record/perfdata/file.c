#include "record/perfdata/file.h"

#include "core/base/self.h"
#include "core/io/descriptor.h"
#include "record/perfdata/perf_data.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAGIC_OTHER_ENDIAN "2ELIFREP"
#define MAGIC_VERSION_1 "PERFFILE"
#define MAX_SECTION_BYTES (64u << 20)
#define COPY_BYTES (256u << 10)

bool perf_data_recognise(struct span head)
{
	/* The header's size follows, and tells the magic from text that starts with it. */
	bool binary =
		span_find_char(span_take(head, PERF_DATA_PIPE_HEADER_BYTES), '\0') != SPAN_NONE;
	return (binary || head.len <= strlen(PERF_DATA_MAGIC) + 1) &&
	       (span_starts(head, PERF_DATA_MAGIC) || span_starts(head, MAGIC_OTHER_ENDIAN) ||
		span_starts(head, MAGIC_VERSION_1));
}

size_t perf_data_file_read(struct perf_data_file *file, void *into, size_t size)
{
	size_t got;
	bool failed_before = file->failure.message[0];
	return !failed_before && input_read(file->input, into, size, &got, &file->failure) ? got
											   : 0;
}

void perf_data_file_forget(const struct perf_data_file *file, uint64_t offset, uint64_t size)
{
	const char *start = file->bytes.ptr + offset;
	size_t slack = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
	madvise((void *)(start - slack), size, MADV_DONTNEED);
}

bool perf_data_file_has_shrunk(const struct perf_data_file *file)
{
	return file->map && file_map_has_shrunk(file->map);
}

/* False unless all of it is there. */
static bool find_section(const struct perf_data_file *file, struct perf_data_section section,
			 struct span *bytes)
{
	*bytes = span_take(span_drop(file->bytes, section.offset), section.size);
	return bytes->len == section.size && section.size <= MAX_SECTION_BYTES;
}

static bool read_struct(const struct perf_data_file *file, uint64_t offset, void *into, size_t size)
{
	struct span bytes;
	return find_section(file, (struct perf_data_section){offset, size}, &bytes) &&
	       memcpy(into, bytes.ptr, size);
}

static bool map_extent(struct perf_data_file *file, struct input_extent extent, struct error *err)
{
	file->map = file_map_new(extent.fd, extent.offset + extent.size);
	if (!file->map)
		return error_set_errno(err, errno, "%s: cannot map it into memory",
				       input_name(file->input));
	file->bytes = span_drop(file_map_bytes(file->map), extent.offset);
	return true;
}

/* A file's build ids come after its samples and are needed before them, so a file that arrives
 * through a pipe or a decompressor is copied to one without a name. */
static bool copy_input(struct perf_data_file *file, struct error *err)
{
	const char *folder = self_temporary_folder();
	char *path = mem_format("%s/flamekit-XXXXXX", folder), *bytes = mem_alloc(COPY_BYTES, 1);
	int fd = mkostemp(path, O_CLOEXEC);
	bool ok = fd >= 0 && unlink(path) == 0;
	uint64_t size = 0;
	for (size_t got; ok && (got = perf_data_file_read(file, bytes, COPY_BYTES)); size += got)
		ok = descriptor_write(fd, (struct span){bytes, got});
	ok = ok ? map_extent(file, (struct input_extent){fd, 0, size}, err)
		: error_set_errno(err, errno,
				  "%s: cannot keep a copy in %s (TMPDIR names another folder)",
				  input_name(file->input), folder);
	if (fd >= 0)
		close(fd);
	free(bytes);
	free(path);
	return ok;
}

static bool read_counters(struct perf_data_file *file, const struct perf_data_header *header)
{
	struct perf_data_section id_section;
	struct span rest, ids;
	if (header->attr_size < PERF_ATTR_SIZE_VER0 + sizeof id_section ||
	    !find_section(file, header->attrs, &rest))
		return false;
	for (uint64_t id_bytes = 0; rest.len >= header->attr_size;) {
		struct span attr = span_take(rest, header->attr_size - sizeof id_section);
		memcpy(&id_section, rest.ptr + attr.len, sizeof id_section);
		id_bytes += id_section.size;
		if (!find_section(file, id_section, &ids) || id_bytes > file->bytes.len)
			return false;
		perf_data_info_add_counter(&file->info, attr, ids);
		rest = span_drop(rest, header->attr_size);
	}
	return file->info.counters.count;
}

static void read_features(struct perf_data_file *file, const struct perf_data_header *header)
{
	uint64_t entry = file->data_end;
	for (unsigned feature = 0; feature < 64; feature++) {
		if (!(header->features[0] >> feature & 1))
			continue;
		struct perf_data_section section;
		struct span bytes;
		if (read_struct(file, entry, &section, sizeof section) &&
		    find_section(file, section, &bytes))
			perf_data_info_add_feature(&file->info, feature, bytes);
		else
			file->unfinished = true;
		entry += sizeof section;
	}
}

static bool fail_in_header(const struct perf_data_file *file, struct error *err)
{
	if (file->failure.message[0])
		return error_set(err, "%s", file->failure.message);
	return error_set(err, "%s: the perf.data header is cut short or damaged",
			 input_name(file->input));
}

static bool read_mark(struct perf_data_file *file, struct error *err)
{
	const uint64_t offset = sizeof(struct perf_data_header);
	struct perf_data_mark mark;
	if (!read_struct(file, offset, &mark, sizeof mark) ||
	    memcmp(mark.magic, PERF_DATA_MARK_MAGIC, sizeof mark.magic) != 0)
		return true;
	if (mark.version > PERF_DATA_MARK_VERSION)
		return error_set(
			err,
			"%s was written by a newer flamekit (format %u; this one reads up to "
			"%u): upgrade, or read it through `perf script`",
			input_name(file->input), mark.version, PERF_DATA_MARK_VERSION);
	struct perf_data_section strings = {offset + sizeof mark, mark.size};
	return find_section(file, strings, &file->info.mark) || fail_in_header(file, err);
}

static bool open_file_mode(struct perf_data_file *file, const struct perf_data_header *header,
			   struct error *err)
{
	if (!file->map && !copy_input(file, err))
		return false;
	if (!read_mark(file, err))
		return false;
	if (!read_counters(file, header) || header->data.offset < sizeof *header ||
	    header->data.offset > INT64_MAX || header->data.size > INT64_MAX)
		return fail_in_header(file, err);
	file->data_start = header->data.offset;
	/* perf fills in the size when it ends. */
	file->unfinished = !header->data.size;
	if (header->data.size) {
		file->data_end = header->data.offset + header->data.size;
		read_features(file, header);
	}
	return true;
}

bool perf_data_file_open(struct perf_data_file *file, struct input *input, struct error *err)
{
	*file = (struct perf_data_file){.input = input, .data_end = UINT64_MAX};
	const char *name = input_name(input);
	struct perf_data_header header = {0};
	struct span head;
	if (!input_peek(input, sizeof header, &head, err))
		return false;
	if (span_starts(head, MAGIC_OTHER_ENDIAN) || span_starts(head, MAGIC_VERSION_1))
		return error_set(
			err, "%s: this perf.data is from %s: read it through `perf script`", name,
			span_starts(head, MAGIC_VERSION_1) ? "a perf older than 3.4"
							   : "a big-endian machine");
	if (!span_starts(head, PERF_DATA_MAGIC))
		return error_set(err, "%s is not a perf.data file", name);
	memcpy(&header, head.ptr, head.len);
	struct input_extent extent;
	if (input_extent(input, &extent) && !map_extent(file, extent, err))
		return false;
	if (header.size == PERF_DATA_PIPE_HEADER_BYTES) {
		file->data_start = header.size;
		if (!file->map)
			perf_data_file_read(file, &header, header.size);
		return true;
	}
	if (head.len < sizeof header || header.size < sizeof header)
		return fail_in_header(file, err);
	return open_file_mode(file, &header, err);
}

void perf_data_file_close(struct perf_data_file *file)
{
	perf_data_info_release(&file->info);
	file_map_free(file->map);
}
