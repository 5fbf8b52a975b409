#include "record/sources/channel/roster.h"

#include "core/base/self.h"
#include "record/process/procfs.h"

#include <stdio.h>
#include <sys/stat.h>

/* No loader takes so long. */
#define START_UP_NS 2000000000u
/* A writer that was held up may send a record late, but a time namespace is further off. */
#define MAX_LATENESS_NS 2000000000u
#define MAX_LISTED_NAMES 5
#define MAX_EARLY_STARTS 65536

struct nested_process {
	uint32_t pid, inner_pid;
	uint64_t pid_namespace;
};

struct awaited {
	uint32_t inner_pid;
	name_id name;
	uint64_t since_ns;
	bool is_settled; /* its pid has been used again */
};

struct roster {
	uint64_t own_namespace, last_batch_ns;
	struct intmap pid_by_writer, writer_by_pid;
	/* For the writers in other namespaces. Their threads are not looked for. */
	struct intmap inner_pid_by_writer, made_up_tids;
	uint32_t made_up_count;
	ARRAY(struct nested_process) nested; /* found at most once for a batch */
	bool has_searched;

	struct names *programs;
	ARRAY(struct awaited) awaited;
	struct intmap awaited_by_pid;
	struct intmap early_starts; /* a spawned program may write before its parent tells of it */
	struct buffer text;
};

static uint64_t namespace_of(const char *process)
{
	char path[64];
	snprintf(path, sizeof path, "/proc/%s/ns/pid", process);
	struct stat status;
	return stat(path, &status) == 0 ? status.st_ino : 0;
}

struct roster *roster_new(void)
{
	struct roster *roster = mem_zalloc(1, sizeof *roster);
	roster->own_namespace = namespace_of("self");
	roster->last_batch_ns = self_now_ns();
	roster->programs = names_new();
	return roster;
}

void roster_free(struct roster *roster)
{
	if (!roster)
		return;
	struct intmap *maps[] = {&roster->pid_by_writer,       &roster->writer_by_pid,
				 &roster->inner_pid_by_writer, &roster->made_up_tids,
				 &roster->awaited_by_pid,      &roster->early_starts};
	for (size_t i = 0; i < COUNT_OF(maps); i++)
		intmap_release(maps[i]);
	free(roster->nested.items);
	free(roster->awaited.items);
	names_free(roster->programs);
	buffer_release(&roster->text);
	free(roster);
}

/* Processes */

static void search_nested(struct roster *roster)
{
	struct pid_list all = {0};
	procfs_processes(&all);
	roster->nested.count = 0;
	roster->has_searched = true;
	for (size_t i = 0; i < all.count; i++) {
		char name[16];
		snprintf(name, sizeof name, "%d", all.items[i]);
		uint64_t pid_namespace = namespace_of(name), inner_pid;
		if (!pid_namespace || pid_namespace == roster->own_namespace ||
		    !procfs_read(&roster->text, "/proc/%s/status", name))
			continue;
		struct span ids = procfs_field(buffer_span(&roster->text), "NSpid");
		if (span_to_u64(span_cut_last_word(&ids), &inner_pid))
			ARRAY_PUSH(&roster->nested,
				   (struct nested_process){(uint32_t)all.items[i],
							   (uint32_t)inner_pid, pid_namespace});
	}
	free(all.items);
}

static bool has_channel(struct roster *roster, uint32_t pid)
{
	return procfs_read_maps(&roster->text, (pid_t)pid) &&
	       span_contains(buffer_span(&roster->text), CHANNEL_FILE_NAME);
}

