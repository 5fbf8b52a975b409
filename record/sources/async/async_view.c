#include "record/sources/async/async_view.h"

#include "core/io/process.h"
#include "record/sources/async/task_stacks.h"
#include "record/sources/thread_capture.h"

#include <unistd.h>

/* Smaller losses change no figure that the user reads. */
#define NOTEWORTHY_SHARE 0.01
#define FEW_LOOKS 10
#define MAX_SEARCHED 4096

struct async_view {
	const struct source_context *context;
	struct async_programs *programs;
	struct task_stacks *stacks;
	struct task_watch *watch;
	struct recording *period; /* that is being filled */
};

static bool explain_missing_types(const struct async_program *program, struct error *err)
{
	return error_set(err,
			 "%s lacks the debug info of its types, by which --async reads its "
			 "tasks. " ASYNC_DEBUG_INFO_ADVICE,
			 module_path(program->module));
}

/* So that neither its first tasks go unseen while we read, nor a whole run is in vain. */
static bool read_command(struct async_view *view, struct error *err)
{
	char **command = view->context->options->command;
	char *found = command && command[0] ? process_find_program(command[0]) : NULL;
	char *path = found ? realpath(found, NULL) : NULL;
	free(found);
	if (!path)
		return true;
	struct module *module =
		catalogue_open(view->context->recording->catalogue, &(struct module_request){path});
	const struct async_program *program = async_programs_find(view->programs, module);
	module_unref(module);
	free(path);
	return !program || program->tokio || explain_missing_types(program, err);
}

struct async_view *async_view_open(const struct source_context *context, struct error *err)
{
	struct async_view *view = mem_zalloc(1, sizeof *view);
	view->context = context;
	view->programs = async_programs_new();
	view->stacks = task_stacks_new(context->recording->catalogue, view->programs);
	if (read_command(view, err))
		return view;
	async_view_close(view);
	return NULL;
}

static bool explain_nothing_found(const struct async_survey *survey, struct error *err)
{
	struct error why_not;
	if (survey->without_types)
		return explain_missing_types(survey->without_types, err);
	if (survey->denied && !thread_capture_allowed(survey->denied, &why_not))
		return error_set(err,
				 "--async reads the memory of process %d, which this user may "
				 "not. Run the whole command under sudo; --root does not suffice",
				 survey->denied);
	return error_set(err, "--async is for Rust programs that use tokio, and found none. "
			      "--wall shows where threads wait, in any program");
}

bool async_view_attach(struct async_view *view, struct error *err)
{
	view->watch = task_watch_new(view->context, view->programs);
	const struct async_survey *survey = task_watch_survey(view->watch);
	if (!view->context->launched && !survey->found)
		return explain_nothing_found(survey, err);
	return task_watch_start(view->watch, err);
}

static void add_suspended(void *context, const struct task_time *time,
			  const struct await_link *links)
{
	struct async_view *view = context;
	task_stacks_add_suspended(view->stacks, view->period, time, links);
}

struct recording *async_view_of(struct async_view *view, struct recording *period)
{
	struct recording *tasks = view->period = recording_new_like(period, RECORDING_PERIOD);
	tasks->event = "async";
	tasks->start_ns = period->start_ns;
	tasks->duration_ns = period->duration_ns;
	tasks->lost_count = period->lost_count;
	task_stacks_add_running(view->stacks, tasks, period);
	task_watch_take(view->watch, period->start_ns, period->start_ns + period->duration_ns,
			add_suspended, view);
	recording_free(period);
	return tasks;
}

static void note_share(struct recording *recording, uint64_t part, uint64_t whole, const char *what)
{
	if ((double)part > NOTEWORTHY_SHARE * (double)whole)
		recording_note(recording, "%.1f%% of the looks at %s",
			       100.0 * (double)part / (double)whole, what);
}

bool async_view_finish(struct async_view *view, struct error *err)
{
	task_watch_stop(view->watch);
	const struct async_survey *survey = task_watch_survey(view->watch);
	if (!survey->found)
		return explain_nothing_found(survey, err);
	struct recording *recording = view->context->recording;
	if (survey->look_count < FEW_LOOKS)
		recording_note(recording, "There was time for few looks at the tasks, so their "
					  "times are rough. Record for longer.");
	note_share(recording, survey->torn_count, survey->task_count,
		   "a task are left out, because it changed while it was read.");
	note_share(recording, survey->broken_list_count, survey->list_count,
		   "a runtime missed its youngest tasks, which came and went too fast.");
	note_share(recording, survey->hidden_block_on_count, survey->block_on_count,
		   "block_on() did not find its future. A spawned task is always found.");
	if (!survey->block_on_count && task_stacks_saw_task_in_block_on(view->stacks))
		recording_note(recording,
			       "The waits of the future in block_on() are left out, because its "
			       "thread was never idle. A spawned task is always found.");
	if (survey->without_types)
		recording_note(recording,
			       "The tasks of %s are left out. Build it with debug = true.",
			       module_path(survey->without_types->module));
	return true;
}

void async_view_close(struct async_view *view)
{
	if (!view)
		return;
	task_watch_free(view->watch);
	task_stacks_free(view->stacks);
	async_programs_free(view->programs);
	free(view);
}

void async_view_suggest(struct recording *open, const struct recording *period,
			struct intmap *searched)
{
	if (searched->count > MAX_SEARCHED)
		intmap_release(searched);
	for (size_t i = 0; i < period->addresses.count; i++) {
		struct module *module = period->addresses.items[i].module;
		if (!module || intmap_get(searched, module_serial(module)) != INTMAP_NONE)
			continue;
		intmap_put(searched, module_serial(module), 0);
		if (async_is_in(module))
			recording_note(open, "A tokio task that awaits has no thread, so this "
					     "does not show it. --async does.");
	}
}
