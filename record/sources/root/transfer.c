#include "record/sources/root/transfer.h"

#include "core/base/self.h"
#include "record/model/naming.h"
#include "record/model/quality.h"
#include "record/perfdata/fields.h"

#include <unistd.h>

static void put(struct buffer *out, uint64_t value)
{
	buffer_add_bytes(out, &value, sizeof value);
}

static void put_bytes(struct buffer *out, const void *bytes, size_t size)
{
	put(out, size);
	buffer_add_bytes(out, bytes, size);
}

static struct span get_bytes(struct fields *in)
{
	return fields_items(in, fields_u64(in), 1);
}

/* With its NUL, so that NULL is told from an empty string. */
static void put_string(struct buffer *out, const char *string)
{
	put_bytes(out, string, string ? strlen(string) + 1 : 0);
}

static const char *get_string(struct fields *in)
{
	struct span bytes = get_bytes(in);
	return bytes.len && !bytes.ptr[bytes.len - 1] ? bytes.ptr : NULL;
}

/* For `for (uint64_t left = fields_u64(in); more(in, &left);)`. */
static bool more(const struct fields *in, uint64_t *left)
{
	return !in->overrun && (*left)-- > 0;
}

/* Requests */

void transfer_put_request(struct buffer *out, const struct source_context *context)
{
	const struct record_options *options = context->options;
	put_string(out, self_version());
	put(out, context->launched);
	put(out, (uint64_t)getpid());
	put(out, options->no_children);
	put(out, context->pids.count);
	for (size_t i = 0; i < context->pids.count; i++)
		put(out, (uint64_t)context->pids.items[i]);
	put(out, options->frequency);
	put_string(out, options->event);
	put(out, options->delay_ns);
	put(out, options->off_cpu);
	put(out, options->wall);
	put(out, options->naming.include_tid);
	put(out, context->recording->keep_samples);
	put_string(out, options->naming.symbols.symfs);
	put_string(out, options->naming.symbols.kallsyms);
	put(out, options->naming.symbols.no_inline);
	put(out, options->naming.symbols.lines);
	put(out, options->naming.symbols.no_demangle);
	put(out, options->naming.symbols.debug_dirs.count);
	for (size_t i = 0; i < options->naming.symbols.debug_dirs.count; i++)
		put_string(out, options->naming.symbols.debug_dirs.items[i]);
}

bool transfer_get_request(struct span bytes, struct record_options *options,
			  struct transfer_origin *origin, struct error *err)
{
	struct fields fields = {bytes, false}, *in = &fields;
	if (!span_is(span_of(get_string(in)), self_version()))
		return error_set(err, "stackrecord is of another version, %s", self_version());
	origin->launched = fields_u64(in);
	origin->caller = (pid_t)fields_u64(in);
	options->no_children = fields_u64(in);
	for (uint64_t left = fields_u64(in); more(in, &left);)
		ARRAY_PUSH(&options->pids, (pid_t)fields_u64(in));
	options->frequency = (unsigned)fields_u64(in);
	options->event = get_string(in);
	options->delay_ns = fields_u64(in);
	options->off_cpu = fields_u64(in);
	options->wall = fields_u64(in);
	options->naming.include_tid = fields_u64(in);
	options->keep_samples = fields_u64(in);
	options->naming.symbols.symfs = get_string(in);
	options->naming.symbols.kallsyms = get_string(in);
	options->naming.symbols.no_inline = fields_u64(in);
	options->naming.symbols.lines = fields_u64(in);
	options->naming.symbols.no_demangle = fields_u64(in);
	for (uint64_t left = fields_u64(in); more(in, &left);)
		ARRAY_PUSH(&options->naming.symbols.debug_dirs, span_of(get_string(in)).ptr);
	return (!in->overrun && options->pids.count) || error_set(err, "the request is damaged");
}

/* Recordings. An index goes as one more than it is, so that 0 is "none". */

static void put_index(struct buffer *out, uint32_t index)
{
	put(out, (uint32_t)(index + 1));
}

static void put_module(struct buffer *out, const struct module *module)
{
	put_index(out, module ? module_index(module) : RECORDING_NONE);
}

static void put_note(void *out, const char *note)
{
	put_string(out, note);
}

