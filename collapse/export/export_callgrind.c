/* The callgrind format: each function's self cost, and the cost of each of its calls.
 *
 * Readers take the inclusive cost of a function to be that of the calls to it. So every stack is
 * called from one function, ROOT_NAME, and a call to a function that is already on the stack costs
 * nothing. Samples do not count calls, so each count is 1. */
#include "collapse/export/export.h"
#include "core/base/intmap.h"
#include "core/base/self.h"
#include "core/base/text.h"

#include <inttypes.h>

#define ROOT_NAME "[all]"
#define UNKNOWN_PATH "???"
#define MAX_SIDES 2

/* Functions are numbered by their place in the job, from 1. The root is 0. */
struct call {
	uint32_t callee;
	uint32_t next; /* of the same caller, or 0 */
	uint64_t cost[MAX_SIDES];
};

struct function {
	uint64_t cost[MAX_SIDES];
	uint32_t first_call;
	uint32_t on_stack;
	bool named;
};

struct writer {
	const struct export_job *job;
	struct buffer *out;
	struct function *functions;
	ARRAY(struct call) calls; /* the first is not used */
	struct intmap call_index;
	struct names *files, *modules;
};

static uint32_t function_of(const struct export_job *job, node_id node)
{
	return node == PROFILE_ROOT ? 0 : job->place[job->profile->nodes.items[node].name] + 1;
}

static struct call *find_call(struct writer *writer, uint32_t caller, uint32_t callee)
{
	uint64_t key = (uint64_t)caller << 32 | callee;
	uint32_t index = intmap_get(&writer->call_index, key);
	if (index == INTMAP_NONE) {
		index = writer->calls.count;
		intmap_put(&writer->call_index, key, index);
		ARRAY_PUSH(&writer->calls,
			   (struct call){callee, writer->functions[caller].first_call});
		writer->functions[caller].first_call = index;
	}
	return &writer->calls.items[index];
}

static void gather_costs(struct writer *writer)
{
	const struct export_job *job = writer->job;
	const struct profile_node *nodes = job->profile->nodes.items;
	node_id previous = PROFILE_ROOT;
	for (size_t i = 1; i < job->tree.count; i++) {
		node_id node = job->tree.preorder[i];
		for (; previous != nodes[node].parent; previous = nodes[previous].parent)
			writer->functions[function_of(job, previous)].on_stack--;
		previous = node;

		struct function *function = &writer->functions[function_of(job, node)];
		struct call *call = find_call(writer, function_of(job, nodes[node].parent),
					      function_of(job, node));
		for (unsigned side = 0; side < job->side_count; side++) {
			function->cost[side] += export_whole(job, export_self(job, node, side));
			if (!function->on_stack)
				call->cost[side] +=
					export_whole(job, export_total(job, node, side));
		}
		function->on_stack++;
	}
}

/* "key=(7) text" the first time, and "key=(7)" from then on. */
static void write_name(struct writer *writer, const char *key, uint32_t index, struct span text,
		       bool first)
{
	buffer_add_string(writer->out, key);
	buffer_add_string(writer->out, "=(");
	buffer_add_u64(writer->out, index + 1);
	buffer_add_string(writer->out, first ? ") " : ")");
	if (first)
		text_add_terminal(writer->out, span_trim(text).len ? text : SPAN(FRAME_UNKNOWN));
	buffer_add_char(writer->out, '\n');
}

static void write_path(struct writer *writer, const char *key, struct names *seen, const char *path)
{
	struct span text = span_of(path ? path : UNKNOWN_PATH);
	size_t known = names_count(seen);
	name_id index = names_intern(seen, text);
	write_name(writer, key, index, text, index == known);
}

/* `keys` are those for the module, the file and the function. Returns its line, or 0. */
static uint32_t write_function(struct writer *writer, uint32_t index, const char *const keys[3])
{
	const struct profile *profile = writer->job->profile;
	name_id name = index ? writer->job->names.items[index - 1] : NAME_NONE;
	struct frame_info info = profile_frame(profile, name);
	write_path(writer, keys[0], writer->modules, info.module);
	write_path(writer, keys[1], writer->files, info.line ? info.file : NULL);
	write_name(writer, keys[2], index,
		   index ? names_text(profile->names, name) : SPAN(ROOT_NAME),
		   !writer->functions[index].named);
	writer->functions[index].named = true;
	return info.line;
}

/* Ends a line. */
static void write_cost(struct writer *writer, const uint64_t *cost)
{
	for (unsigned side = 0; side < writer->job->side_count; side++) {
		buffer_add_char(writer->out, ' ');
		buffer_add_u64(writer->out, cost[side]);
	}
	buffer_add_char(writer->out, '\n');
	output_drain(writer->job->output);
}

static void write_header(struct writer *writer)
{
	const struct export_job *job = writer->job;
	buffer_printf(writer->out, "# callgrind format\nversion: 1\ncreator: flamekit %s\n",
		      self_version());
	if (job->profile->command) {
		buffer_add_string(writer->out, "cmd: ");
		text_add_terminal(writer->out, span_of(job->profile->command));
		buffer_add_char(writer->out, '\n');
	}
	buffer_add_string(writer->out,
			  "desc: Note: all of a function's cost is shown on one of its lines.\n"
			  "positions: line\nevents:");
	uint64_t totals[MAX_SIDES] = {0};
	for (unsigned side = 0; side < job->side_count; side++) {
		buffer_add_char(writer->out, ' ');
		export_add_quantity(writer->out, job, side);
		if (job->profile->unit == UNIT_NANOSECONDS)
			buffer_add_string(writer->out, "_ns");
		for (size_t index = 0; index <= job->names.count; index++)
			totals[side] += writer->functions[index].cost[side];
	}
	buffer_add_string(writer->out, "\nsummary:");
	write_cost(writer, totals);
}

static void write_callgrind(const struct export_job *job)
{
	static const char *const caller_keys[] = {"\nob", "fl", "fn"};
	static const char *const callee_keys[] = {"cob", "cfi", "cfn"};
	struct writer writer = {
		.job = job,
		.out = output_buffer(job->output),
		.functions = mem_zalloc(job->names.count + 1, sizeof *writer.functions),
		.files = names_new(),
		.modules = names_new(),
	};
	ARRAY_PUSH(&writer.calls, (struct call){0});
	for (unsigned side = 0; side < job->side_count; side++)
		writer.functions[0].cost[side] =
			export_whole(job, export_self(job, PROFILE_ROOT, side));
	gather_costs(&writer);
	write_header(&writer);
	for (uint32_t index = 0; index <= job->names.count; index++) {
		uint32_t line = write_function(&writer, index, caller_keys);
		buffer_add_u64(writer.out, line);
		write_cost(&writer, writer.functions[index].cost);
		for (uint32_t at = writer.functions[index].first_call; at;) {
			const struct call *call = &writer.calls.items[at];
			uint32_t callee_line = write_function(&writer, call->callee, callee_keys);
			buffer_printf(writer.out, "calls=1 %" PRIu32 "\n%" PRIu32, callee_line,
				      line);
			write_cost(&writer, call->cost);
			at = call->next;
		}
	}
	names_free(writer.files);
	names_free(writer.modules);
	intmap_release(&writer.call_index);
	free(writer.calls.items);
	free(writer.functions);
}

const struct exporter exporter_callgrind = {
	.name = "callgrind",
	.path_marks = (const char *const[]){"callgrind", NULL},
	.whole_numbers = true,
	.write = write_callgrind,
};
