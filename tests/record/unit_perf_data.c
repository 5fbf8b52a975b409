/* A perf.data file that is cut short between being opened and being read. */
#include "record/perfdata/records.h"
#include "tests/kit/check.h"

#include <unistd.h>

#define PATH "shrinking.data"
#define RECORD_COUNT 100000u
#define BYTES_LEFT 65536

static void write_file(void)
{
	FILE *file = fopen(PATH, "we");
	fputs(PERF_DATA_MAGIC, file);
	fwrite(&(uint64_t){PERF_DATA_PIPE_HEADER_BYTES}, sizeof(uint64_t), 1, file);
	struct perf_event_header round = {RECORD_FINISHED_ROUND, 0, sizeof round};
	for (unsigned i = 0; i < RECORD_COUNT; i++)
		fwrite(&round, sizeof round, 1, file);
	CHECK(fclose(file) == 0);
}

static void check_reading(bool shrinks, size_t wanted_count)
{
	struct error err;
	struct perf_data_file file;
	struct input *input = input_open(PATH, &err);
	if (!CHECK(input && perf_data_file_open(&file, input, &err)))
		return;
	struct perf_data_records *records = perf_data_records_new(&file);
	CHECK(!shrinks || truncate(PATH, BYTES_LEFT) == 0);

	size_t count = 0;
	enum perf_data_step step;
	for (struct span record;
	     (step = perf_data_records_next(records, &record)) == PERF_DATA_RECORD;)
		count++;
	CHECK(count == wanted_count);
	CHECK((step != PERF_DATA_END) == shrinks);
	CHECK(perf_data_file_has_shrunk(&file) == shrinks);
	perf_data_records_free(records);
	perf_data_file_close(&file);
	input_close(input);
}

int main(void)
{
	write_file();
	check_reading(false, RECORD_COUNT);
	check_reading(true, (BYTES_LEFT - PERF_DATA_PIPE_HEADER_BYTES) /
				    sizeof(struct perf_event_header));
	return check_result();
}
