/* Generated code, named by the lines "START SIZE NAME" of /tmp/perf-PID.map. */
#include "symbols/module/module_kinds.h"

#include "core/base/bounds.h"
#include "core/base/self.h"
#include "symbols/search/trusted_open.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define READ_STEP (256u << 10)
#define STAT_FIELDS_BEFORE_START_TIME 19 /* counted from the one after the name */
#define CLOCK_SLACK_SECONDS 2
#define CHECK_INTERVAL_NS 1000000 /* spares a run of look-ups from opening the file each time */

struct jit {
	struct module module;
	char name[32];	/* has the pid that the process knows itself by */
	int folder_fd;	/* a container's /tmp, which outlives it this way; or -1 */
	uid_t owner;	/* of the process */
	time_t started; /* 0 if unknown */
	off_t read_to;	/* the end of the last whole line */
	off_t size_seen;
	uint64_t checked_ns;
	const char *refusal; /* why the file was not used */
};

static struct span read_proc_file(int pid, const char *name, char *into, size_t size)
{
	snprintf(into, size, "/proc/%d/%s", pid, name);
	int fd = open(into, O_RDONLY | O_CLOEXEC);
	ssize_t len = fd >= 0 ? read(fd, into, size) : 0;
	if (fd >= 0)
		close(fd);
	return (struct span){into, len > 0 ? len : 0};
}

static time_t start_time(int pid)
{
	char text[1024];
	struct span fields = read_proc_file(pid, "stat", text, sizeof text);
	fields = span_drop(fields, span_find_last_char(fields, ')') + 1);
	for (int i = 0; i < STAT_FIELDS_BEFORE_START_TIME; i++)
		span_cut_word(&fields);
	uint64_t ticks;
	struct timespec uptime;
	if (!span_to_u64(span_cut_word(&fields), &ticks) || clock_gettime(CLOCK_BOOTTIME, &uptime))
		return 0;
	return time(NULL) - uptime.tv_sec + ticks / sysconf(_SC_CLK_TCK);
}

