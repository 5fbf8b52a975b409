#include "causal/campaign.h"

#include "causal/trial.h"
#include "core/base/diag.h"
#include "core/io/output.h"

#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define PIPE_PATIENCE_MS 200

/* Anything but a regular file, such as /dev/null, is only written. */
static bool read_old_text(const char *path, struct buffer *text, struct error *err)
{
	struct stat status;
	if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
		return true;
	text->len = 0;
	struct input *input = input_open(path, err);
	bool ok = input && input_read_all(input, text, err);
	input_close(input);
	if (text->len && !span_ends(buffer_span(text), "\n"))
		buffer_add_char(text, '\n');
	return ok;
}

static struct results *parse(const char *path, struct span text, struct error *err)
{
	struct results *results = results_new();
	struct input *input = input_from_memory(path, text, err);
	bool ok = input && results_read(results, input, err);
	input_close(input);
	if (!ok)
		results_free(results);
	return ok ? results : NULL;
}

/* Every run must get the same input, so a pipe's is copied to memory that can be rewound. An idle
 * pipe may never end, and is left alone. */
static bool make_stdin_repeatable(struct error *err)
{
	struct stat status;
	struct pollfd input = {STDIN_FILENO, POLLIN, 0};
	if (fstat(STDIN_FILENO, &status) != 0 || !S_ISFIFO(status.st_mode))
		return true;
	if (poll(&input, 1, PIPE_PATIENCE_MS) <= 0) {
		diag_warn("stdin is a pipe that is silent so far; what it brings is read by one "
			  "run only");
		return true;
	}
	int copy = memfd_create("stdin", 0);
	char block[1 << 16];
	ssize_t got = -1;
	while (copy >= 0 && (got = read(STDIN_FILENO, block, sizeof block)) > 0 &&
	       write(copy, block, (size_t)got) == got)
		continue;
	bool ok = (got == 0 && lseek(copy, 0, SEEK_SET) == 0 && dup2(copy, STDIN_FILENO) >= 0) ||
		  error_set_errno(err, errno, "cannot keep stdin for the later runs");
	if (copy >= 0)
		close(copy);
	return ok;
}

/* The old text is read after the run, in case another stackcausal has added to it. */
static bool run_and_save(struct campaign *campaign, const char *path, struct buffer *text,
			 int *status, struct error *err)
{
	struct buffer records = {0};
	struct output *output = output_open(path, OUTPUT_PRIVATE, err);
	bool ran = output && trial_run(campaign, &records, status, err);
	bool ok = ran && read_old_text(path, text, err);
	buffer_add(text, buffer_span(&records));
	buffer_release(&records);
	if (ok) {
		output_write(output, buffer_span(text));
		ok = output_commit(output, err);
	} else {
		output_discard(output);
	}
	if (!ok && (ran || !output))
		*status = EXIT_FAILED;
	return ok;
}

/* A run without any experiment would only be repeated. */
static bool is_worth_going_on(const struct campaign *campaign, const struct results *results,
			      int status)
{
	size_t count = results->experiments.count;
	const char *reason = NULL;
	if (status != campaign->first_status)
		reason = "its exit status is not that of the first";
	else if (!count || results->experiments.items[count - 1].run != results->runs.count - 1)
		reason = "it gave no experiment";
	if (reason && campaign->runs_done < campaign->settings->runs)
		diag_warn("stopped after run %u of %u, because %s", campaign->runs_done,
			  campaign->settings->runs, reason);
	return !reason;
}

static struct results *run_all(struct campaign *campaign, const char *path, int *status,
			       struct error *err)
{
	struct buffer text = {0};
	struct results *results =
		read_old_text(path, &text, err) ? parse(path, buffer_span(&text), err) : NULL;
	off_t stdin_start = lseek(STDIN_FILENO, 0, SEEK_CUR);
	while (results && campaign->runs_done < campaign->settings->runs) {
		if (stdin_start >= 0)
			lseek(STDIN_FILENO, stdin_start, SEEK_SET);
		campaign->earlier = results;
		bool ok = run_and_save(campaign, path, &text, status, err);
		results_free(results);
		results = ok ? parse(path, buffer_span(&text), err) : NULL;
		if (ok && !results)
			*status = EXIT_FAILED;
		if (!campaign->runs_done++)
			campaign->first_status = *status;
		if (!results || target_stop_was_asked() ||
		    !is_worth_going_on(campaign, results, *status))
			break;
	}
	buffer_release(&text);
	return results;
}

struct results *campaign_run(const struct causal_settings *settings, const char *profile_path,
			     int *status, struct error *err)
{
	struct campaign campaign = {.settings = settings, .rules.arch = arch_native()};
	*status = EXIT_FAILED;
	if (!campaign.rules.arch) {
		error_format(err, 0, "causal profiling needs an x86-64 or aarch64 processor");
		return NULL;
	}
	if (settings->runs > 1 && !make_stdin_repeatable(err))
		return NULL;
	campaign.catalogue = catalogue_new(&settings->symbols, err);
	if (!campaign.catalogue)
		return NULL;
	struct results *results = run_all(&campaign, profile_path, status, err);
	unwind_rules_release(&campaign.rules);
	catalogue_free(campaign.catalogue);
	return results;
}
