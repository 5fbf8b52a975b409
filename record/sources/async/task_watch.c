#include "record/sources/async/task_watch.h"

#include "core/base/self.h"
#include "record/model/worker.h"
#include "record/process/descendants.h"

#define DEFAULT_LOOKS_PER_S 199
/* Looking takes a twentieth of one processor at most, and refreshing a hundredth. */
#define REST_PER_LOOK 20
#define REST_PER_REFRESH 100
/* A program that has just started is about to make its runtime. */
#define YOUTH_NS (NS_PER_SECOND / 4)
#define REFRESH_EVERY_NS (NS_PER_SECOND / 10)

/* The result of a look, and how long it has held. */
struct finding {
	struct task_time time; /* without its weight */
	double tasks;
	uint64_t end_ns; /* UINT64_MAX until the next look */
};

struct task_watch {
	struct worker worker;
	struct pid_list roots;
	bool follows_children;
	uint64_t period_ns;

	/* The thread's own. */
	struct async_survey survey;
	ARRAY(struct async_process *) processes;
	uint64_t news_ns; /* when a process last began to run tokio */
	uint64_t random;

	pthread_mutex_t lock;
	pthread_cond_t stop_wanted;
	bool stops;
	ARRAY(struct finding) findings;
	ARRAY(struct await_link) links; /* a copy of the survey's */
};

static void refresh(struct task_watch *watch)
{
	struct pid_list pids = {0}, known = {0};
	if (watch->follows_children)
		descendants_find(&watch->roots, 0, &pids);
	for (size_t i = 0; i < watch->roots.count; i++)
		ARRAY_PUSH(&pids, watch->roots.items[i]);

	size_t kept = 0;
	for (size_t i = 0; i < watch->processes.count; i++) {
		struct async_process *process = watch->processes.items[i];
		ARRAY_PUSH(&known, process->pid);
		if (pid_list_has(&pids, process->pid))
			watch->processes.items[kept++] = process;
		else
			async_process_free(process);
	}
	watch->processes.count = kept;
	for (size_t i = 0; i < pids.count; i++)
		if (!pid_list_has(&known, pids.items[i]))
			ARRAY_PUSH(&watch->processes,
				   async_process_new(&watch->survey, pids.items[i]));
	for (size_t i = 0; i < watch->processes.count; i++)
		if (async_process_refresh(watch->processes.items[i]))
			watch->news_ns = self_now_ns();
	free(pids.items);
	free(known.items);
}

static void end_findings(struct task_watch *watch, uint64_t end_ns)
{
	for (size_t i = watch->findings.count;
	     i-- && watch->findings.items[i].end_ns == UINT64_MAX;)
		watch->findings.items[i].end_ns = end_ns;
}

static void look(struct task_watch *watch)
{
	uint64_t time_ns = self_now_ns();
	watch->survey.look_count++;
	for (size_t i = 0; i < watch->processes.count; i++)
		async_process_look(watch->processes.items[i]);

	pthread_mutex_lock(&watch->lock);
	end_findings(watch, time_ns);
	for (size_t i = 0; i < watch->processes.count; i++) {
		const struct async_process *process = watch->processes.items[i];
		for (size_t k = 0; k < process->counts.count; k++) {
			struct task_count count = process->counts.items[k];
			struct finding finding = {{time_ns, 0, count.chain, count.is_ready,
						   process->pid, count.busy_tid},
						  count.tasks,
						  UINT64_MAX};
			memcpy(finding.time.process_name, process->name, sizeof process->name);
			ARRAY_PUSH(&watch->findings, finding);
		}
	}
	for (size_t i = watch->links.count; i < watch->survey.chains.links.count; i++)
		ARRAY_PUSH(&watch->links, watch->survey.chains.links.items[i]);
	pthread_mutex_unlock(&watch->lock);
}

/* The lesser of this cost and the last, since reading debug info costs much, but only once. */
static uint64_t usual_cost_ns(struct task_watch *watch, void (*work)(struct task_watch *),
			      uint64_t *last_ns)
{
	uint64_t before_ns = self_thread_cpu_ns();
	work(watch);
	uint64_t cost_ns = self_thread_cpu_ns() - before_ns;
	uint64_t usual_ns = cost_ns < *last_ns ? cost_ns : *last_ns;
	*last_ns = cost_ns;
	return usual_ns;
}