/* 0 if it is not there any more. Without /proc, a process cannot tell its namespace. */
static uint32_t find_pid(struct roster *roster, uint32_t inner_pid, uint64_t pid_namespace)
{
	if (pid_namespace == roster->own_namespace ||
	    (!pid_namespace && has_channel(roster, inner_pid)))
		return inner_pid;
	if (!roster->has_searched)
		search_nested(roster);
	for (size_t i = 0; i < roster->nested.count; i++) {
		struct nested_process found = roster->nested.items[i];
		if (found.inner_pid == inner_pid &&
		    (pid_namespace ? found.pid_namespace == pid_namespace
				   : has_channel(roster, found.pid)))
			return found.pid;
	}
	return 0;
}

static uint32_t make_up_id(struct roster *roster)
{
	return ROSTER_FIRST_MADE_UP_ID +
	       roster->made_up_count++ % (INT32_MAX - ROSTER_FIRST_MADE_UP_ID);
}

void roster_forget(struct roster *roster, uint32_t pid)
{
	uint32_t writer = intmap_get(&roster->writer_by_pid, pid);
	intmap_remove(&roster->writer_by_pid, pid);
	intmap_remove(&roster->pid_by_writer, writer);
	intmap_remove(&roster->inner_pid_by_writer, writer);
	if (!roster->inner_pid_by_writer.count)
		intmap_release(&roster->made_up_tids);
}

static void enrol(struct roster *roster, struct channel_start *start)
{
	struct channel_record *record = &start->record;
	uint32_t pid = find_pid(roster, record->pid, start->pid_namespace);
	pid = pid ? pid : make_up_id(roster);
	if (record->value) {
		uint32_t parent = intmap_get(&roster->pid_by_writer, record->value);
		record->value = parent == INTMAP_NONE ? make_up_id(roster) : parent;
	}
	roster_forget(roster, pid);
	intmap_put(&roster->pid_by_writer, record->writer, pid);
	intmap_put(&roster->writer_by_pid, pid, record->writer);
	if (pid != record->pid)
		intmap_put(&roster->inner_pid_by_writer, record->writer, record->pid);
}

static void translate_ids(struct roster *roster, struct channel_record *record)
{
	uint32_t pid = intmap_get(&roster->pid_by_writer, record->writer);
	record->pid = pid == INTMAP_NONE ? 0 : pid;
	uint32_t inner_pid = intmap_get(&roster->inner_pid_by_writer, record->writer);
	if (!record->tid || record->tid == inner_pid) {
		record->tid = record->pid;
	} else if (inner_pid != INTMAP_NONE) {
		uint64_t key = (uint64_t)record->writer << 32 | record->tid;
		if (intmap_get(&roster->made_up_tids, key) == INTMAP_NONE)
			intmap_put(&roster->made_up_tids, key, make_up_id(roster));
		record->tid = intmap_get(&roster->made_up_tids, key);
	}
}

/* Programs */

/* False if the pid was not awaited. */
static bool stop_awaiting(struct roster *roster, uint32_t inner_pid)
{
	uint32_t index = intmap_get(&roster->awaited_by_pid, inner_pid);
	if (index == INTMAP_NONE)
		return false;
	intmap_remove(&roster->awaited_by_pid, inner_pid);
	struct awaited last = roster->awaited.items[--roster->awaited.count];
	roster->awaited.items[index] = last;
	if (index < roster->awaited.count && !last.is_settled)
		intmap_put(&roster->awaited_by_pid, last.inner_pid, index);
	return true;
}

static void await(struct roster *roster, const struct channel_record *record)
{
	uint32_t inner_pid = (uint32_t)record->value;
	bool has_started = intmap_get(&roster->early_starts, inner_pid) != INTMAP_NONE;
	intmap_remove(&roster->early_starts, inner_pid);
	if (has_started && record->kind == CHANNEL_SPAWNED)
		return;
	uint32_t earlier = intmap_get(&roster->awaited_by_pid, inner_pid);
	if (earlier != INTMAP_NONE)
		roster->awaited.items[earlier].is_settled = true;
	name_id name = names_intern(roster->programs, span_base_name(channel_record_text(record)));
	intmap_put(&roster->awaited_by_pid, inner_pid, (uint32_t)roster->awaited.count);
	ARRAY_PUSH(&roster->awaited, (struct awaited){inner_pid, name, record->time_ns});
}

