#include "record/sources/heap/heap_attachment.h"

#include "core/base/self.h"
#include "record/process/descendants.h"
#include "record/process/procfs.h"
#include "record/process/program_file.h"
#include "record/sources/heap/graft.h"
#include "record/sources/heap/heap_advice.h"
#include "record/sources/thread_capture.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOOK_INTERVAL_NS 500000000u
/* Looking through /proc takes at most this part of the time. */
#define LOOK_COST_FACTOR 50
/* A new program is left to its loader for so long. */
#define LOADING_NS 100000000u
#define MAX_LEAVING_ROUNDS 8

struct heap_attachment {
	struct source_context *context;
	struct heap_readers *readers;
	struct library_copy *runtime;

	struct graft command;
	struct standstill_job *command_job;
	struct heap_reader *new_reader; /* of the graft that is under way */

	struct pid_list entered; /* the living processes that have our hooks */
	struct pid_list newcomers;
	struct intmap tried, refused_programs; /* by pid; the second gives the program's inode */
	struct intmap channels;		       /* the inodes of all that we have made */
	uint64_t next_look_ns;
	struct buffer text;
};

/* Entering */

static bool listen(void *context, int fd, struct error *err)
{
	struct heap_attachment *attachment = context;
	return (attachment->new_reader = heap_reader_adopt(attachment->context->options, fd, err));
}

static struct graft graft_for(struct heap_attachment *attachment, pid_t pid)
{
	const struct source_context *context = attachment->context;
	return (struct graft){.pid = pid,
			      .is_our_child = context->launched && pid == context->pids.items[0],
			      .runtime = attachment->runtime,
			      .symbols = &context->options->naming.symbols,
			      .listen = listen,
			      .context = attachment};
}

void heap_attachment_add(struct heap_attachment *attachment, pid_t pid)
{
	if (!pid_list_has(&attachment->entered, pid))
		ARRAY_PUSH(&attachment->entered, pid);
}

static void remove_pid(struct pid_list *pids, pid_t pid)
{
	for (size_t i = pids->count; i-- > 0;)
		if (pids->items[i] == pid)
			pids->items[i] = pids->items[--pids->count];
}

static uint32_t program_of(pid_t pid)
{
	char *path = mem_format("/proc/%d/exe", pid);
	struct stat status = {0};
	stat(path, &status);
	free(path);
	return (uint32_t)(status.st_ino % INTMAP_NONE);
}

static bool conclude(struct heap_attachment *attachment, struct graft *graft, bool ok)
{
	if (ok) {
		ARRAY_PUSH(attachment->readers, (struct heap_feed){attachment->new_reader, true});
		intmap_put(&attachment->channels, heap_reader_inode(attachment->new_reader), 0);
		heap_attachment_add(attachment, graft->pid);
		heap_advise_on_graft(attachment->context->recording, graft);
	} else {
		heap_reader_close(attachment->new_reader);
		intmap_put(&attachment->refused_programs, (uint64_t)graft->pid,
			   program_of(graft->pid));
	}
	intmap_put(&attachment->tried, (uint64_t)graft->pid, 0);
	attachment->new_reader = NULL;
	graft_release(graft);
	return ok;
}

static bool enter(struct heap_attachment *attachment, pid_t pid, struct error *err)
{
	struct graft graft = graft_for(attachment, pid);
	bool has_room = source_has_spare_fds() ||
			error_set(err, "we may open no more files; raise `ulimit -n`");
	return conclude(attachment, &graft,
			has_room && tracer_allowed(pid, err) && graft_run(&graft, err));
}

/* Valid until `text` is next used. */
static const char *name_of(struct heap_attachment *attachment, pid_t pid)
{
	procfs_read(&attachment->text, "/proc/%d/comm", pid);
	attachment->text.len -= attachment->text.len > 0;
	return buffer_string(&attachment->text);
}

static void note_refusal(struct heap_attachment *attachment, const char *name, struct error *why)
{
	recording_warn(attachment->context->recording, "The allocations of %s are left out: %s%s",
		       name, why->message, span_ends(span_of(why->message), ".") ? "" : ".");
}

static void enter_descendant(struct heap_attachment *attachment, pid_t pid, bool is_late)
{
	struct error why;
	if (!enter(attachment, pid, &why)) {
		if (procfs_is_alive(pid))
			note_refusal(attachment, name_of(attachment, pid), &why);
	} else if (is_late) {
		recording_note(attachment->context->recording,
			       "%s was entered a moment after it had started, so its first "
			       "allocations are missing.",
			       name_of(attachment, pid));
	}
}

