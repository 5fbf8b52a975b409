#include "collapse/text/chunks.h"

#include "collapse/text/chunk_source.h"
#include "core/base/diag.h"
#include "core/base/self.h"
#include "core/base/task.h"

#include <pthread.h>

/* Small enough to stay in a processor's own cache between being read and being parsed. */
#define CHUNK_BYTES (192u << 10)
/* Each thread has a profile to merge, so beyond this they cost more than they save. */
#define USUAL_MAX_THREADS 8
#define MAX_THREADS 64
/* A place is a chunk's index above these bits, and a line within the chunk in them. */
#define PLACE_LINE_BITS 32

struct job {
	const struct chunk_parser *parser;

	pthread_mutex_t lock; /* for all that follows */
	struct chunk_source source;
	ARRAY(uint32_t) line_counts; /* one per chunk */
	/* The failure that comes first in the input. It has a line unless reading itself failed. */
	bool failed, failed_at_line;
	uint64_t failed_place;
	struct error error;
};

struct worker {
	struct job *job;
	struct reader *reader;
	struct reader own_reader;
	void *state;
	struct buffer text;
	struct task task;
};

/* Call it with the lock held. */
static void fail(struct job *job, uint64_t place, bool at_line, const char *cause)
{
	if (job->failed && job->failed_place <= place)
		return;
	job->failed = true;
	job->failed_at_line = at_line;
	job->failed_place = place;
	error_format(&job->error, 0, "%s", cause);
}

static bool has_work(const struct job *job)
{
	return !job->failed && !job->source.ended;
}

/* Call it with the lock held, which it gives up while it parses. */
static void take_chunk(struct worker *worker)
{
	struct job *job = worker->job;
	size_t index = job->line_counts.count;
	ARRAY_PUSH(&job->line_counts, 0);
	struct chunk chunk = {.line = (uint64_t)index << PLACE_LINE_BITS};
	struct chunk_claim claim;
	struct error err;
	bool readable = chunk_source_claim(&job->source, &worker->text, &claim, &err);
	if (readable) {
		diag_status("%s: read %llu MB", input_name(job->source.input),
			    (unsigned long long)job->source.bytes_taken / 1000000);
		pthread_mutex_unlock(&job->lock);
		readable = chunk_source_fill(&job->source, &worker->text, claim, &err);
		chunk.text = buffer_span(&worker->text);
		if (readable)
			job->parser->parse(worker->state, &chunk);
		pthread_mutex_lock(&job->lock);
	}
	job->line_counts.items[index] = (uint32_t)chunk.line;
	if (!readable || chunk.failure)
		fail(job, chunk.line, readable, readable ? chunk.failure : err.message);
}

static void work(void *context)
{
	struct worker *worker = context;
	pthread_mutex_lock(&worker->job->lock);
	while (has_work(worker->job))
		take_chunk(worker);
	pthread_mutex_unlock(&worker->job->lock);
}

static uint64_t line_of_place(const struct job *job, uint64_t place)
{
	uint64_t line = (uint32_t)place;
	for (size_t i = 0; i < place >> PLACE_LINE_BITS; i++)
		line += job->line_counts.items[i];
	return line;
}

static unsigned thread_count(const struct collapse_options *options)
{
	/* A timeline needs the samples in their order. */
	if (options->keep_timeline)
		return 1;
	unsigned count = options->threads ? options->threads : self_processor_count();
	unsigned most = options->threads ? MAX_THREADS : USUAL_MAX_THREADS;
	return count < most ? count : most;
}

static void release_helper(struct worker *helper)
{
	helper->job->parser->close(helper->state);
	profile_free(helper->reader->profile);
	reader_release(helper->reader);
	buffer_release(&helper->text);
}

static bool start_helper(struct worker *helper, const struct worker *first)
{
	*helper = (struct worker){.job = first->job, .reader = &helper->own_reader};
	const struct profile *model = first->reader->profile;
	struct profile *profile = profile_new();
	profile->keep_breakdown = model->keep_breakdown;
	profile->buckets.exact = model->buckets.exact;
	/* Every thread's buckets must start at the same times. */
	if (model->buckets.has_clock)
		buckets_cover(&profile->buckets, model->buckets.origin_ns);
	reader_init(helper->reader, first->reader->input, profile, first->reader->options);
	helper->state = first->job->parser->open(helper->reader, first->state);
	if (task_start_thread(&helper->task, work, helper))
		return true;
	release_helper(helper);
	return false;
}

static void work_in_parallel(struct worker *first, unsigned helper_count)
{
	const struct chunk_parser *parser = first->job->parser;
	struct worker *helpers = mem_zalloc(helper_count, sizeof *helpers);
	unsigned started = 0;
	while (started < helper_count && start_helper(&helpers[started], first))
		started++;
	work(first);
	for (unsigned i = 0; i < started; i++) {
		task_finish(&helpers[i].task);
		reader_merge(first->reader, helpers[i].reader);
		if (parser->merge)
			parser->merge(first->state, helpers[i].state);
		release_helper(&helpers[i]);
	}
	free(helpers);
}

static bool conclude(const struct job *job, struct worker *first, struct error *err)
{
	struct reader *reader = first->reader;
	if (job->failed && job->failed_at_line)
		return reader_fail(reader, err, line_of_place(job, job->failed_place), "%s",
				   job->error.message);
	if (job->failed)
		return error_set(err, "%s", job->error.message);
	reader->first_skipped_line = line_of_place(job, reader->first_skipped_line);
	return !job->parser->finish || job->parser->finish(first->state, err);
}

bool chunks_read(struct reader *reader, const struct chunk_parser *parser, struct error *err)
{
	const struct collapse_options *options = reader->options;
	struct job job = {.parser = parser, .lock = PTHREAD_MUTEX_INITIALIZER};
	chunk_source_init(&job.source, reader->input,
			  options->chunk_bytes ? options->chunk_bytes : CHUNK_BYTES,
			  parser->last_boundary);
	struct worker first = {&job, reader, .state = parser->open(reader, NULL)};

	/* A small input is done before any thread is started. */
	pthread_mutex_lock(&job.lock);
	do
		take_chunk(&first);
	while (has_work(&job) && parser->settled && !parser->settled(first.state));
	pthread_mutex_unlock(&job.lock);
	if (has_work(&job))
		work_in_parallel(&first, thread_count(options) - 1);
	bool ok = conclude(&job, &first, err);

	parser->close(first.state);
	buffer_release(&first.text);
	chunk_source_release(&job.source);
	free(job.line_counts.items);
	pthread_mutex_destroy(&job.lock);
	return ok;
}