static void inspect_process(struct jit *jit, int pid)
{
	char text[8192];
	uint64_t number;
	for (struct span rest = read_proc_file(pid, "status", text, sizeof text); rest.len;) {
		struct span line = span_cut(&rest, '\n');
		if (span_eat(&line, "NSpid:") && span_to_u64(span_cut_last_word(&line), &number))
			snprintf(jit->name, sizeof jit->name, "perf-%u.map", (unsigned)number);
		/* The last of the four is the one that owns new files. */
		if (span_eat(&line, "Uid:") && span_to_u64(span_cut_last_word(&line), &number))
			jit->owner = number;
	}
	jit->started = start_time(pid);

	struct stat ours, theirs;
	snprintf(text, sizeof text, "/proc/%d/root/tmp", pid);
	if (lstat(text, &theirs) == 0 &&
	    (stat("/tmp", &ours) != 0 || ours.st_dev != theirs.st_dev ||
	     ours.st_ino != theirs.st_ino))
		jit->folder_fd = open(text, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Anyone may write to /tmp, so a link is never followed and the owner is checked. */
static int open_map(struct jit *jit, struct stat *status)
{
	const char *symfs = jit->module.options->symfs;
	int fd = symfs ? trusted_open(symfs, jit->module.path, jit->owner, status) : -1;
	jit->refusal = NULL;
	if (fd >= 0)
		return fd;
	char path[64];
	snprintf(path, sizeof path, "%s%s", jit->folder_fd >= 0 ? "" : "/tmp/", jit->name);
	fd = regular_open(jit->folder_fd >= 0 ? jit->folder_fd : AT_FDCWD, path, O_NOFOLLOW,
			  status);
	if (fd < 0) {
		if (errno == ELOOP || errno == EACCES)
			jit->refusal =
				errno == ELOOP ? "it is a symbolic link" : "we may not read it";
		return -1;
	}
	if (!owner_is_trusted(status->st_uid, jit->owner))
		jit->refusal = "it belongs to another user";
	else if (status->st_mtime + CLOCK_SLACK_SECONDS < jit->started)
		jit->refusal = "it was left by an earlier process with the same id";
	if (jit->refusal)
		close(fd);
	return jit->refusal ? -1 : fd;
}

static void add_line(struct symbol_table *table, struct span line)
{
	uint64_t start, size;
	if (!span_hex_to_u64(span_cut_word(&line), &start) ||
	    !span_hex_to_u64(span_cut_word(&line), &size) || !span_trim(line).len)
		return;
	const char *name = arena_copy(&table->arena, span_trim(line)).ptr;
	symbol_table_add(table, start, start + size, (struct symbol){name});
}

/* A last line without its end is still being written, and is left for later. */
static void read_new_lines(struct jit *jit, int fd)
{
	struct buffer text = {0};
	while (text.len <= MAX_NAME_BYTES) {
		ssize_t got = pread(fd, buffer_reserve(&text, READ_STEP), READ_STEP,
				    jit->read_to + text.len);
		if (got <= 0)
			break;
		text.len += got;
		size_t whole = span_find_last_char(buffer_span(&text), '\n') + 1;
		for (struct span rest = {text.data, whole}; rest.len;)
			add_line(&jit->module.symbols, span_cut(&rest, '\n'));
		memmove(text.data, text.data + whole, text.len - whole);
		text.len -= whole;
		jit->read_to += whole;
	}
	buffer_release(&text);
	range_index_sort(&jit->module.symbols.ranges);
}

static void refresh(struct jit *jit)
{
	struct stat status;
	int fd = open_map(jit, &status);
	if (fd < 0)
		return;
	if (status.st_size < jit->read_to)
		jit->read_to = 0;
	if (status.st_size != jit->size_seen)
		read_new_lines(jit, fd);
	jit->size_seen = status.st_size;
	close(fd);
}

/* Memory is used again for new code, and the map has no times. The latest line wins. */
static const struct range *find(struct module *module, uint64_t runtime_addr)
{
	const struct range_index *ranges = &module->symbols.ranges;
	struct jit *jit = (struct jit *)module;
	if (self_now_ns() - jit->checked_ns > CHECK_INTERVAL_NS) {
		refresh(jit);
		jit->checked_ns = self_now_ns();
	}
	const struct range *latest = range_index_find(ranges, runtime_addr);
	for (const struct range *at = latest; at; at = range_index_next(ranges, at, runtime_addr))
		latest = at->value > latest->value ? at : latest;
	return latest;
}

static enum module_status assess(struct module *module, struct buffer *out)
{
	struct jit *jit = (struct jit *)module;
	refresh(jit);
	if (module->symbols.ranges.count)
		return MODULE_COMPLETE;
	if (jit->refusal) {
		buffer_printf(out, "%s was refused: %s.", module->path, jit->refusal);
		return MODULE_MISMATCH;
	}
	buffer_printf(out,
		      "Generated code has no names without %s. Run node with --perf-basic-prof "
		      "--interpreted-frames-native-stack, or "
		      "java with -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions "
		      "-XX:+DumpPerfMapAtExit.",
		      module->path);
	return MODULE_MISSING;
}

static void release(struct module *module)
{
	struct jit *jit = (struct jit *)module;
	if (jit->folder_fd >= 0)
		close(jit->folder_fd);
}

struct module *jit_new(int pid, bool live, const struct symbol_options *options)
{
	static const struct module_methods methods = {find, assess, release};
	char path[64];
	snprintf(path, sizeof path, "/tmp/perf-%d.map", pid);
	struct jit *jit =
		(struct jit *)module_new(sizeof *jit, &methods, MODULE_JIT, path, options);
	snprintf(jit->name, sizeof jit->name, "perf-%d.map", pid);
	jit->folder_fd = -1;
	jit->owner = OWNER_UNKNOWN;
	if (live)
		inspect_process(jit, pid);
	return &jit->module;
}
