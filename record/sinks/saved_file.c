#include "record/sinks/saved_file.h"

#include "core/base/portable.h"
#include "core/base/self.h"
#include "record/model/options.h"
#include "record/model/period.h"
#include "record/perfdata/format.h"
#include "record/perfdata/perf_data.h"
#include "record/sinks/rescue.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Left for the notes that the head gets at the end. If they need more, the file is copied. */
#define HEAD_ROOM_BYTES 4096
#define MAX_WAITING_BYTES (32u << 20)
#define COPY_BYTES (256u << 10)
#define MAX_PARTIAL_FILES 1000
/* A run that is over sooner does not wait for the disk. */
#define SYNC_AFTER_NS 900000000u

struct saved_file {
	const struct record_options *options;
	char *path;
	bool is_regular;       /* or absent; so a rename can put the file there */
	struct output *device; /* kept open if the path leads to a FIFO or the like */

	struct perf_data_writer *writer; /* NULL before the first period */
	int fd;				 /* -1 while there is no file */
	char *partial_path;		 /* NULL if the file has no name */
	char *last_whole_path;		 /* an older state, while the newest cannot be written */
	struct buffer head;
	uint64_t written_bytes; /* of the data */
	struct buffer waiting;	/* the data that follows */
	uint64_t dropped_count, unreported_count;
	uint64_t opened_ns;
	bool is_paused, needs_sync, was_synced;
};

struct saved_file *saved_file_open(const char *path, const struct record_options *options,
				   struct error *err)
{
	struct output *output = perf_data_open_output(path, err);
	if (!output)
		return NULL;
	struct saved_file *file = mem_alloc(1, sizeof *file);
	struct stat status;
	*file = (struct saved_file){options, mem_strdup(path), .fd = -1,
				    .opened_ns = self_now_ns()};
	file->is_regular = lstat(path, &status) != 0 || S_ISREG(status.st_mode);
	if (!file->is_regular && (span_starts(span_of(path), "/dev/") ||
				  (stat(path, &status) == 0 && !S_ISREG(status.st_mode))))
		file->device = output;
	else
		output_discard(output);
	return file;
}

static void remove_partial(int fd, char *path)
{
	if (path)
		unlink(path);
	if (fd >= 0)
		close(fd);
	free(path);
}

void saved_file_free(struct saved_file *file)
{
	if (!file)
		return;
	remove_partial(file->fd, file->partial_path);
	remove_partial(-1, file->last_whole_path);
	output_discard(file->device);
	perf_data_writer_free(file->writer);
	buffer_release(&file->head);
	buffer_release(&file->waiting);
	free(file->path);
	free(file);
}

