#include "record/sinks/keeper.h"

#include "record/model/naming.h"
#include "record/model/period.h"
#include "record/model/quality.h"
#include "record/model/worker.h"
#include "record/sinks/saved_file.h"
#include "record/sinks/series.h"
#include "record/sinks/window.h"

#include <stdatomic.h>
#include <sys/eventfd.h>

/* If so many wait for a sink that is stuck, further samples are counted as lost. */
#define MAX_WAITING_SAMPLES 1000000

struct arrival {
	struct recording *period;
	enum period_end reason;
};

struct saving {
	const char *path;
	struct saved_file *file; /* of what is in `sum`; NULL if it could not be opened */
	struct error failure;
};

struct keeper {
	const struct record_options *options;
	struct saving savings[2];
	size_t saving_count;
	struct recording *sum; /* of the periods so far, or those of this interval */
	struct window window;
	unsigned last_number;
	bool has_delivered, is_paused, has_failed;
	uint64_t unwritten_count;

	struct worker worker;
	int wake_fd;
	atomic_bool is_done;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	ARRAY(struct arrival) arrivals;
	size_t waiting_samples;
	bool closing;
};

/* Each interval of the heap shows all that came before it, as a snapshot does. */
static bool intervals_stand_apart(const struct keeper *keeper)
{
	return keeper->options->snapshot_interval_ns && !keeper->options->heap;
}

/* Files */

static void open_saving(struct keeper *keeper, struct saving *saving, bool numbered)
{
	char *path = numbered ? series_path(saving->path, keeper->last_number + 1) : NULL;
	saved_file_free(saving->file);
	saving->file =
		saved_file_open(path ? path : saving->path, keeper->options, &saving->failure);
	free(path);
}

static void open_savings(struct keeper *keeper, bool numbered)
{
	for (size_t i = 0; i < keeper->saving_count; i++)
		open_saving(keeper, &keeper->savings[i], numbered);
}

static void add_to_sum(struct keeper *keeper, struct recording *period)
{
	for (size_t i = 0; i < keeper->saving_count; i++)
		if (keeper->savings[i].file)
			saved_file_add(keeper->savings[i].file, period);
	if (!keeper->sum)
		keeper->sum = recording_new_like(period, RECORDING_RESULT);
	period_merge(keeper->sum, period);
	naming_start(keeper->sum->naming);
}

static void drop_sum(struct keeper *keeper)
{
	recording_free(keeper->sum);
	keeper->sum = NULL;
}

static void sum_up_window(struct keeper *keeper, bool numbered)
{
	open_savings(keeper, numbered);
	for (size_t i = 0; i < keeper->window.periods.count; i++)
		add_to_sum(keeper, keeper->window.periods.items[i]);
}

static void report_failure(struct keeper *keeper, struct saving *saving, struct recording *sum)
{
	char *elsewhere = saving->file ? saved_file_rescue(saving->file, sum) : NULL;
	record_tell(keeper->options, NEWS_ERROR, "%s%s%s", saving->failure.message,
		    elsewhere ? "\nthe recording is kept in " : "", elsewhere ? elsewhere : "");
	keeper->has_failed = true;
	free(elsewhere);
}

/* A failure here does not cost the user the rest of the output. */
static void finish_savings(struct keeper *keeper, struct recording *sum)
{
	for (size_t i = 0; i < keeper->saving_count && sum->sample_count; i++) {
		struct saving *saving = &keeper->savings[i];
		if (!saving->file || !saved_file_finish(saving->file, sum, &saving->failure))
			report_failure(keeper, saving, sum);
		if (saving->file && saved_file_dropped_count(saving->file)) {
			record_tell(keeper->options, NEWS_ERROR,
				    "%s lacks %llu samples, for which there was no room",
				    saving->path,
				    (unsigned long long)saved_file_dropped_count(saving->file));
			keeper->has_failed = true;
		}
	}
}

/* Numbered files */

static void announce(const struct keeper *keeper, const char *base_path, const char *path)
{
	struct buffer amount = {0};
	weight_describe(&amount, (double)keeper->sum->total_weight, keeper->sum->unit,
			keeper->sum->event);
	record_tell(keeper->options, NEWS_INFO, "wrote %s: %s", path, buffer_string(&amount));
	buffer_release(&amount);
	series_prune(base_path, keeper->last_number + 1, keeper->options->retain);
}

static bool write_saving(struct keeper *keeper, struct saving *saving, bool is_copy)
{
	char *path = series_path(saving->path, keeper->last_number + 1);
	bool ok = saving->file &&
		  (is_copy ? saved_file_copy(saving->file, keeper->sum, path, &saving->failure)
			   : saved_file_finish(saving->file, keeper->sum, &saving->failure));
	if (ok)
		announce(keeper, saving->path, path);
	free(path);
	return ok;
}

