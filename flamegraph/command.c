#include "flamegraph/command.h"

#include "collapse/formats/format.h"
#include "collapse/formats/idle_flags.h"
#include "collapse/formats/perf/perf_data.h"
#include "core/base/diag.h"
#include "core/base/malloc_tuning.h"
#include "core/base/task.h"
#include "core/options/option_files.h"
#include "flamegraph/external.h"
#include "flamegraph/picture/idle_picture_flags.h"
#include "flamegraph/report/report.h"

#include <strings.h>
#include <unistd.h>

#define RESCUE_NAME "flamegraph.rescued.svg"

#define FIELD(name) offsetof(struct command, name)

static const struct option_spec output_options[] = {
	{"output", 'o', OPTION_PATH, FIELD(output_path), "FILE",
	 "write to FILE, which may end in .svg, .png or .pdf (default: flamegraph.svg when "
	 "recording, otherwise stdout)"},
	{"open", 0, OPTION_FLAG, FIELD(open), NULL, "show the picture with $BROWSER or xdg-open"},
	{"post-process", 0, OPTION_TEXT, FIELD(post_process), "COMMAND",
	 "pass the folded stacks through this shell command before drawing"},
	{0},
};

static const struct option_spec input_options[] = {
	{"perfdata", 0, OPTION_PATH, FIELD(perf_data), "FILE",
	 "draw this perf.data file, by default to flamegraph.svg"},
	{"diff", 0, OPTION_FLAG, FIELD(diff), NULL,
	 "compare BEFORE with AFTER, or the runs BEFORE... " DIFF_SEPARATOR
	 " AFTER..., and colour by the change"},
	{0},
};

static struct option_group *add_group(struct command *command, const char *title,
				      const struct option_spec *options, void *settings)
{
	struct option_group *group = command->groups;
	while (group->options)
		group++;
	*group = (struct option_group){title, options, settings};
	return group;
}

void command_init(struct command *command, bool recording)
{
	*command = (struct command){.recording = recording, .render = render_defaults()};
	add_group(command, "Output", output_options, command);
	/* Both have -c, which stays with the first. */
	if (!recording)
		add_group(command, "Picture", render_option_table, &command->render);
	add_group(command, "Recording", record_option_table, &command->record)->given =
		&command->recording_flag;
	if (recording)
		add_group(command, "Picture", render_option_table, &command->render);
	add_group(command, "Pushing", push_option_table, &command->push);
	add_group(command, "Stacks", naming_option_table, &command->reading.naming);
	add_group(command, "Symbols", symbol_option_table, &command->reading.naming.symbols);
	add_group(command, "Filters", filter_option_table, &command->filter);
}

void command_add_input_groups(struct command *command)
{
	add_group(command, "Input", input_options, command);
	add_group(command, "Reading", collapse_option_table, &command->reading);
	add_group(command, "With --diff", diff_option_table, &command->difference);
	add_group(command, "Noise", diff_judging_option_table, &command->difference);
	add_group(command, "For perf's samples", format_perf.options, &command->reading);
	add_group(command, "For folded stacks", format_folded.options, &command->reading);
}

void command_release(struct command *command)
{
	record_options_release(&command->record);
	push_options_release(&command->push);
	collapse_options_release(&command->reading);
	filter_options_release(&command->filter);
	render_options_release(&command->render);
}

static bool writes_stdout(const struct command *command)
{
	if (command->output_path)
		return strcmp(command->output_path, "-") == 0;
	return !command->recording && !command->perf_data;
}

static const char *const default_paths[] = {
	[RENDER_FROM_PATH] = "flamegraph.svg",
	[RENDER_SVG] = "flamegraph.svg",
	[RENDER_PNG] = "flamegraph.png",
	[RENDER_PDF] = "flamegraph.pdf",
};

static const char *default_path_of(const struct command *command)
{
	return default_paths[command->render.format];
}

static const char *output_path_of(const struct command *command)
{
	if (writes_stdout(command))
		return NULL;
	return command->output_path ? command->output_path : default_path_of(command);
}

/* The flags for reading that mean nothing to the recorder. */
static const char *reading_only_flag(const struct collapse_options *reading)
{
	if (reading->format)
		return "--input-format";
	if (reading->columns != COLUMNS_DETECT)
		return "--columns";
	if (reading->range.from.text || reading->range.to.text)
		return reading->range.from.text ? "--from" : "--to";
	if (reading->event_filter)
		return "--event-filter";
	return reading->count_samples ? "--samples" : NULL;
}