/* What a killed recorder has left is never replaced. */
static void create_beside(struct saved_file *file)
{
	for (unsigned number = 1; number < MAX_PARTIAL_FILES; number++) {
		char *path = number == 1 ? mem_format("%s.partial", file->path)
					 : mem_format("%s.partial-%u", file->path, number);
		file->fd = open(path, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
		if (file->fd >= 0) {
			file->partial_path = path;
			return;
		}
		bool exists = errno == EEXIST;
		free(path);
		if (!exists)
			return;
	}
}

static bool create(struct saved_file *file)
{
	if (!file->device)
		create_beside(file);
	if (file->fd < 0) {
		char *path = mem_format("%s/flamekit-XXXXXX", self_temporary_folder());
		if ((file->fd = mkostemp(path, O_CLOEXEC)) >= 0)
			unlink(path);
		free(path);
	}
	return file->fd >= 0;
}

static bool write_at(int fd, struct span bytes, uint64_t offset)
{
	while (bytes.len) {
		ssize_t count = TEMP_FAILURE_RETRY(pwrite(fd, bytes.ptr, bytes.len, (off_t)offset));
		if (count <= 0)
			return false;
		bytes = span_drop(bytes, (size_t)count);
		offset += (uint64_t)count;
	}
	return true;
}

/* The head goes last, so that it never promises data that is not there. Sets errno on failure. */
static bool write_waiting(struct saved_file *file)
{
	if ((file->fd < 0 && !create(file)) ||
	    !write_at(file->fd, buffer_span(&file->waiting), file->head.len + file->written_bytes))
		return false;
	file->written_bytes += file->waiting.len;
	file->waiting.len = 0;
	file->needs_sync = true;
	memcpy(file->head.data + offsetof(struct perf_data_header, data.size), &file->written_bytes,
	       sizeof file->written_bytes);
	return write_at(file->fd, buffer_span(&file->head), 0);
}

static void flush(struct saved_file *file)
{
	bool is_paused = !write_waiting(file);
	if (is_paused && !file->is_paused && !file->options->snapshot_interval_ns)
		record_tell(
			file->options, NEWS_WARNING,
			"cannot write to %s: %s; recording goes on, and writing resumes when it "
			"can",
			file->path, strerror(errno));
	file->is_paused = is_paused;
}

static void begin(struct saved_file *file, struct recording *period)
{
	perf_data_writer_free(file->writer);
	file->writer = perf_data_writer_new(file->options->compression_level);
	file->written_bytes = file->waiting.len = 0;
	struct recording *description = recording_new_like(period, RECORDING_PERIOD);
	description->start_ns = period->start_ns;
	struct perf_data_frame frame = {0};
	perf_data_writer_frame(file->writer, description, HEAD_ROOM_BYTES, &frame);
	recording_free(description);
	buffer_release(&file->head);
	file->head = frame.head;
}

/* The old state stays until the new one is whole. */
static void replace(struct saved_file *file, struct recording *period)
{
	if (!file->is_paused)
		file->last_whole_path = file->partial_path;
	remove_partial(file->fd, file->is_paused ? file->partial_path : NULL);
	file->fd = -1;
	file->partial_path = NULL;
	begin(file, period);
	perf_data_writer_add(file->writer, period, &file->waiting);
	flush(file);
	if (file->is_paused)
		return;
	char *old_path = file->last_whole_path;
	file->last_whole_path = NULL;
	if (old_path && file->partial_path && rename(file->partial_path, old_path) == 0) {
		free(file->partial_path);
		file->partial_path = old_path;
	} else {
		remove_partial(-1, old_path);
	}
}

static void report_drops(struct saved_file *file, const struct recording *model)
{
	if (!file->unreported_count)
		return;
	struct recording *loss = recording_new_like(model, RECORDING_PERIOD);
	loss->keep_layouts = true;
	recording_add_event(loss,
			    &(struct event){EVENT_LOST, .lost_count = file->unreported_count});
	perf_data_writer_add(file->writer, loss, &file->waiting);
	recording_free(loss);
	file->unreported_count = 0;
}

void saved_file_add(struct saved_file *file, struct recording *period)
{
	if (period->is_state) {
		replace(file, period);
		return;
	}
	if (!file->writer)
		begin(file, period);
	if (file->is_paused)
		flush(file);
	if (file->waiting.len > MAX_WAITING_BYTES) {
		file->dropped_count += period->sample_count;
		file->unreported_count += period->sample_count + period->lost_count;
		return;
	}
	report_drops(file, period);
	perf_data_writer_add(file->writer, period, &file->waiting);
	flush(file);
}

static void sync_folder(const char *path)
{
	struct span folder = span_of(path);
	folder.len -= span_base_name(folder).len;
	char *name = mem_format("%.*s.", SPAN_ARG(folder));
	int fd = open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd >= 0) {
		fsync(fd);
		close(fd);
	}
	free(name);
}

void saved_file_sync(struct saved_file *file)
{
	if (!file->needs_sync || !file->partial_path ||
	    self_now_ns() - file->opened_ns < SYNC_AFTER_NS)
		return;
	fdatasync(file->fd);
	if (!file->was_synced)
		sync_folder(file->partial_path);
	file->needs_sync = false;
	file->was_synced = true;
}

struct copy {
	struct saved_file *file;
	struct recording *sum;
};