static uint64_t larger(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* For between half and one and a half times as long, so as not to fall into step with the tasks. */
static bool rest(struct task_watch *watch, uint64_t mean_ns)
{
	watch->random = hash_u64(watch->random + 1);
	struct timespec until =
		source_timespec(self_now_ns() + mean_ns / 2 + watch->random % (mean_ns + 1));
	pthread_mutex_lock(&watch->lock);
	while (!watch->stops && !pthread_cond_timedwait(&watch->stop_wanted, &watch->lock, &until))
		continue;
	bool goes_on = !watch->stops;
	pthread_mutex_unlock(&watch->lock);
	return goes_on;
}

static void run(void *context)
{
	struct task_watch *watch = context;
	worker_hurry();
	uint64_t refresh_due_ns = 0, refresh_cost_ns = 0, look_cost_ns = 0, pause_ns;
	watch->random = watch->news_ns = self_now_ns();
	do {
		if (self_now_ns() >= refresh_due_ns) {
			uint64_t cost_ns = usual_cost_ns(watch, refresh, &refresh_cost_ns);
			uint64_t now_ns = self_now_ns(), age_ns = now_ns - watch->news_ns;
			refresh_due_ns =
				now_ns + (age_ns < YOUTH_NS ? age_ns / 2
							    : larger(REFRESH_EVERY_NS,
								     cost_ns * REST_PER_REFRESH));
		}
		pause_ns = larger(watch->period_ns,
				  usual_cost_ns(watch, look, &look_cost_ns) * REST_PER_LOOK);
	} while (rest(watch, pause_ns));
}

struct task_watch *task_watch_new(const struct source_context *context,
				  struct async_programs *programs)
{
	const struct record_options *options = context->options;
	struct task_watch *watch = mem_zalloc(1, sizeof *watch);
	for (size_t i = 0; i < context->pids.count; i++)
		ARRAY_PUSH(&watch->roots, context->pids.items[i]);
	watch->follows_children = !options->no_children;
	watch->period_ns =
		NS_PER_SECOND / (options->frequency ? options->frequency : DEFAULT_LOOKS_PER_S);
	watch->survey = (struct async_survey){context->recording->catalogue, programs,
					      block_on_finder_new(programs)};
	pthread_condattr_t clock;
	pthread_condattr_init(&clock);
	pthread_condattr_setclock(&clock, CLOCK_MONOTONIC);
	pthread_cond_init(&watch->stop_wanted, &clock);
	pthread_mutex_init(&watch->lock, NULL);
	refresh(watch);
	return watch;
}

bool task_watch_start(struct task_watch *watch, struct error *err)
{
	return worker_start(&watch->worker, "tasks", run, watch, err);
}

void task_watch_stop(struct task_watch *watch)
{
	pthread_mutex_lock(&watch->lock);
	watch->stops = true;
	pthread_cond_signal(&watch->stop_wanted);
	pthread_mutex_unlock(&watch->lock);
	worker_join(&watch->worker);
}

void task_watch_free(struct task_watch *watch)
{
	if (!watch)
		return;
	task_watch_stop(watch);
	for (size_t i = 0; i < watch->processes.count; i++)
		async_process_free(watch->processes.items[i]);
	block_on_finder_free(watch->survey.finder);
	await_chains_release(&watch->survey.chains);
	free(watch->processes.items);
	free(watch->roots.items);
	free(watch->findings.items);
	free(watch->links.items);
	pthread_cond_destroy(&watch->stop_wanted);
	pthread_mutex_destroy(&watch->lock);
	free(watch);
}

void task_watch_take(struct task_watch *watch, uint64_t start_ns, uint64_t end_ns,
		     void (*take)(void *context, const struct task_time *time,
				  const struct await_link *links),
		     void *context)
{
	pthread_mutex_lock(&watch->lock);
	size_t kept = 0;
	for (size_t i = 0; i < watch->findings.count; i++) {
		struct finding finding = watch->findings.items[i];
		struct task_time *time = &finding.time;
		uint64_t until_ns = finding.end_ns < end_ns ? finding.end_ns : end_ns;
		time->start_ns = larger(time->start_ns, start_ns);
		if (time->start_ns < until_ns) {
			time->weight =
				(uint64_t)((double)(until_ns - time->start_ns) * finding.tasks);
			take(context, time, watch->links.items);
			time->start_ns = until_ns;
		}
		if (time->start_ns < finding.end_ns)
			watch->findings.items[kept++] = finding;
	}
	watch->findings.count = kept;
	pthread_mutex_unlock(&watch->lock);
}

const struct async_survey *task_watch_survey(const struct task_watch *watch)
{
	return &watch->survey;
}