bool command_check(struct command *command, struct error *err)
{
	if (command->push.url && !command->recording)
		return error_set(err, "--push is for recording; `stackexport --push` sends a file");
	push_options_set_interval(&command->push, &command->record);
	if (!push_options_check(&command->push, &command->record, err))
		return false;
	if (command->recording && command->input_count)
		return error_set(err,
				 "cannot both record and read '%s'; the command goes after --%s",
				 command->inputs[0],
				 command->record.heap ? ", and a view is written --heap=peak" : "");
	if (command->recording && reading_only_flag(&command->reading))
		return error_set(
			err,
			"%s is for reading files; keep the recording with --save FILE, and "
			"then draw that",
			reading_only_flag(&command->reading));
	if (!command->diff && diff_given_flag(&command->difference))
		return error_set(err, "%s goes with --diff BEFORE AFTER",
				 diff_given_flag(&command->difference));
	if (command->recording && (command->perf_data || command->diff))
		return error_set(err, "%s reads files, so it cannot be used when recording",
				 command->diff ? "--diff" : "--perfdata");
	if (command->perf_data && (command->input_count || command->diff))
		return error_set(err,
				 "--perfdata takes one file; give several as operands instead");
	if (command->diff && !diff_check_operands(command->inputs, command->input_count, err))
		return error_set(err, "--diff needs two files, BEFORE and AFTER, or several runs "
				      "of each as BEFORE... " DIFF_SEPARATOR " AFTER...");
	const char *path = output_path_of(command);
	if (option_files_same(path, command->perf_data) ||
	    option_files_same(path, command->record.save))
		return error_set(err, "the picture would replace %s; give it another name with -o",
				 path);
	if (command->open && writes_stdout(command))
		return error_set(err, "--open needs a file to open: add -o flamegraph.svg");
	if (render_needs_timeline(&command->render) && (command->diff || command->post_process))
		return error_set(err, "--flamechart needs the order of the samples, which %s loses",
				 command->diff ? "--diff" : "--post-process");
	if (command->recording)
		return record_options_check(&command->record, err);
	return command->perf_data || !command->recording_flag.len ||
	       error_set(err, "--%.*s is for recording: give a command after --, or --pid",
			 SPAN_ARG(command->recording_flag));
}

static struct profile *read_profile(struct command *command, struct error *err)
{
	struct collapse_options reading = command->reading;
	reading.keep_timeline = render_needs_timeline(&command->render);
	reading.keep_breakdown = true;
	/* No error, since cargo-flamegraph takes such flags beside --perfdata. */
	if (command->recording_flag.len)
		diag_warn("--%.*s has no effect with --perfdata: it is for recording",
			  SPAN_ARG(command->recording_flag));
	command->difference.alignment = ALIGN_FUNCTIONS;
	malloc_tune_for_burst();
	struct profile *profile;
	if (command->diff)
		profile = diff_files(command->inputs, command->input_count, &reading,
				     &command->difference, err);
	else if (command->perf_data)
		profile = collapse_files(&command->perf_data, 1, &reading, err);
	else
		profile = collapse_files(command->inputs, command->input_count, &reading, err);
	if (profile)
		collapse_print_notes(profile);
	return profile;
}

/* Sets `*status` to what the recorded command calls for, whether or not there is a recording. */
static struct recording *record(struct command *command, int *status, struct error *err)
{
	command->record.naming = command->reading.naming;
	if (command->record.compression_level && !command->record.save &&
	    !command->record.perf_command)
		diag_warn("-z has no effect without --save FILE");
	command->record.listen = record_print_news;
	command->record.keep_timeline = render_needs_timeline(&command->render);
	command->record.stdout_to_stderr = writes_stdout(command);
	struct recording *recording = record_run(&command->record, status, err);
	if (recording)
		*status = record_exit_status(recording);
	return recording;
}

static struct profile *summarise(struct recording *recording, struct error *err)
{
	struct profile *profile = recording ? record_profile(recording, err) : NULL;
	if (profile) {
		record_print_summary(recording);
		idle_flags_warn_of_skips(&recording->options->naming.skip_after, profile);
	}
	return profile;
}

static bool draw_plainly(void *profile, struct output *output)
{
	struct error ignored;
	struct render_options plain = render_defaults();
	plain.format = RENDER_SVG;
	return render_profile(profile, &plain, output, &ignored);
}

