/* driver_replay SECONDS OUTPUT BINARY...: feeds the recorder what a busy machine of 64 processors
 * gives at 99 Hz, from the queue on, and in real time. The stacks are this program's own, and each
 * BINARY is a link to it. bench/machine.py runs it. */
#include "core/base/diag.h"
#include "core/base/self.h"
#include "record/process/procfs.h"
#include "record/sinks/keeper.h"
#include "record/sources/source.h"

#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <ucontext.h>
#include <unistd.h>

#define PROCESSORS 64
#define HERTZ 99
#define PROCESSES 2000
#define FIRST_PID 5000000 /* above any real one */
#define SEEDS 512
#define SECOND_NS UINT64_C(1000000000)
#define INTERVAL_SECONDS 10
/* The frame pointer, the stack pointer and the program counter of x86-64, in perf's numbering. */
#define REGISTER_MASK (UINT64_C(7) << 6)

struct seed {
	uint64_t registers[3];
	struct buffer stack;
};

static struct seed seeds[SEEDS];
static uint64_t stack_start, random_state = 1;

static uint64_t next_random(void)
{
	return hash_u64(random_state++);
}

__attribute__((noinline, no_sanitize("address"))) static void capture(struct seed *seed)
{
#ifdef __x86_64__
	ucontext_t context;
	getcontext(&context);
	const greg_t *values = context.uc_mcontext.gregs;
	*seed = (struct seed){{values[REG_RBP], values[REG_RSP], values[REG_RIP]}};
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	for (const volatile char *at = (char *)values[REG_RSP]; (uintptr_t)at < stack_start + 64;
	     at++)
		buffer_add_char(&seed->stack, *at);
#endif
	(void)seed;
}

static void descend(struct seed *seed, uint64_t path, unsigned depth);

#define STEP(name, bytes)                                                            \
	__attribute__((noinline)) static void name(struct seed *seed, uint64_t path, \
						   unsigned depth)                   \
	{                                                                            \
		volatile char locals[bytes];                                         \
		locals[0] = 0;                                                       \
		descend(seed, path, depth + locals[0]);                              \
		locals[0]++;                                                         \
	}

STEP(parse, 48)
STEP(plan, 200)
STEP(execute, 640)
STEP(reply, 96)

/* Stacks share their outer frames, as real ones do, and part in the last few. */
static void descend(struct seed *seed, uint64_t path, unsigned depth)
{
	static void (*const steps[])(struct seed *, uint64_t, unsigned) = {parse, plan, execute,
									   reply};
	if (!depth)
		capture(seed);
	else
		steps[(depth > 5 ? depth : path >> 2 * depth) % COUNT_OF(steps)](seed, path,
										 depth - 1);
}

static void describe_process(struct event_sink sink, uint32_t pid, const char *binary,
			     struct span maps, struct span own_path)
{
	event_emit(sink, &(struct event){EVENT_COMM, pid, pid, 1,
					 .comm.name = span_base_name(span_of(binary))});
	for (struct procfs_mapping mapping; procfs_next_mapping(&maps, &mapping);) {
		if (span_compare(mapping.map.path, own_path) == 0)
			mapping.map.path = span_of(binary);
		if (mapping.executable)
			procfs_emit_mapping((pid_t)pid, mapping.map, 1, sink);
	}
}

/* Of processes and of stacks, a few are busy and the rest have a long tail. */
static size_t pick(size_t count)
{
	double share = (double)(next_random() >> 11) / 0x1p53;
	return (size_t)(share * share * share * (double)count);
}

static void add_samples(struct event_queue *queue, uint64_t from_ns, uint64_t to_ns)
{
	const uint64_t period_ns = SECOND_NS / HERTZ;
	for (uint32_t cpu = 0; cpu < PROCESSORS; cpu++) {
		for (uint64_t tick = from_ns / period_ns + 1; tick <= to_ns / period_ns; tick++) {
			const struct seed *seed = &seeds[pick(SEEDS)];
			uint32_t pid = FIRST_PID + (uint32_t)pick(PROCESSES);
			struct event event = {EVENT_SAMPLE, pid, pid, tick * period_ns,
					      .sample = {period_ns, .register_mask = REGISTER_MASK,
							 .registers = seed->registers,
							 .stack = buffer_span(&seed->stack),
							 .cpu = cpu + 1}};
			source_enqueue(queue, &event);
		}
	}
}

static void replay(struct source_context *context, struct keeper *keeper, unsigned seconds)
{
	struct event_queue *queue = event_queue_new();
	const uint64_t step_ns = SOURCE_COLLECT_MS * SECOND_NS / 1000;
	uint64_t time_ns = context->recording->start_ns = self_now_ns();
	for (unsigned second = 1; second <= seconds; second++) {
		for (uint64_t end_ns = time_ns + SECOND_NS; time_ns < end_ns; time_ns += step_ns) {
			struct timespec until = source_timespec(time_ns + step_ns);
			clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
			add_samples(queue, time_ns, time_ns + step_ns);
			source_deliver(context, queue, UINT64_MAX,
				       pipeline_sink(context->pipeline));
		}
		enum period_end reason = second == seconds		  ? PERIOD_IS_LAST
					 : second % INTERVAL_SECONDS == 0 ? PERIOD_ENDS_INTERVAL
									  : PERIOD_IS_FULL;
		keeper_add(keeper, pipeline_cut(context->pipeline, time_ns + 1, false), reason);
	}
	event_queue_free(queue);
}

static void describe_machine(struct source_context *context, char **binaries, size_t count)
{
	struct recording *recording = context->recording;
	recording->live = recording->is_period = true;
	recording->unit = UNIT_NANOSECONDS;
	recording->event = "cpu-clock";
	recording->frequency = HERTZ;
	recording->processor_count = PROCESSORS;
	struct buffer maps = {0};
	char *own_path = realpath("/proc/self/exe", NULL);
	procfs_read_maps(&maps, getpid());
	for (uint32_t i = 0; i < PROCESSES; i++)
		describe_process(pipeline_sink(context->pipeline), FIRST_PID + i,
				 binaries[i % count], buffer_span(&maps), span_of(own_path));
	free(own_path);
	buffer_release(&maps);
}

int main(int argc, char **argv)
{
	if (argc < 4 || arch_native() != &arch_x86_64)
		return EXIT_USAGE;
	struct buffer scratch = {0};
	stack_start = procfs_stack_start(getpid(), &scratch);
	buffer_release(&scratch);
	for (size_t i = 0; i < SEEDS; i++)
		descend(&seeds[i], next_random(), 10 + (unsigned)(i % 16));

	struct error err;
	struct record_options options = {.output = argv[2],
					 .snapshot_interval_ns = INTERVAL_SECONDS * SECOND_NS};
	struct source_context context = {&options, recording_new(&options, &err)};
	struct keeper *keeper = context.recording ? keeper_new(&options, &err) : NULL;
	int done_fd = eventfd(0, 0);
	if (!keeper || !keeper_start(keeper, done_fd, &err))
		return diag_fail(&err);
	context.pipeline = pipeline_new(context.recording);
	describe_machine(&context, argv + 3, (size_t)argc - 3);
	replay(&context, keeper, (unsigned)strtoul(argv[1], NULL, 10));
	eventfd_read(done_fd, &(eventfd_t){0});
	printf("%llu\n", (unsigned long long)context.recording->earlier.sample_count);
	keeper_free(keeper);
	pipeline_free(context.pipeline);
	recording_free(context.recording);
	return EXIT_OK;
}
