#include "record/sources/source.h"

#include "record/process/descendants.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#define MAX_LISTED_PIDS 20
/* A prime, so that sampling does not fall into step with a program's timers. */
#define DEFAULT_FREQUENCY 997
#define LOWEST_FREQUENCY 19
/* One thread takes some milliseconds over so much. */
#define BACKLOG_BYTES (16u << 20)
#define MAX_QUEUE_BYTES (512u << 20)

/* So that a busy machine gives about 6,000 samples a second at most. */
static unsigned machine_frequency(void)
{
	static const struct {
		long most_processors;
		unsigned hertz;
	} rates[] = {{4, 499}, {32, 199}, {64, 99}, {128, 49}};
	long processors = sysconf(_SC_NPROCESSORS_ONLN);
	for (size_t i = 0; i < COUNT_OF(rates); i++)
		if (processors <= rates[i].most_processors)
			return rates[i].hertz;
	return LOWEST_FREQUENCY;
}

unsigned source_frequency(const struct record_options *options)
{
	if (!options->frequency && record_is_of_machine(options))
		return machine_frequency();
	return options->frequency ? options->frequency : DEFAULT_FREQUENCY;
}

void source_raise_limit(int resource)
{
	struct rlimit limit;
	if (getrlimit(resource, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(resource, &limit);
	}
}

bool source_has_spare_fds(void)
{
	int fds[SOURCE_SPARE_FDS];
	size_t count = 0;
	while (count < COUNT_OF(fds) && (fds[count] = open("/", O_PATH | O_CLOEXEC)) >= 0)
		count++;
	for (size_t i = 0; i < count; i++)
		close(fds[i]);
	return count == COUNT_OF(fds);
}

bool source_is_interrupted(const struct source_context *context)
{
	sigset_t pending;
	return (sigpending(&pending) == 0 &&
		(sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM))) ||
	       context->interrupted;
}

void source_enqueue(struct event_queue *queue, const struct event *event)
{
	if (event->kind == EVENT_SAMPLE && event_queue_bytes(queue) > MAX_QUEUE_BYTES)
		event_queue_add(queue, &(struct event){EVENT_LOST, event->pid, event->tid,
						       event->time_ns, .lost_count = 1});
	else
		event_queue_add(queue, event);
}

void source_deliver(const struct source_context *context, struct event_queue *queue,
		    uint64_t until_ns, struct event_sink sink)
{
	pipeline_lend(context->pipeline, event_queue_bytes(queue) > BACKLOG_BYTES);
	event_queue_lend(queue, until_ns, sink);
	pipeline_lend(context->pipeline, false);
	pipeline_settle(context->pipeline);
	event_queue_reclaim(queue);
}

struct timespec source_timespec(uint64_t length_ns)
{
	return (struct timespec){(time_t)(length_ns / 1000000000), (long)(length_ns % 1000000000)};
}

void source_descendants(const struct source_context *context, struct pid_list *found)
{
	found->count = 0;
	if (!context->launched && !context->options->no_children)
		descendants_find(&context->pids, context->caller, found);
}

void source_note_left_out(struct recording *recording, const struct pid_list *pids, const char *why)
{
	if (!pids->count)
		return;
	struct buffer list = {0};
	for (size_t i = 0; i < pids->count && i < MAX_LISTED_PIDS; i++)
		buffer_printf(&list, "%s%d", i ? "," : "", pids->items[i]);
	if (pids->count > MAX_LISTED_PIDS)
		buffer_printf(&list, " and %zu more", pids->count - MAX_LISTED_PIDS);
	recording_note(recording, "Some child processes (%s) are left out: %s",
		       buffer_string(&list), why);
	buffer_release(&list);
}