/* A mistake in a filter or a folder that has gone must not cost a recording, which may not be
 * repeatable. */
static void rescue(struct recording *recording)
{
	struct error err;
	struct profile *profile = record_profile(recording, &err);
	char *path = profile ? rescue_write(RESCUE_NAME, 0, draw_plainly, profile) : NULL;
	if (path)
		diag_warn("the whole recording is kept in %s, which flamegraph reads like any "
			  "profile",
			  path);
	free(path);
	profile_free(profile);
}

/* Filters the profile, which may be NULL after a failure, and commits or discards the output. */
static bool draw(struct command *command, struct profile **profile, struct output *output,
		 struct error *err)
{
	if (*profile)
		*profile = filter_apply(*profile, &command->filter, err);
	if (*profile && command->diff)
		diff_warn_if_disjoint(*profile);
	if (*profile && command->post_process)
		*profile = external_filter(*profile, command->post_process, err);
	if (*profile && render_profile(*profile, &command->render, output, err))
		return output_commit(output, err);
	output_discard(output);
	return false;
}

static bool draw_snapshot(void *command, struct recording *recording, const char *path,
			  struct error *err)
{
	struct output *output = output_open(path, 0, err);
	if (!output)
		return false;
	struct profile *profile = record_profile(recording, err);
	bool ok = draw(command, &profile, output, err);
	profile_free(profile);
	return ok;
}

static void announce(const struct command *command, struct profile *profile, const char *path)
{
	if (command->recording || command->perf_data) {
		report_print_heaviest(profile);
		if (path)
			diag_info("wrote %s", path);
	} else if (!path && isatty(STDOUT_FILENO)) {
		diag_info("that was the picture; keep it with -o flamegraph.svg");
	}
	struct error err;
	if (command->open && !external_open(path, &err))
		diag_warn("%s", err.message);
}

static void warn_of_misleading_name(enum render_format format, const char *path)
{
	const char *extension = path ? strrchr(path, '.') : NULL;
	for (enum render_format other = RENDER_SVG; extension && other <= RENDER_PDF; other++)
		if (other != format &&
		    strcasecmp(extension, strrchr(default_paths[other], '.')) == 0)
			diag_warn("%s will hold what --format says, not what its name does", path);
}

static struct profile *filter_for_push(void *command, struct profile *profile, struct error *err)
{
	return filter_apply(profile, &((struct command *)command)->filter, err);
}

static void free_recording(void *recording)
{
	recording_free(recording);
}

static int run(struct command *command)
{
	struct error err;
	const char *path = output_path_of(command);
	struct output *output =
		render_prepare(&command->render, path, &err) ? output_open(path, 0, &err) : NULL;
	if (!output)
		return diag_fail(&err);
	warn_of_misleading_name(command->render.format, path);

	if (!command->push.url || command->output_path)
		command->record.snapshots = (struct snapshot_sink){
			path ? path : default_path_of(command), draw_snapshot, command};
	int status = EXIT_OK;
	struct recording *recording = command->recording ? record(command, &status, &err) : NULL;
	if (recording && recording->is_delivered) {
		output_discard(output);
		record_print_summary(recording);
		recording_free(recording);
		return status;
	}
	struct profile *profile =
		command->recording ? summarise(recording, &err) : read_profile(command, &err);
	if (profile)
		idle_picture_flags_warn(&command->render, profile);
	bool ok = draw(command, &profile, output, &err);
	if (!ok)
		diag_fail(&err);
	if (!ok && recording && !command->record.save)
		rescue(recording);
	/* The symbols of a large program take as long to free as the summary takes to make. */
	struct task freeing;
	if (recording)
		task_start(&freeing, free_recording, recording);
	if (ok)
		announce(command, profile, path);
	profile_free(profile);
	if (recording)
		task_finish(&freeing);
	return ok || status != EXIT_OK ? status : EXIT_FAILED;
}

int command_run(struct command *command)
{
	if (!command->push.url)
		return run(command);
	struct error err;
	struct pusher *pusher = pusher_new(&command->push, record_print_news, &err);
	if (!pusher)
		return diag_fail(&err);
	pusher_attach(pusher, &command->record, filter_for_push, command);
	int status = run(command);
	return pusher_finish(pusher) || status != EXIT_OK ? status : EXIT_FAILED;
}
