/* The records of a perf.data file one by one, with compressed ones unpacked. */
#pragma once

#include "record/perfdata/file.h"

enum perf_data_step {
	PERF_DATA_RECORD,
	PERF_DATA_END,
	PERF_DATA_CUT,	   /* the input ends early, or cannot be read on */
	PERF_DATA_DAMAGED, /* there is no telling where the next record starts */
};

struct perf_data_records;

/* Borrows the file. */
struct perf_data_records *perf_data_records_new(struct perf_data_file *file);
void perf_data_records_free(struct perf_data_records *records);

/* The record has its header, is aligned to 8 bytes, and is borrowed until the next call. */
enum perf_data_step perf_data_records_next(struct perf_data_records *records, struct span *record);
/* Whether a record lies in the mapped file, and so stays until that is closed. */
bool perf_data_records_is_lasting(const struct perf_data_records *records, struct span record);
/* How far the file has been read, in bytes. */
uint64_t perf_data_records_offset(const struct perf_data_records *records);
