/* perf.data files, both ways. docs/perf-data.md describes what is read and written. */
#pragma once

#include "core/io/input.h"
#include "core/io/output.h"
#include "record/model/recording.h"

#define PERF_DATA_DEFAULT_PATH "perf.data"

/* Whether these are the first bytes of a perf.data file, even one that we have to refuse. */
bool perf_data_recognise(struct span head);

/* From when to when a finished file of ours was recorded, in nanoseconds since 1970. It reads only
 * the start of the file. False for any other. */
bool perf_data_peek_times(const char *path, uint64_t *start_unix_ns, uint64_t *end_unix_ns);

/* All zeros counts the first event, by its periods. */
struct perf_data_choice {
	const char *event; /* as --event-filter takes it */
	bool count_samples;
};

/* Unwinds the samples of a file or a pipe into a new recording. Input that is cut short or damaged
 * is read as far as it goes, and the recording gets a note. False, with the reason, if that gives
 * no sample. */
bool perf_data_read(struct recording *recording, struct input *input,
		    const struct perf_data_choice *choice, struct error *err);

/* The file is private to its owner, and one that exists becomes PATH.old. */
struct output *perf_data_open_output(const char *path, struct error *err);
/* The recording must have kept its samples. Compresses if its options say so. The output need not
 * be seekable, and is left for the caller to commit. */
void perf_data_write(struct recording *recording, struct output *output);

/* The same in parts, for a file that is written as it goes: a head, the data and a tail. */
struct perf_data_writer;

/* All zeros is empty. */
struct perf_data_frame {
	struct buffer head, tail;
};

struct perf_data_writer *perf_data_writer_new(unsigned compression_level);
void perf_data_writer_free(struct perf_data_writer *writer);
/* Appends the data of the next period. */
void perf_data_writer_add(struct perf_data_writer *writer, struct recording *recording,
			  struct buffer *data);
/* What stands around the data so far, of which `recording` is the sum. The head is padded to `room`
 * bytes, a multiple of 8, unless it needs more. Given only a period, it says that the file is
 * unfinished, and there is no tail. */
void perf_data_writer_frame(const struct perf_data_writer *writer, struct recording *recording,
			    size_t room, struct perf_data_frame *frame);
void perf_data_frame_release(struct perf_data_frame *frame);