static void follow_programs(struct roster *roster, const struct channel_record *record)
{
	if (record->kind == CHANNEL_EXEC || record->kind == CHANNEL_SPAWNED) {
		await(roster, record);
	} else if (record->kind == CHANNEL_EXEC_FAILED) {
		stop_awaiting(roster, (uint32_t)record->value);
	} else if (record->kind == CHANNEL_START && !record->value &&
		   !stop_awaiting(roster, record->pid)) {
		if (roster->early_starts.count > MAX_EARLY_STARTS)
			intmap_release(&roster->early_starts);
		intmap_put(&roster->early_starts, record->pid, 0);
	}
}

void roster_translate(struct roster *roster, struct channel_batch batch)
{
	uint64_t now_ns = self_now_ns();
	roster->has_searched = false;
	for (struct channel_record *record; (record = channel_next_record(&batch));) {
		if (record->time_ns > now_ns ||
		    record->time_ns + MAX_LATENESS_NS < roster->last_batch_ns)
			record->time_ns = roster->last_batch_ns;
		bool is_start = record->kind == CHANNEL_START;
		if (record->writer == INTMAP_NONE || record->pid >= ROSTER_FIRST_MADE_UP_ID ||
		    (is_start && record->size < sizeof(struct channel_start))) {
			record->pid = 0;
			continue;
		}
		follow_programs(roster, record);
		if (is_start)
			enrol(roster, (struct channel_start *)record);
		translate_ids(roster, record);
	}
	roster->last_batch_ns = now_ns;
}

bool roster_list_absent(struct roster *roster, bool (*is_excused)(void *context, uint32_t pid),
			void *context, struct buffer *names)
{
	struct intmap listed = {0};
	for (size_t i = 0; i < roster->awaited.count; i++) {
		struct awaited awaited = roster->awaited.items[i];
		bool may_yet_start = !awaited.is_settled &&
				     roster->last_batch_ns - awaited.since_ns < START_UP_NS &&
				     procfs_is_alive((pid_t)awaited.inner_pid);
		if (may_yet_start || intmap_get(&listed, awaited.name) != INTMAP_NONE ||
		    (is_excused && is_excused(context, awaited.inner_pid)))
			continue;
		if (listed.count < MAX_LISTED_NAMES)
			buffer_printf(names, "%s%.*s", listed.count ? ", " : "",
				      SPAN_ARG(names_text(roster->programs, awaited.name)));
		intmap_put(&listed, awaited.name, 0);
	}
	size_t count = listed.count;
	if (count > MAX_LISTED_NAMES)
		buffer_printf(names, " and %zu more", count - MAX_LISTED_NAMES);
	intmap_release(&listed);
	return count;
}

/* Mappings */

void known_mappings_update(struct known_mappings *known, uint32_t pid, struct span maps,
			   uint64_t time_ns, struct event_sink sink)
{
	struct buffer from_outside = {0};
	if (!maps.len && procfs_read_maps(&from_outside, (pid_t)pid))
		maps = buffer_span(&from_outside);
	struct names *lines = maps.len ? names_new() : NULL;
	while (maps.len) {
		struct span line = span_cut(&maps, '\n'), unparsed = line;
		struct procfs_mapping mapping;
		if (!procfs_next_mapping(&unparsed, &mapping) || !mapping.executable)
			continue;
		names_intern(lines, line);
		if (!known->lines || names_find(known->lines, line) == NAME_NONE)
			procfs_emit_mapping((pid_t)pid, mapping.map, time_ns, sink);
	}
	if (lines) {
		names_free(known->lines);
		known->lines = lines;
	}
	buffer_release(&from_outside);
}

void known_mappings_release(struct known_mappings *known)
{
	names_free(known->lines);
	known->lines = NULL;
}
