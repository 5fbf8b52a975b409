#include "record/perf_command.h"

#include "core/base/diag.h"
#include "core/base/self.h"
#include "core/base/text.h"
#include "core/io/process.h"
#include "record/perfdata/perf_data.h"
#include "record/process/descendants.h"
#include "record/process/launch.h"
#include "record/sources/source.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#define POLL_MS 20

/* It owns its words, and a NULL follows the last. */
struct words {
	char **items;
	size_t count;
	size_t capacity;
};

static void add_owned(struct words *words, char *word)
{
	ARRAY_PUSH(words, word);
	ARRAY_RESERVE(words, words->count + 1)[words->count] = NULL;
}

static void add_word(struct words *words, const char *word)
{
	add_owned(words, mem_strdup(word));
}

static void words_release(struct words *words)
{
	for (size_t i = 0; i < words->count; i++)
		free(words->items[i]);
	free(words->items);
}

/* Quotes and backslashes hold a word together. False if a quote is left open. */
static bool add_split(struct words *words, const char *text)
{
	struct buffer word = {0};
	char quote = 0;
	while (*(text = span_trim_start(span_of(text)).ptr)) {
		for (word.len = 0; *text && (quote || !char_is_space(*text)); text++) {
			if (*text == quote)
				quote = 0;
			else if (!quote && (*text == '"' || *text == '\''))
				quote = *text;
			else if (*text == '\\' && text[1] && quote != '\'')
				buffer_add_char(&word, *++text);
			else
				buffer_add_char(&word, *text);
		}
		add_word(words, buffer_string(&word));
	}
	buffer_release(&word);
	return !quote;
}

/* NULL if the words name no file. */
static const char *output_path_in(const struct words *words)
{
	const char *path = NULL;
	for (size_t i = 0; i < words->count && strcmp(words->items[i], "--") != 0; i++) {
		struct span word = span_of(words->items[i]);
		if ((span_is(word, "-o") || span_is(word, "--output")) && words->items[i + 1])
			path = words->items[++i];
		else if (span_eat(&word, "--output=") || span_eat(&word, "-o"))
			path = word.ptr;
	}
	return path;
}

static bool check_words(const char *text, struct words *words, struct error *err)
{
	if (!add_split(words, text))
		return error_set(err, "--cmd has a quote that is not closed");
	bool records = false;
	for (size_t i = 0; i < words->count; i++)
		records |= strcmp(words->items[i], "record") == 0;
	if (!records || strcmp(words->items[0], "perf") == 0)
		return error_set(err,
				 "when recording, -c is --cmd and takes what follows `perf`, as "
				 "in -c \"record -g\"; for a palette, use --colors");
	return !span_is(span_of(output_path_in(words)), "-") ||
	       error_set(err, "--cmd cannot take `-o -`; run `perf record -o - ... | flamegraph`");
}

bool perf_command_check(const struct record_options *options, struct error *err)
{
	if (options->frequency || options->event || options->wall || options->off_cpu)
		return error_set(err,
				 "with --cmd, perf chooses the event and the rate: put -e and -F "
				 "in its text, and leave out --wall and --off-cpu");
	struct words words = {0};
	bool ok = check_words(options->perf_command, &words, err);
	words_release(&words);
	return ok;
}

static void add_sudo(struct words *words, const struct record_options *options)
{
	add_word(words, "sudo");
	add_split(words, options->sudo_flags);
}

static bool uses_sudo(const struct record_options *options)
{
	return options->sudo_flags && geteuid() != 0;
}

static void add_target(struct words *words, const struct record_options *options)
{
	if (options->compression_level)
		add_owned(words, mem_format("--compression-level=%u", options->compression_level));
	if (options->delay_ns)
		add_owned(words, mem_format("--delay=%" PRIu64, options->delay_ns / NS_PER_MS));
	struct buffer pids = {0};
	for (size_t i = 0; i < options->pids.count; i++)
		buffer_printf(&pids, "%s%d", i ? "," : "--pid=", options->pids.items[i]);
	add_word(words, pids.len ? buffer_string(&pids) : "--");
	buffer_release(&pids);
	for (char **word = options->command; word && *word; word++)
		add_word(words, *word);
	/* perf takes a while to attach, and this way that time is not counted. */
	if (options->pids.count && options->duration_ns) {
		uint64_t ms = options->delay_ns / NS_PER_MS + options->duration_ns / NS_PER_MS;
		add_split(words, "-- sleep");
		add_owned(words, mem_format("%" PRIu64 ".%03" PRIu64, ms / 1000, ms % 1000));
	}
}

/* SIGINT makes perf end its command and finish its file. Returns whether the time ran out. */
static bool wait_for_perf(struct launch *launch, const struct record_options *options)
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGCHLD);
	uint64_t start_ns = self_now_ns();
	bool time_is_up = false;
	while (!launch_has_exited(launch)) {
		siginfo_t info;
		int signal =
			sigtimedwait(&signals, &info, &(struct timespec){0, POLL_MS * NS_PER_MS});
		uint64_t elapsed_ns = self_now_ns() - start_ns;
		bool due = !time_is_up && !options->pids.count && options->duration_ns &&
			   elapsed_ns > options->delay_ns &&
			   elapsed_ns - options->delay_ns >= options->duration_ns;
		/* Ctrl-C on a terminal has reached perf too. */
		if (due || signal == SIGTERM || signal == SIGHUP ||
		    (signal == SIGINT && info.si_code != SI_KERNEL))
			kill(launch->pid, SIGINT);
		time_is_up |= due;
	}
	return time_is_up;
}