/* Its loader may not have got so far yet. */
static bool is_to_preload(struct heap_attachment *attachment, pid_t pid, struct span maps)
{
	if (span_contains(maps, CHANNEL_FILE_NAME " "))
		return true;
	return span_contains(maps, "/ld-") &&
	       procfs_read(&attachment->text, "/proc/%d/environ", pid) &&
	       (!attachment->text.len ||
		span_contains(buffer_span(&attachment->text), CHANNEL_VARIABLE "="));
}

/* Whether it has one of our channels, whose reader is then marked as used. One that is exiting, or
 * has closed itself to us, is taken to be as it was. */
static bool is_followed(struct heap_attachment *attachment, pid_t pid)
{
	bool launched = attachment->context->launched;
	if (!procfs_read_maps(&attachment->text, pid) || !attachment->text.len)
		return launched || pid_list_has(&attachment->entered, pid);
	struct span maps = buffer_span(&attachment->text), rest = maps;
	for (uint64_t inode; (inode = graft_next_channel(&rest));) {
		for (size_t i = 0; i < attachment->readers->count; i++) {
			struct heap_feed *feed = &attachment->readers->items[i];
			if (heap_reader_inode(feed->reader) == inode) {
				heap_attachment_add(attachment, pid);
				return feed->is_used = true;
			}
		}
	}
	remove_pid(&attachment->entered, pid);
	return launched && is_to_preload(attachment, pid, maps);
}

bool heap_attachment_begin(struct heap_attachment *attachment, struct error *err)
{
	const struct source_context *context = attachment->context;
	source_raise_limit(RLIMIT_NOFILE);
	attachment->next_look_ns = self_now_ns() + LOOK_INTERVAL_NS;
	if (context->launched) {
		if (!program_file_is_plain_static(context->options->command[0]))
			return true;
		attachment->command = graft_for(attachment, context->pids.items[0]);
		attachment->command.after_exec = true;
		attachment->command_job = graft_start(&attachment->command);
		return true;
	}
	for (size_t i = 0; i < context->pids.count; i++) {
		pid_t pid = context->pids.items[i];
		if (is_followed(attachment, pid) || enter(attachment, pid, err))
			continue;
		return error_set(err, "cannot follow the allocations of %s (pid %d): %s",
				 name_of(attachment, pid), pid, err->message);
	}
	struct pid_list found = {0};
	source_descendants(context, &found);
	for (size_t i = 0; i < found.count; i++)
		if (!is_followed(attachment, found.items[i]))
			enter_descendant(attachment, found.items[i], false);
	free(found.items);
	return true;
}

/* Keeping up */

static void finish_command(struct heap_attachment *attachment)
{
	struct error why;
	if (!conclude(attachment, &attachment->command,
		      standstill_finish(attachment->command_job, &why)))
		note_refusal(attachment, attachment->context->options->command[0], &why);
	attachment->command_job = NULL;
}

/* Its pid is that of its own namespace, and the process must be one of ours. */
void heap_attachment_meet(struct heap_attachment *attachment, struct heap_reader *reader, pid_t pid,
			  const char *path)
{
	struct graft graft = graft_for(attachment, pid);
	graft.after_exec = true;
	bool is_ours = procfs_read_maps(&attachment->text, pid) &&
		       heap_reader_is_in(reader, buffer_span(&attachment->text)) &&
		       source_has_spare_fds();
	struct standstill_job *job = is_ours ? graft_start(&graft) : NULL;
	heap_reader_answer(reader, (uint32_t)pid);
	struct error why;
	if (job && !conclude(attachment, &graft, standstill_finish(job, &why)))
		note_refusal(attachment, span_base_name(span_of(path)).ptr, &why);
}

static void add_living(struct pid_list *into, const struct pid_list *pids)
{
	for (size_t i = 0; i < pids->count; i++)
		if (!pid_list_has(into, pids->items[i]) && procfs_is_alive(pids->items[i]))
			ARRAY_PUSH(into, pids->items[i]);
}

/* Replaces the list with the processes that may have our hooks, or should have. */
static void list_family(const struct heap_attachment *attachment, struct pid_list *family)
{
	struct pid_list found = {0};
	family->count = 0;
	add_living(family, &attachment->context->pids);
	add_living(family, &attachment->entered);
	descendants_find(family, attachment->context->caller, &found);
	add_living(family, &found);
	free(found.items);
}

static bool is_wanted(const struct heap_attachment *attachment, pid_t pid)
{
	const struct source_context *context = attachment->context;
	return (!context->options->no_children || pid_list_has(&context->pids, pid)) &&
	       intmap_get(&attachment->refused_programs, (uint64_t)pid) != program_of(pid);
}

