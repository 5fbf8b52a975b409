#include "record/process/procfs.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define READ_BYTES 4096
#define PATH_BYTES 512
/* In a stat file, counted from the end of the name. */
#define CODE_START_FIELD 24
#define CODE_END_FIELD 25
#define STACK_START_FIELD 26

bool procfs_read_again(struct buffer *into, int fd)
{
	into->len = 0;
	ssize_t got = pread(fd, buffer_reserve(into, READ_BYTES), READ_BYTES, 0);
	if (got > 0)
		into->len = (size_t)got;
	return got >= 0;
}

bool procfs_read(struct buffer *into, const char *path_format, ...)
{
	char path[PATH_BYTES];
	va_list arguments;
	va_start(arguments, path_format);
	vsnprintf(path, sizeof path, path_format, arguments);
	va_end(arguments);

	into->len = 0;
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	ssize_t got;
	while ((got = read(fd, buffer_reserve(into, READ_BYTES), READ_BYTES)) > 0)
		into->len += (size_t)got;
	int failure = errno;
	close(fd);
	errno = failure;
	return got == 0;
}

long procfs_number(const char *path, long otherwise)
{
	struct buffer text = {0};
	long number = otherwise;
	if (procfs_read(&text, "%s", path) && text.len)
		number = strtol(buffer_string(&text), NULL, 10);
	buffer_release(&text);
	return number;
}

struct span procfs_field(struct span status, const char *key)
{
	while (status.len) {
		struct span line = span_cut(&status, '\n');
		if (span_eat(&line, key) && span_eat(&line, ":"))
			return span_trim(line);
	}
	return SPAN("");
}

uint64_t procfs_field_number(struct span status, const char *key)
{
	struct span value = procfs_field(status, key);
	uint64_t number;
	return span_to_u64(span_cut_word(&value), &number) ? number : 0;
}

struct procfs_schedule procfs_schedule(struct span schedstat)
{
	struct procfs_schedule counted = {0};
	span_to_u64(span_cut_word(&schedstat), &counted.running_ns);
	span_to_u64(span_cut_word(&schedstat), &counted.ready_ns);
	span_to_u64(span_cut_word(&schedstat), &counted.slices);
	return counted;
}

static bool list_numbered(const char *path, struct pid_list *list)
{
	list->count = 0;
	DIR *folder = opendir(path);
	if (!folder)
		return false;
	for (struct dirent *entry; (entry = readdir(folder));) {
		uint64_t id;
		if (span_to_u64(span_of(entry->d_name), &id) && id <= INT_MAX)
			ARRAY_PUSH(list, (pid_t)id);
	}
	closedir(folder);
	return true;
}

bool procfs_threads(pid_t pid, struct pid_list *tids)
{
	char path[PATH_BYTES];
	snprintf(path, sizeof path, "/proc/%d/task", pid);
	return list_numbered(path, tids);
}

bool procfs_processes(struct pid_list *pids)
{
	return list_numbered("/proc", pids);
}

bool procfs_is_alive(pid_t pid)
{
	struct buffer status = {0};
	bool alive;
	if (procfs_read(&status, "/proc/%d/status", pid))
		alive = !span_starts(procfs_field(buffer_span(&status), "State"), "Z") ||
			procfs_field_number(buffer_span(&status), "Threads") > 1;
	else
		alive = errno != ENOENT && errno != ESRCH;
	buffer_release(&status);
	return alive;
}

bool procfs_is_closed(pid_t pid)
{
	char path[PATH_BYTES], target[1];
	snprintf(path, sizeof path, "/proc/%d/exe", pid);
	if (readlink(path, target, sizeof target) >= 0 || errno != EACCES)
		return false;
	/* One that is on its way out may answer in the same way, but has no memory left. */
	struct buffer status = {0};
	procfs_read(&status, "/proc/%d/status", pid);
	bool has_memory = procfs_field_number(buffer_span(&status), "VmSize");
	buffer_release(&status);
	return has_memory;
}

pid_t procfs_parent(pid_t pid, struct buffer *scratch)
{
	procfs_read(scratch, "/proc/%d/status", pid);
	return (pid_t)procfs_field_number(buffer_span(scratch), "PPid");
}

static uint64_t stat_field(struct span stat, int number)
{
	struct span rest = span_drop(stat, span_find_last_char(stat, ')') + 1);
	for (int field = 1; field < number; field++)
		span_cut_word(&rest);
	uint64_t value;
	return span_to_u64(span_cut_word(&rest), &value) ? value : 0;
}