static bool write_snapshot(struct keeper *keeper, struct error *err)
{
	const struct snapshot_sink *sink = &keeper->options->snapshots;
	char *path = series_path(sink->base_path, keeper->last_number + 1);
	bool ok = sink->write(sink->context, keeper->sum, path, err);
	if (ok)
		announce(keeper, sink->base_path, path);
	free(path);
	return ok;
}

/* Writes `sum` to every output, under the next number. If `is_copy`, its saved files go on. */
static bool write_numbered(struct keeper *keeper, bool is_copy, struct error *err)
{
	const struct record_options *options = keeper->options;
	if (!record_has_samples(keeper->sum, err))
		return false;
	bool ok = !options->snapshots.write || write_snapshot(keeper, err);
	bool any = ok && options->snapshots.write;
	for (size_t i = 0; i < keeper->saving_count; i++) {
		struct saving *saving = &keeper->savings[i];
		if (is_copy && saving->path == options->save && options->snapshots.write)
			continue;
		if (write_saving(keeper, saving, is_copy)) {
			any = true;
		} else {
			*err = saving->failure;
			ok = false;
		}
	}
	keeper->last_number += any;
	return ok;
}

/* A snapshot that fails does not end the recording. */
static void take_snapshot(struct keeper *keeper)
{
	struct error err;
	bool of_window = keeper->options->last_ns;
	if (of_window)
		sum_up_window(keeper, true);
	if (!write_numbered(keeper, !of_window, &err))
		record_tell(keeper->options, NEWS_WARNING, "no snapshot: %s", err.message);
	if (of_window)
		drop_sum(keeper);
}

static void hand_over(struct keeper *keeper, struct recording *sum)
{
	const struct interval_sink *sink = &keeper->options->intervals;
	if (sink->take && sum->sample_count)
		sink->take(sink->context, sum);
}

static void deliver_interval(struct keeper *keeper)
{
	struct error err;
	if (!keeper->sum->sample_count)
		return;
	hand_over(keeper, keeper->sum);
	bool is_paused = !write_numbered(keeper, false, &err);
	if (is_paused && !keeper->is_paused)
		record_tell(keeper->options, NEWS_WARNING,
			    "%s; recording goes on, and writing resumes when it can", err.message);
	keeper->is_paused = is_paused;
	keeper->unwritten_count += is_paused ? keeper->sum->sample_count : 0;
	keeper->has_delivered = true;
}

/* Periods */

static void end_intervals(struct keeper *keeper)
{
	deliver_interval(keeper);
	keeper->sum->is_delivered = keeper->has_delivered;
	if (keeper->unwritten_count)
		record_tell(keeper->options, NEWS_ERROR,
			    "%llu samples were in intervals that could not be written",
			    (unsigned long long)keeper->unwritten_count);
	keeper->has_failed |= keeper->unwritten_count > 0;
}

static void end(struct keeper *keeper)
{
	if (keeper->options->last_ns)
		sum_up_window(keeper, false);
	recording_finish(keeper->sum);
	if (intervals_stand_apart(keeper)) {
		end_intervals(keeper);
	} else {
		hand_over(keeper, keeper->sum);
		finish_savings(keeper, keeper->sum);
	}
	keeper->sum->has_failed = keeper->has_failed;
}

static void take(struct keeper *keeper, struct arrival arrival)
{
	bool is_due = arrival.reason != PERIOD_IS_FULL;
	if (keeper->options->last_ns) {
		is_due |= window_add(&keeper->window, arrival.period);
	} else {
		add_to_sum(keeper, arrival.period);
		recording_free(arrival.period);
	}
	if (arrival.reason == PERIOD_IS_LAST) {
		end(keeper);
	} else if (is_due && intervals_stand_apart(keeper)) {
		deliver_interval(keeper);
		drop_sum(keeper);
		open_savings(keeper, true);
	} else if (is_due) {
		if (arrival.reason == PERIOD_ENDS_INTERVAL)
			hand_over(keeper, keeper->sum);
		take_snapshot(keeper);
	}
}

static void sync_savings(struct keeper *keeper)
{
	for (size_t i = 0; i < keeper->saving_count; i++)
		if (keeper->savings[i].file)
			saved_file_sync(keeper->savings[i].file);
}

/* Gives no period if the keeper is being freed. Sets `*has_more` if others wait. */
static struct arrival next_arrival(struct keeper *keeper, bool *has_more)
{
	struct arrival arrival = {NULL, PERIOD_IS_LAST};
	pthread_mutex_lock(&keeper->lock);
	while (!keeper->arrivals.count && !keeper->closing)
		pthread_cond_wait(&keeper->changed, &keeper->lock);
	if (keeper->arrivals.count) {
		struct arrival *items = keeper->arrivals.items;
		arrival = items[0];
		memmove(items, items + 1, --keeper->arrivals.count * sizeof *items);
		keeper->waiting_samples -= arrival.period->samples.count;
	}
	*has_more = keeper->arrivals.count;
	pthread_mutex_unlock(&keeper->lock);
	return arrival;
}