bool heap_attachment_look(struct heap_attachment *attachment, bool is_last)
{
	if (attachment->command_job)
		finish_command(attachment);
	uint64_t start_ns = self_now_ns();
	if (is_last ? !attachment->channels.count : start_ns < attachment->next_look_ns)
		return false;

	struct pid_list family = {0};
	list_family(attachment, &family);
	for (size_t i = attachment->entered.count; i-- > 0;)
		if (!pid_list_has(&family, attachment->entered.items[i]))
			remove_pid(&attachment->entered, attachment->entered.items[i]);
	for (size_t i = 0; i < attachment->readers->count; i++)
		attachment->readers->items[i].is_used =
			!heap_reader_inode(attachment->readers->items[i].reader);
	size_t strangers = 0;
	for (size_t i = 0; i < family.count; i++)
		if (!is_followed(attachment, family.items[i]) &&
		    is_wanted(attachment, family.items[i]))
			family.items[strangers++] = family.items[i];
	uint64_t pause_ns = LOOK_COST_FACTOR * (self_now_ns() - start_ns);

	/* Parents come first, and a child that they fork meanwhile is not on the list. */
	family.count = 0;
	for (size_t i = 0; !is_last && i < strangers; i++) {
		if (pid_list_has(&attachment->newcomers, family.items[i]))
			enter_descendant(attachment, family.items[i], true);
		else
			family.items[family.count++] = family.items[i];
	}
	bool looks_again = family.count && !attachment->newcomers.count;
	attachment->next_look_ns =
		self_now_ns() + (looks_again		       ? LOADING_NS
				 : pause_ns > LOOK_INTERVAL_NS ? pause_ns
							       : LOOK_INTERVAL_NS);
	free(attachment->newcomers.items);
	attachment->newcomers = family;
	return true;
}

bool heap_attachment_has_tried(const struct heap_attachment *attachment, pid_t pid)
{
	return intmap_get(&attachment->tried, (uint64_t)pid) != INTMAP_NONE;
}

bool heap_attachment_has(const struct heap_attachment *attachment, pid_t pid)
{
	return pid_list_has(&attachment->entered, pid);
}

/* Leaving */

static bool has_channel(struct span maps, const struct intmap *inodes)
{
	for (uint64_t inode; (inode = graft_next_channel(&maps));)
		if (intmap_get(inodes, inode) != INTMAP_NONE)
			return true;
	return false;
}

/* A process may fork just before its hooks come off, so we look again until there is no other. */
void heap_attachment_end(struct heap_attachment *attachment)
{
	struct pid_list family = {0}, left = {0};
	bool may_have_more = attachment->channels.count && !attachment->context->launched;
	for (int round = 0; may_have_more && round < MAX_LEAVING_ROUNDS; round++) {
		may_have_more = false;
		list_family(attachment, &family);
		for (size_t i = 0; i < family.count; i++) {
			pid_t pid = family.items[i];
			if (pid_list_has(&left, pid) || !procfs_read_maps(&attachment->text, pid) ||
			    !has_channel(buffer_span(&attachment->text), &attachment->channels))
				continue;
			ARRAY_PUSH(&left, pid);
			struct error why;
			enum graft_parting parting = graft_remove(pid, attachment->runtime, &why);
			may_have_more |= parting == GRAFT_REMOVED;
			if (parting == GRAFT_STAYS)
				recording_warn(attachment->context->recording,
					       "%s (pid %d) keeps its hooks, which now only pass "
					       "calls on, because %s.",
					       name_of(attachment, pid), pid, why.message);
		}
	}
	intmap_release(&attachment->channels);
	free(family.items);
	free(left.items);
}

struct heap_attachment *heap_attachment_new(struct source_context *context,
					    struct heap_readers *readers, struct error *err)
{
	struct library_copy *runtime = library_copy_open(HEAP_LIBRARY, err);
	if (!runtime)
		return NULL;
	struct heap_attachment *attachment = mem_alloc(1, sizeof *attachment);
	*attachment = (struct heap_attachment){context, readers, runtime};
	return attachment;
}

void heap_attachment_free(struct heap_attachment *attachment)
{
	if (!attachment)
		return;
	if (attachment->command_job) {
		standstill_abandon(attachment->command_job);
		conclude(attachment, &attachment->command, false);
	}
	heap_attachment_end(attachment);
	library_copy_free(attachment->runtime);
	free(attachment->entered.items);
	free(attachment->newcomers.items);
	intmap_release(&attachment->tried);
	intmap_release(&attachment->refused_programs);
	buffer_release(&attachment->text);
	free(attachment);
}