static void put_places(struct buffer *out, struct recording *recording)
{
	put(out, catalogue_count(recording->catalogue));
	for (size_t i = 0; i < catalogue_count(recording->catalogue); i++) {
		const struct module *module = catalogue_module(recording->catalogue, i);
		put(out, module_kind(module));
		put_string(out, module_path(module));
		put_bytes(out, module_build_id(module)->bytes, module_build_id(module)->size);
	}
	put(out, recording->addresses.count);
	for (uint32_t i = 0; i < recording->addresses.count; i++) {
		const struct recording_address *address = &recording->addresses.items[i];
		struct address_names names = naming_get(recording->naming, i);
		put_module(out, address->module);
		put(out, address->elf_vaddr);
		put(out, address->runtime_addr);
		put(out, names.count);
		for (size_t j = 0; j < names.count; j++) {
			put_string(out, names.frames[j].name);
			put_string(out, names.frames[j].file);
			put(out, names.frames[j].line);
			put(out, names.frames[j].inlined);
			put(out, names.frames[j].symbol_start);
		}
	}
}

static void put_stacks(struct buffer *out, const struct recording *recording)
{
	put(out, recording->frames.count);
	for (size_t i = 0; i < recording->frames.count; i++) {
		put_index(out, recording->frames.items[i].caller);
		put_index(out, recording->frames.items[i].address);
	}
	put(out, recording->threads.count);
	for (size_t i = 0; i < recording->threads.count; i++) {
		put(out, recording->threads.items[i].pid);
		put(out, recording->threads.items[i].tid);
		put_string(out, recording->threads.items[i].name);
	}
	put(out, recording->stacks.count);
	for (size_t i = 0; i < recording->stacks.count; i++) {
		const struct recording_stack *stack = &recording->stacks.items[i];
		put_index(out, stack->thread);
		put_index(out, stack->leaf);
		put(out, stack->end);
		put(out, stack->blocked);
		put(out, stack->weight);
		put(out, stack->sample_count);
	}
}

static void put_timeline(struct buffer *out, const struct recording *recording)
{
	put(out, recording->samples.count);
	for (size_t i = 0; i < recording->samples.count; i++) {
		put(out, recording->samples.items[i].time_ns);
		put(out, recording->samples.items[i].weight);
		put_index(out, recording->samples.items[i].stack);
	}
	put(out, recording->history.count);
	for (size_t i = 0; i < recording->history.count; i++) {
		size_t size = event_packed_size(&recording->history.items[i]);
		void *packed = mem_zalloc(1, size);
		put_bytes(out, event_pack(&recording->history.items[i], packed), size);
		free(packed);
	}
}

void transfer_put_recording(struct buffer *out, struct recording *recording)
{
	recording_finish(recording);
	put(out, recording->unit);
	put_string(out, recording->event);
	put(out, recording->frequency);
	put(out, recording->lost_count);
	quality_notes(recording, put_note, out);
	put_string(out, NULL);
	put_places(out, recording);
	put_stacks(out, recording);
	put_timeline(out, recording);
}

/* The receiver's index for each of the sender's. Two of its modules may be one here. */
struct renumbering {
	uint32_t *items;
	size_t count;
	size_t capacity;
};

struct receiver {
	struct fields in;
	struct recording *recording;
	struct renumbering modules, addresses, frames, threads, stacks;
};

static uint32_t get_index(struct fields *in, const struct renumbering *known, bool may_be_none)
{
	uint64_t number = fields_u64(in);
	in->overrun |= number > known->count || (!number && !may_be_none);
	return number && !in->overrun ? known->items[number - 1] : RECORDING_NONE;
}

static const char *get_kept_string(struct receiver *receiver)
{
	const char *string = get_string(&receiver->in);
	return string ? recording_keep(receiver->recording, span_of(string)) : NULL;
}

/* The file may be closed to us. That does no harm, since its names come ready. */
static struct module *get_module(struct receiver *receiver)
{
	struct recording *recording = receiver->recording;
	uint64_t kind = fields_u64(&receiver->in), pid = 0;
	struct span path = span_of(get_string(&receiver->in));
	struct module_request request = {path.ptr, build_id_of(get_bytes(&receiver->in))};
	if (kind == MODULE_KERNEL)
		return catalogue_kernel(recording->catalogue, &recording->kernel);
	if (kind != MODULE_JIT)
		return catalogue_open(recording->catalogue, &request);
	span_cut(&path, '-');
	span_to_u64(span_cut(&path, '.'), &pid);
	return catalogue_jit(recording->catalogue, (int)pid, false);
}