/* Returns false if perf could not be started. Either way sets `*status`. */
static bool run_perf(char **argv, const struct record_options *options, const sigset_t *old_mask,
		     int *status, struct error *err)
{
	struct buffer line = {0};
	text_add_command(&line, argv);
	record_tell(options, NEWS_DETAIL, "running %s", buffer_string(&line));
	buffer_release(&line);

	struct launch launch = {0};
	struct launch_request request = {.command = argv,
					 .stdout_to_stderr = options->stdout_to_stderr,
					 .signal_mask = old_mask};
	*status = launch_fork(&launch, &request, err) ? launch_release(&launch, err) : EXIT_FAILED;
	bool started = *status == EXIT_OK;
	if (started) {
		bool time_is_up = wait_for_perf(&launch, options);
		bool we_stopped_it = time_is_up && launch.signal;
		/* As when we attach ourselves, Ctrl-C is the ordinary way to end. */
		if (!we_stopped_it && !(options->pids.count && launch.signal == SIGINT))
			*status = launch.exit_status;
	}
	launch_close(&launch);
	return started || error_set(err,
				    "%s\n--cmd needs perf, which PERF may name. Without --cmd, "
				    "flamekit records by itself.",
				    err->message);
}

static bool give_to_user(const char *path, const struct record_options *options, struct error *err)
{
	struct words words = {0};
	add_sudo(&words, options);
	add_split(&words, "chown -h --");
	add_owned(&words, mem_format("%u:%u", getuid(), getgid()));
	add_word(&words, path);
	struct buffer ignored = {0};
	bool ok = process_capture(words.items, SPAN(""), &ignored, err);
	buffer_release(&ignored);
	words_release(&words);
	return ok;
}

/* An old recording must not be drawn as if it were this one. */
static bool is_new(const char *path, const struct stat *before)
{
	struct stat now;
	return stat(path, &now) == 0 && now.st_size &&
	       (now.st_ino != before->st_ino || now.st_mtim.tv_sec != before->st_mtim.tv_sec ||
		now.st_mtim.tv_nsec != before->st_mtim.tv_nsec);
}

static bool read_result(struct recording *recording, const char *path, struct error *err)
{
	if (uses_sudo(recording->options) && !give_to_user(path, recording->options, err))
		return false;
	struct input *input = input_open(path, err);
	bool ok = input && perf_data_read(recording, input, &(struct perf_data_choice){0}, err);
	input_close(input);
	return ok;
}

/* `add_path` is whether perf has yet to be told of `path`. */
static bool record_into(struct recording *recording, const char *path, bool add_path,
			const sigset_t *old_mask, struct error *err)
{
	const struct record_options *options = recording->options;
	const char *perf = getenv("PERF");
	struct words argv = {0};
	if (uses_sudo(options))
		add_sudo(&argv, options);
	add_word(&argv, perf && *perf ? perf : "perf");
	add_split(&argv, options->perf_command);
	if (add_path) {
		/* Left to itself, perf would write to stdout if that is a pipe. */
		add_word(&argv, "-o");
		add_word(&argv, path);
	}
	add_target(&argv, options);

	struct stat before;
	if (stat(path, &before) != 0)
		before = (struct stat){0};
	bool started = run_perf(argv.items, options, old_mask, &recording->exit_status, err);
	words_release(&argv);
	if (started && !is_new(path, &before))
		return error_set(err, "perf ended with status %d and did not write %s",
				 recording->exit_status, path);
	return started && read_result(recording, path, err);
}

/* Where we write a perf.data of our own, perf's would push the user's last one out of its place as
 * perf.data.old. */
static bool record_aside(struct recording *recording, const sigset_t *old_mask, struct error *err)
{
	char *folder = mem_format("%s/flamekit-XXXXXX", self_temporary_folder());
	bool ok = mkdtemp(folder) || error_set_errno(err, errno, "cannot make a folder in %s",
						     self_temporary_folder());
	if (ok) {
		char *path = mem_format("%s/" PERF_DATA_DEFAULT_PATH, folder);
		ok = record_into(recording, path, true, old_mask, err);
		unlink(path);
		rmdir(folder);
		free(path);
	}
	free(folder);
	return ok;
}

/* They are not added, since perf gives up if one of them exits while it starts. */
static void note_descendants(struct recording *recording)
{
	struct pid_list found = {0};
	descendants_find(&recording->options->pids, 0, &found);
	source_note_left_out(recording, &found,
			     "perf records only those that --pid names, and new ones.");
	free(found.items);
}

struct recording *perf_command_run(const struct record_options *options, const sigset_t *old_mask,
				   int *failure_status, struct error *err)
{
	struct recording *recording = recording_new(options, err);
	if (!recording)
		return NULL;
	if (options->pids.count)
		note_descendants(recording);
	struct words words = {0};
	add_split(&words, options->perf_command);
	const char *path = output_path_in(&words);
	bool ok = !path && (options->keep_samples || record_saves(options))
			  ? record_aside(recording, old_mask, err)
			  : record_into(recording, path ? path : PERF_DATA_DEFAULT_PATH, !path,
					old_mask, err);
	words_release(&words);
	if (ok)
		return recording;
	for (size_t i = 0; i < recording->notes.count; i++)
		error_format(err, 0, "%s\n%s", err->message, recording->notes.items[i]);
	*failure_status = recording->exit_status == EXIT_OK ? EXIT_FAILED : recording->exit_status;
	recording_free(recording);
	return NULL;
}
