#include "record/session.h"

#include "core/base/self.h"
#include "record/model/naming.h"
#include "record/process/procfs.h"
#include "record/sources/perf/perf_plan.h"

#include <unistd.h>

static const struct source_kind *choose_source(const struct record_options *options)
{
	if (options->heap)
		return &source_heap;
	if (options->sudo_flags && geteuid() != 0)
		return &source_root;
	struct error why_not;
	return perf_events_allowed(&why_not) ? &source_perf_events : &source_ptrace;
}

bool session_open(struct session *session, const struct record_options *options, struct error *err)
{
	struct recording *recording = recording_new(options, err);
	if (!recording)
		return false;
	recording->live = true;
	session->context = (struct source_context){options, recording, pipeline_new(recording)};
	session->kind = choose_source(options);
	session->source = session->kind->open(&session->context, err);
	return session->source;
}

static uint64_t after_delay(const struct record_options *options)
{
	uint64_t start_ns;
	return __builtin_add_overflow(self_now_ns(), options->delay_ns, &start_ns) ? UINT64_MAX
										   : start_ns;
}

bool session_attach(struct session *session, struct error *err)
{
	struct source_context *context = &session->context;
	context->start_ns = after_delay(context->options);
	if (!session->kind->attach(session->source, err))
		return false;
	context->start_ns = after_delay(context->options);
	pipeline_set_window(context->pipeline, context->start_ns, UINT64_MAX);
	return true;
}

void session_collect(struct session *session)
{
	session->kind->collect(session->source);
	naming_start(session->context.recording->naming);
}

struct recording *session_snapshot(struct session *session)
{
	struct source_context *context = &session->context;
	uint64_t now_ns = self_now_ns();
	session->kind->snapshot(session->source);
	context->recording->duration_ns =
		now_ns > context->start_ns ? now_ns - context->start_ns : 0;
	return context->recording;
}

/* A server that puts itself in the background leaves a recording of its start alone. */
static void note_survivors(const struct source_context *context)
{
	if (context->launched && !context->interrupted &&
	    !procfs_is_alive(context->pids.items[0]) &&
	    pipeline_has_process(context->pipeline, procfs_is_alive))
		recording_note(
			context->recording,
			"The command left child processes running, and the rest of their work "
			"is not recorded. Run a daemon in the foreground, or attach with --pid.");
}

struct recording *session_finish(struct session *session, uint64_t end_ns, struct error *err)
{
	struct source_context *context = &session->context;
	struct recording *recording = context->recording;
	context->end_ns = end_ns;
	recording->duration_ns = end_ns > context->start_ns ? end_ns - context->start_ns : 0;
	pipeline_set_window(context->pipeline, context->start_ns, end_ns);
	if (!session->kind->finish(session->source, err))
		return NULL;
	pipeline_finish(context->pipeline, end_ns);
	note_survivors(context);
	naming_start(recording->naming);
	session->kind->close(session->source);
	session->source = NULL;
	context->recording = NULL;
	return recording;
}

void session_close(struct session *session)
{
	if (session->source)
		session->kind->close(session->source);
	pipeline_free(session->context.pipeline);
	recording_free(session->context.recording);
	free(session->context.environment.items);
	free(session->context.pids.items);
	*session = (struct session){0};
}