static bool copy_into(void *context, struct output *output)
{
	const struct copy *copy = context;
	struct saved_file *file = copy->file;
	struct perf_data_frame frame = {0};
	report_drops(file, copy->sum);
	perf_data_writer_frame(file->writer, copy->sum, 0, &frame);
	output_write(output, buffer_span(&frame.head));
	char *bytes = mem_alloc(COPY_BYTES, 1);
	uint64_t done = 0;
	for (ssize_t got = 1; got > 0 && done < file->written_bytes;) {
		uint64_t left = file->written_bytes - done;
		got = pread(file->fd, bytes, left < COPY_BYTES ? left : COPY_BYTES,
			    (off_t)(file->head.len + done));
		output_write(output, (struct span){bytes, got > 0 ? (size_t)got : 0});
		done += got > 0 ? (uint64_t)got : 0;
	}
	free(bytes);
	output_write(output, buffer_span(&file->waiting));
	output_write(output, buffer_span(&frame.tail));
	perf_data_frame_release(&frame);
	return done == file->written_bytes;
}

/* Takes the output, which may be NULL after a failure. */
static bool commit_copy(struct saved_file *file, struct recording *sum, struct output *output,
			struct error *err)
{
	if (!output)
		return false;
	if (copy_into(&(struct copy){file, sum}, output))
		return output_commit(output, err);
	output_discard(output);
	return error_set(err, "the unfinished copy of %s was cut short while we wrote it",
			 file->path);
}

bool saved_file_copy(struct saved_file *file, struct recording *sum, const char *path,
		     struct error *err)
{
	return commit_copy(file, sum, perf_data_open_output(path, err), err);
}

static bool is_still_named(const struct saved_file *file)
{
	struct stat ours, named;
	return file->partial_path && fstat(file->fd, &ours) == 0 &&
	       lstat(file->partial_path, &named) == 0 && ours.st_ino == named.st_ino &&
	       ours.st_dev == named.st_dev &&
	       (uint64_t)ours.st_size >= file->head.len + file->written_bytes;
}

static bool finish_in_place(struct saved_file *file, struct recording *sum)
{
	if (!file->is_regular || !is_still_named(file))
		return false;
	struct perf_data_frame frame = {0};
	report_drops(file, sum);
	perf_data_writer_frame(file->writer, sum, file->head.len, &frame);
	bool ok = frame.head.len == file->head.len && write_waiting(file) &&
		  write_at(file->fd, buffer_span(&frame.tail),
			   file->head.len + file->written_bytes) &&
		  write_at(file->fd, buffer_span(&frame.head), 0) &&
		  /* Network file systems report a full disk only when a descriptor is closed. */
		  (file->was_synced ? fdatasync(file->fd) : close(dup(file->fd))) == 0;
	perf_data_frame_release(&frame);
	char *old_path = mem_format("%s.old", file->path);
	ok = ok && (rename(file->path, old_path) == 0 || errno == ENOENT) &&
	     rename(file->partial_path, file->path) == 0;
	free(old_path);
	if (ok) {
		free(file->partial_path);
		file->partial_path = NULL;
	}
	return ok;
}

bool saved_file_finish(struct saved_file *file, struct recording *sum, struct error *err)
{
	struct output *device = file->device;
	file->device = NULL;
	if (device)
		return commit_copy(file, sum, device, err);
	return finish_in_place(file, sum) || saved_file_copy(file, sum, file->path, err);
}

/* The file stays, since nothing here knows of it any more. */
static char *take_path(char **kept)
{
	char *path = *kept;
	*kept = NULL;
	return path;
}

char *saved_file_rescue(struct saved_file *file, struct recording *sum)
{
	char *path = rescue_write("perf.rescued.data", OUTPUT_PRIVATE | OUTPUT_KEEP_OLD, copy_into,
				  &(struct copy){file, sum});
	if (path)
		return path;
	if (file->last_whole_path)
		return take_path(&file->last_whole_path);
	return file->written_bytes && is_still_named(file) ? take_path(&file->partial_path) : NULL;
}

uint64_t saved_file_dropped_count(const struct saved_file *file)
{
	return file->dropped_count;
}