static void get_places(struct receiver *receiver)
{
	struct fields *in = &receiver->in;
	struct recording *recording = receiver->recording;
	for (uint64_t left = fields_u64(in); more(in, &left);)
		ARRAY_PUSH(&receiver->modules, module_index(get_module(receiver)));

	struct symbol_frames names = {0};
	for (uint64_t left = fields_u64(in); more(in, &left);) {
		uint32_t module = get_index(in, &receiver->modules, true);
		struct recording_address address = {
			module == RECORDING_NONE ? NULL
						 : catalogue_module(recording->catalogue, module)};
		address.elf_vaddr = fields_u64(in);
		address.runtime_addr = fields_u64(in);
		names.count = 0;
		for (uint64_t frames_left = fields_u64(in); more(in, &frames_left);) {
			struct symbol_frame frame = {get_kept_string(receiver)};
			frame.file = get_kept_string(receiver);
			frame.line = (uint32_t)fields_u64(in);
			frame.inlined = fields_u64(in);
			frame.symbol_start = fields_u64(in);
			ARRAY_PUSH(&names, frame);
		}
		uint32_t index = recording_address(recording, address);
		if (names.count)
			naming_supply(recording->naming, index,
				      (struct address_names){names.items, names.count});
		ARRAY_PUSH(&receiver->addresses, index);
	}
	free(names.items);
}

static void get_stack(struct receiver *receiver)
{
	struct fields *in = &receiver->in;
	struct recording *recording = receiver->recording;
	struct recording_stack stack = {get_index(in, &receiver->threads, false)};
	stack.leaf = get_index(in, &receiver->frames, true);
	stack.end = (enum unwind_end)(fields_u64(in) % UNWIND_END_COUNT);
	stack.blocked = fields_u64(in);
	uint32_t index = recording_stack(recording, stack);
	uint64_t weight = fields_u64(in), sample_count = fields_u64(in);
	recording->stacks.items[index].weight += weight;
	recording->stacks.items[index].sample_count += sample_count;
	recording->total_weight += weight;
	recording->sample_count += sample_count;
	ARRAY_PUSH(&receiver->stacks, index);
}

static void get_stacks(struct receiver *receiver)
{
	struct fields *in = &receiver->in;
	for (uint64_t left = fields_u64(in); more(in, &left);) {
		uint32_t caller = get_index(in, &receiver->frames, true);
		uint32_t address = get_index(in, &receiver->addresses, false);
		ARRAY_PUSH(&receiver->frames,
			   recording_frame(receiver->recording, caller, address));
	}
	for (uint64_t left = fields_u64(in); more(in, &left);) {
		uint32_t pid = (uint32_t)fields_u64(in), tid = (uint32_t)fields_u64(in);
		ARRAY_PUSH(&receiver->threads, recording_thread(receiver->recording, pid, tid,
								span_of(get_string(in))));
	}
	for (uint64_t left = fields_u64(in); more(in, &left);)
		get_stack(receiver);
}

static void get_history_event(struct receiver *receiver)
{
	struct recording *recording = receiver->recording;
	struct span bytes = get_bytes(&receiver->in);
	struct event *event = memcpy(mem_alloc(1, bytes.len), bytes.ptr, bytes.len);
	if (event_unpack(event, bytes.len)) {
		if (event->kind == EVENT_MMAP)
			event->mmap.path.ptr = recording_keep(recording, event->mmap.path);
		if (event->kind == EVENT_COMM)
			event->comm.name.ptr = recording_keep(recording, event->comm.name);
		ARRAY_PUSH(&recording->history, *event);
	} else {
		receiver->in.overrun = true;
	}
	free(event);
}

static void get_timeline(struct receiver *receiver)
{
	struct fields *in = &receiver->in;
	for (uint64_t left = fields_u64(in); more(in, &left);) {
		struct recording_sample sample = {fields_u64(in)};
		sample.weight = fields_u64(in);
		sample.stack = get_index(in, &receiver->stacks, false);
		ARRAY_PUSH(&receiver->recording->samples, sample);
	}
	for (uint64_t left = fields_u64(in); more(in, &left);)
		get_history_event(receiver);
}

bool transfer_get_recording(struct span bytes, struct recording *recording)
{
	struct receiver receiver = {{bytes, false}, recording};
	struct fields *in = &receiver.in;
	recording->unit = (enum weight_unit)fields_u64(in);
	recording->event = get_kept_string(&receiver);
	recording->frequency = (unsigned)fields_u64(in);
	recording->lost_count = fields_u64(in);
	recording->sample_count = 0;
	for (const char *note; (note = get_string(in));)
		recording_note(recording, "%s", note);
	recording->notes_are_complete = true;
	get_places(&receiver);
	get_stacks(&receiver);
	get_timeline(&receiver);

	free(receiver.modules.items);
	free(receiver.addresses.items);
	free(receiver.frames.items);
	free(receiver.threads.items);
	free(receiver.stacks.items);
	return !in->overrun;
}