uint64_t procfs_stack_start(pid_t pid, struct buffer *scratch)
{
	procfs_read(scratch, "/proc/%d/stat", pid);
	return stat_field(buffer_span(scratch), STACK_START_FIELD);
}

bool procfs_read_maps(struct buffer *into, pid_t pid)
{
	if (!procfs_read(into, "/proc/%d/maps", pid))
		return false;
	struct pid_list tids = {0};
	if (!into->len && procfs_threads(pid, &tids))
		for (size_t i = 0; i < tids.count && !into->len; i++)
			procfs_read(into, "/proc/%d/task/%d/maps", pid, tids.items[i]);
	free(tids.items);
	return true;
}

bool procfs_next_mapping(struct span *maps, struct procfs_mapping *mapping)
{
	while (maps->len) {
		/* START-END PERMISSIONS OFFSET DEVICE INODE PATH */
		struct span line = span_cut(maps, '\n');
		struct span range = span_cut_word(&line), permissions = span_cut_word(&line);
		struct span offset = span_cut_word(&line);
		span_cut_word(&line);
		struct span inode = span_cut_word(&line), start = span_cut(&range, '-');
		*mapping = (struct procfs_mapping){
			.map.path = span_trim_start(line),
			.writable = span_contains(permissions, "w"),
			.executable = span_contains(permissions, "x"),
		};
		if (span_hex_to_u64(start, &mapping->map.start) &&
		    span_hex_to_u64(range, &mapping->map.end) &&
		    span_hex_to_u64(offset, &mapping->map.file_offset) &&
		    span_to_u64(inode, &mapping->map.inode))
			return true;
	}
	return false;
}

void procfs_emit_name(pid_t pid, pid_t tid, uint64_t time_ns, struct event_sink sink)
{
	struct buffer text = {0};
	if (procfs_read(&text, "/proc/%d/task/%d/comm", pid, tid)) {
		struct event event = {EVENT_COMM, (uint32_t)pid, (uint32_t)tid, time_ns,
				      .comm.name = buffer_span(&text)};
		span_eat_end(&event.comm.name, "\n");
		event_emit(sink, &event);
	}
	buffer_release(&text);
}

/* The offset of its first code. False if it is no 64-bit program. */
static bool find_code_offset(const char *program, uint64_t *file_offset)
{
	int fd = open(program, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	Elf64_Ehdr header = {0};
	Elf64_Phdr segment = {0};
	bool found = false, is_elf = pread(fd, &header, sizeof header, 0) == sizeof header &&
				     header.e_ident[EI_CLASS] == ELFCLASS64;
	for (size_t i = 0; is_elf && !found && i < header.e_phnum; i++)
		found = pread(fd, &segment, sizeof segment,
			      (off_t)(header.e_phoff + i * sizeof segment)) > 0 &&
			segment.p_type == PT_LOAD && segment.p_flags & PF_X;
	close(fd);
	*file_offset = segment.p_offset;
	return found;
}

/* Anonymous code where the kernel has put the program's is a copy, made to get huge pages. `path`
 * has PATH_MAX bytes. */
static void undo_move(pid_t pid, struct event_mmap *map, char *path)
{
	struct buffer stat = {0};
	procfs_read(&stat, "/proc/%d/stat", pid);
	uint64_t start = stat_field(buffer_span(&stat), CODE_START_FIELD), file_offset;
	uint64_t end = stat_field(buffer_span(&stat), CODE_END_FIELD);
	buffer_release(&stat);
	if (map->start >= end || map->end <= start)
		return;
	char program[PATH_BYTES];
	snprintf(program, sizeof program, "/proc/%d/exe", pid);
	ssize_t length = readlink(program, path, PATH_MAX);
	if (length <= 0 || !find_code_offset(program, &file_offset))
		return;
	uint64_t first_page = start - start % (uint64_t)getpagesize();
	map->start = map->start > first_page ? map->start : first_page;
	*map = (struct event_mmap){
		map->start, map->end, file_offset + (map->start - start), {path, (size_t)length}};
}

void procfs_emit_mapping(pid_t pid, struct event_mmap map, uint64_t time_ns, struct event_sink sink)
{
	char path[PATH_MAX];
	if (event_mmap_is_anonymous(&map))
		undo_move(pid, &map, path);
	if (!map.path.len)
		map.path = SPAN("//anon");
	event_emit(sink,
		   &(struct event){EVENT_MMAP, (uint32_t)pid, (uint32_t)pid, time_ns, .mmap = map});
}