static void run(void *context)
{
	struct keeper *keeper = context;
	for (bool is_over = false, has_more; !is_over;) {
		struct arrival arrival = next_arrival(keeper, &has_more);
		is_over = arrival.reason == PERIOD_IS_LAST;
		if (arrival.period)
			take(keeper, arrival);
		if (!is_over && !has_more)
			sync_savings(keeper);
	}
	keeper->is_done = true;
	eventfd_write(keeper->wake_fd, 1);
}

/* The control thread's side */

static void number_after(struct keeper *keeper, const char *base_path)
{
	unsigned last = series_last_number(base_path);
	if (last > keeper->last_number)
		keeper->last_number = last;
}

struct keeper *keeper_new(const struct record_options *options, struct error *err)
{
	struct keeper *keeper = mem_zalloc(1, sizeof *keeper);
	keeper->options = options;
	pthread_mutex_init(&keeper->lock, NULL);
	pthread_cond_init(&keeper->changed, NULL);
	if (options->output)
		keeper->savings[keeper->saving_count++].path = options->output;
	if (options->save && !span_is(span_of(options->output), options->save))
		keeper->savings[keeper->saving_count++].path = options->save;

	/* A recorder that is restarted must not replace the night's files. The snapshots of a heap
	 * tell one story, and begin again. */
	for (size_t i = 0; i < keeper->saving_count && !options->heap; i++)
		number_after(keeper, keeper->savings[i].path);
	if (options->snapshots.write && !options->heap)
		number_after(keeper, options->snapshots.base_path);

	open_savings(keeper, intervals_stand_apart(keeper));
	for (size_t i = 0; i < keeper->saving_count; i++) {
		if (!keeper->savings[i].file) {
			*err = keeper->savings[i].failure;
			keeper_free(keeper);
			return NULL;
		}
	}
	return keeper;
}

void keeper_free(struct keeper *keeper)
{
	pthread_mutex_lock(&keeper->lock);
	keeper->closing = true;
	pthread_cond_signal(&keeper->changed);
	pthread_mutex_unlock(&keeper->lock);
	worker_join(&keeper->worker);
	for (size_t i = 0; i < keeper->saving_count; i++)
		saved_file_free(keeper->savings[i].file);
	window_release(&keeper->window);
	drop_sum(keeper);
	free(keeper->arrivals.items);
	pthread_cond_destroy(&keeper->changed);
	pthread_mutex_destroy(&keeper->lock);
	free(keeper);
}

bool keeper_start(struct keeper *keeper, int wake_fd, struct error *err)
{
	keeper->wake_fd = wake_fd;
	return worker_start(&keeper->worker, "keep", run, keeper, err);
}

static struct recording *as_lost(struct recording *period)
{
	struct recording *loss = recording_new_like(period, RECORDING_PERIOD);
	loss->start_ns = period->start_ns;
	loss->duration_ns = period->duration_ns;
	loss->lost_count = period->lost_count + period->sample_count;
	recording_add_event(loss, &(struct event){EVENT_LOST, .time_ns = loss->start_ns,
						  .lost_count = loss->lost_count});
	recording_free(period);
	return loss;
}

void keeper_add(struct keeper *keeper, struct recording *period, enum period_end reason)
{
	pthread_mutex_lock(&keeper->lock);
	if (period->is_state && reason == PERIOD_IS_FULL && keeper->arrivals.count) {
		recording_free(period); /* the next one says it all */
	} else {
		if (keeper->waiting_samples > MAX_WAITING_SAMPLES && !period->is_state)
			period = as_lost(period);
		keeper->waiting_samples += period->samples.count;
		ARRAY_PUSH(&keeper->arrivals, (struct arrival){period, reason});
		pthread_cond_signal(&keeper->changed);
	}
	pthread_mutex_unlock(&keeper->lock);
}

bool keeper_is_done(struct keeper *keeper)
{
	return keeper->is_done;
}

struct recording *keeper_result(struct keeper *keeper)
{
	struct recording *sum = keeper->sum;
	keeper->sum = NULL;
	return sum;
}

void keeper_save_part(struct keeper *keeper, struct recording *part)
{
	for (size_t i = 0; i < keeper->saving_count; i++)
		saved_file_add(keeper->savings[i].file, part);
}

void keeper_save_end(struct keeper *keeper, struct recording *sum)
{
	hand_over(keeper, sum);
	finish_savings(keeper, sum);
	sum->has_failed |= keeper->has_failed;
}

void keeper_save(struct keeper *keeper, struct recording *recording)
{
	keeper_save_part(keeper, recording);
	keeper_save_end(keeper, recording);
}
