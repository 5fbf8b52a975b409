/* Event names and hybrid processors, the order of events, and mappings that overlap. */
#include "core/base/hash.h"
#include "record/model/address_space.h"
#include "record/model/event_queue.h"
#include "record/perfdata/event_names.h"
#include "tests/kit/check.h"

#include <sys/stat.h>

static void check_name(const char *text, uint32_t type, uint64_t config)
{
	struct perf_named_event event;
	struct error err;
	CHECK(event_name_parse(text, &event, &err) && event.type == type && event.config == config);
}

static void test_names(void)
{
	check_name("cpu-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES);
	check_name("branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES);
	check_name("cs:k", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES);
	check_name("L1-dcache-load-misses", PERF_TYPE_HW_CACHE, 0x10000);
	check_name("LLC-stores", PERF_TYPE_HW_CACHE, 0x102);
	check_name("branch-load-misses", PERF_TYPE_HW_CACHE, 0x10005);
	check_name("r01c2", PERF_TYPE_RAW, 0x1c2);

	struct perf_named_event event;
	struct error err;
	CHECK(event_name_parse("cycles:upp", &event, &err) && event.user_only &&
	      event.precision == 2);
	CHECK(event_name_parse("cpu_atom/cycles/k", &event, &err) && event.kernel_only &&
	      span_is(event.pmu, "cpu_atom"));
	static const char *const wrong[] = {"", "r", "cycles,cs", "cycles:pppp", "cpu/event=1/"};
	for (size_t i = 0; i < COUNT_OF(wrong); i++)
		CHECK(!event_name_parse(wrong[i], &event, &err));
}

static void make_pmu(const char *folder, const char *type, const char *cpus)
{
	mkdir(folder, 0700);
	const char *const files[][2] = {{"type", type}, {"cpus", cpus}};
	for (size_t i = 0; i < COUNT_OF(files); i++) {
		char *path = mem_format("%s/%s", folder, files[i][0]);
		FILE *file = fopen(path, "w");
		fprintf(file, "%s\n", files[i][1]);
		fclose(file);
		free(path);
	}
}

/* `want` has "TYPE:CONFIG" or "-" for each of the processors 0 to 4, of which 1 is offline. */
static void check_places(const char *text, const char *want)
{
	struct perf_named_event event;
	struct perf_placements placements = {0};
	struct error err;
	CHECK(event_name_parse(text, &event, &err));
	CHECK(event_name_place(&event, ".", SPAN("0,2-4\n"), &placements, &err));
	struct buffer got = {0};
	for (int cpu = 0; cpu < 5; cpu++) {
		size_t before = got.len;
		for (size_t i = 0; i < placements.count; i++)
			if (placements.items[i].cpu == cpu)
				buffer_printf(&got, "%u:%llx ", placements.items[i].type,
					      (unsigned long long)placements.items[i].config);
		if (got.len == before)
			buffer_add_string(&got, "- ");
	}
	CHECK_TEXT(span_trim(buffer_span(&got)), want);
	buffer_release(&got);
	free(placements.items);
}

static void test_hybrid_processors(void)
{
	check_places("instructions", "0:1 - 0:1 0:1 0:1");
	make_pmu("cpu_core", "4", "0-2");
	make_pmu("cpu_atom", "10", "3,4");
	check_places("instructions", "0:400000001 - 0:400000001 0:a00000001 0:a00000001");
	check_places("cpu_atom/instructions/", "- - - 0:a00000001 0:a00000001");
	check_places("r3c", "4:3c - 4:3c 10:3c 10:3c");
	check_places("page-faults", "1:2 - 1:2 1:2 1:2");
}

struct arrivals {
	uint64_t time_ns, serial, count;
};

static char stack_bytes[1 << 20];

static size_t stack_size_of(uint64_t serial)
{
	return serial % 500 ? hash_u64(serial) % 9000 : sizeof stack_bytes - 256;
}

static void check_arrival(void *context, const struct event *event)
{
	struct arrivals *last = context;
	uint64_t serial = event->sample.weight;
	CHECK(event->time_ns > last->time_ns ||
	      (event->time_ns == last->time_ns && serial > last->serial));
	CHECK(event->sample.chain[0] == serial && event->sample.registers[0] == serial);
	CHECK(span_equal(event->sample.stack,
			 (struct span){stack_bytes + serial % 256, stack_size_of(serial)}));
	*last = (struct arrivals){event->time_ns, serial, last->count + 1};
}

static void test_queue(void)
{
	for (size_t i = 0; i < sizeof stack_bytes; i++)
		stack_bytes[i] = (char)hash_u64(i);
	struct event_queue *queue = event_queue_new();
	struct arrivals last = {0};
	struct event_sink sink = {check_arrival, &last};
	for (uint64_t serial = 1; serial <= 5000; serial++) {
		struct event event = {EVENT_SAMPLE, .time_ns = 1 + serial + hash_u64(serial) % 200};
		event.sample = (struct event_sample){
			.weight = serial,
			.chain = &serial,
			.chain_length = 1,
			.register_mask = 8,
			.registers = &serial,
			.stack = {stack_bytes + serial % 256, stack_size_of(serial)}};
		event_queue_add(queue, &event);
		if (serial % 97 == 0)
			event_queue_deliver(queue, serial, sink);
	}
	CHECK(last.count > 4500 && last.count < 5000);
	event_queue_deliver(queue, UINT64_MAX, sink);
	CHECK(last.count == 5000 && event_queue_bytes(queue) == 0);
	event_queue_free(queue);
}

/* Against a plain array that has a bias for every address. */
static void test_mappings(void)
{
	uint64_t biases[100] = {0};
	struct address_space space = {0};
	for (uint64_t bias = 1; bias < 300; bias++) {
		uint64_t start = hash_u64(bias) % 70, end = start + hash_u64(~bias) % 30;
		address_space_map(&space, (struct mapping){start, end, NULL, bias});
		for (uint64_t at = 0; at < COUNT_OF(biases); at++) {
			biases[at] = at >= start && at < end ? bias : biases[at];
			struct unwind_place place;
			CHECK(address_space_locate(&space, at, &place) == (biases[at] != 0));
			CHECK(place.elf_vaddr == at - biases[at]);
		}
	}
	address_space_release(&space);
}

int main(void)
{
	test_names();
	test_hybrid_processors();
	test_queue();
	test_mappings();
	return check_result();
}
