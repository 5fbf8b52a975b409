#include "record/perf_data_file.h"

#include "record/perf_data.h"

#include <errno.h>
#include <fcntl.h>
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

bool perf_data_file_can_seek(const struct perf_data_file *file)
{
	return file->extent.fd >= 0;
}

size_t perf_data_file_read(struct perf_data_file *file, uint64_t offset, void *into, size_t size)
{
	if (!perf_data_file_can_seek(file)) {
		size_t got;
		bool failed_before = file->failure.message[0];
		return !failed_before && input_read(file->input, into, size, &got, &file->failure)
			       ? got
			       : 0;
	}
	if (offset >= file->extent.size)
		return 0;
	ssize_t got;
	do
		got = pread(file->extent.fd, into, size, (off_t)(file->extent.offset + offset));
	while (got < 0 && errno == EINTR);
	if (got < 0)
		error_format(&file->failure, errno, "%s", input_name(file->input));
	return got < 0 ? 0 : (size_t)got;
}

/* False unless all of it is there. */
static bool read_section(struct perf_data_file *file, struct perf_data_section section,
			 struct buffer *into)
{
	into->len = 0;
	if (section.size > MAX_SECTION_BYTES || section.offset > file->extent.size ||
	    section.size > file->extent.size - section.offset)
		return false;
	buffer_reserve(into, section.size);
	for (size_t got = 1; got && into->len < section.size; into->len += got)
		got = perf_data_file_read(file, section.offset + into->len, into->data + into->len,
					  section.size - into->len);
	return into->len == section.size;
}

static bool read_struct(struct perf_data_file *file, uint64_t offset, void *into, size_t size)
{
	return perf_data_file_read(file, offset, into, size) == size;
}

static bool write_all(int fd, struct span bytes)
{
	while (bytes.len) {
		ssize_t count = write(fd, bytes.ptr, bytes.len);
		if (count < 0 && errno != EINTR)
			return false;
		bytes = span_drop(bytes, count < 0 ? 0 : (size_t)count);
	}
	return true;
}

/* A file's build ids come after its samples and are needed before them, so a file that arrives
 * through a pipe or a decompressor is copied to one without a name. */
static bool copy_input(struct perf_data_file *file, struct error *err)
{
	const char *folder = getenv("TMPDIR");
	folder = folder && *folder ? folder : "/tmp";
	char *path = mem_format("%s/flamekit-XXXXXX", folder), *bytes = mem_alloc(COPY_BYTES, 1);
	file->copy_fd = mkostemp(path, O_CLOEXEC);
	bool ok = file->copy_fd >= 0 && unlink(path) == 0;
	uint64_t size = 0;
	for (size_t got; ok && (got = perf_data_file_read(file, size, bytes, COPY_BYTES));
	     size += got)
		ok = write_all(file->copy_fd, (struct span){bytes, got});
	if (!ok)
		error_format(err, errno,
			     "%s: cannot keep a copy in %s (TMPDIR names another folder)",
			     input_name(file->input), folder);
	file->extent = (struct input_extent){file->copy_fd, 0, size};
	free(bytes);
	free(path);
	return ok;
}

static bool read_counters(struct perf_data_file *file, const struct perf_data_header *header)
{
	struct buffer attrs = {0}, ids = {0};
	struct perf_data_section id_section;
	uint64_t id_bytes = 0;
	bool ok = header->attr_size >= PERF_ATTR_SIZE_VER0 + sizeof id_section &&
		  read_section(file, header->attrs, &attrs) && attrs.len >= header->attr_size;
	for (struct span rest = buffer_span(&attrs); ok && rest.len >= header->attr_size;) {
		struct span attr = span_take(rest, header->attr_size - sizeof id_section);
		memcpy(&id_section, rest.ptr + attr.len, sizeof id_section);
		rest = span_drop(rest, header->attr_size);
		ok = read_section(file, id_section, &ids) &&
		     (id_bytes += ids.len) <= file->extent.size;
		if (ok)
			perf_data_info_add_counter(&file->info, attr, buffer_span(&ids));
	}
	buffer_release(&attrs);
	buffer_release(&ids);
	return ok;
}

static void read_features(struct perf_data_file *file, const struct perf_data_header *header)
{
	struct buffer bytes = {0};
	uint64_t entry = file->data_end;
	for (unsigned feature = 0; feature < 64; feature++) {
		if (!(header->features[0] >> feature & 1))
			continue;
		struct perf_data_section section;
		bool wanted = perf_data_info_wants_feature(feature);
		if (!read_struct(file, entry, &section, sizeof section) ||
		    (wanted && !read_section(file, section, &bytes)))
			file->unfinished = true;
		else if (wanted)
			perf_data_info_add_feature(&file->info, feature, buffer_span(&bytes));
		entry += sizeof section;
	}
	buffer_release(&bytes);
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
	struct buffer strings = {0};
	bool ok = read_section(file, (struct perf_data_section){offset + sizeof mark, mark.size},
			       &strings);
	file->info.mark = arena_copy(&file->info.arena, buffer_span(&strings));
	buffer_release(&strings);
	return ok || fail_in_header(file, err);
}

static bool open_file_mode(struct perf_data_file *file, const struct perf_data_header *header,
			   struct error *err)
{
	if (!input_extent(file->input, &file->extent) && !copy_input(file, err))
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
	*file = (struct perf_data_file){
		.input = input, .data_end = UINT64_MAX, .extent.fd = -1, .copy_fd = -1};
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
	if (header.size == PERF_DATA_PIPE_HEADER_BYTES) {
		file->data_start = perf_data_file_read(file, 0, &header, header.size);
		return true;
	}
	if (head.len < sizeof header || header.size < sizeof header)
		return fail_in_header(file, err);
	return open_file_mode(file, &header, err);
}

void perf_data_file_close(struct perf_data_file *file)
{
	perf_data_info_release(&file->info);
	if (file->copy_fd >= 0)
		close(file->copy_fd);
}
