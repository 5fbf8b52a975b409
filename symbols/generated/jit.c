/* Generated code, named by /tmp/perf-PID.map or by a jitdump. */
#include "symbols/generated/jit.h"

#include "core/base/self.h"
#include "symbols/generated/jit_source.h"
#include "symbols/generated/jit_watch.h"
#include "symbols/generated/jitdump.h"
#include "symbols/module/module_kinds.h"

#include <fcntl.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define READ_STEP (256u << 10)
#define MAX_RECORD_BYTES (256u << 20)
#define TAIL_BYTES 64
#define CHECK_INTERVAL_NS 1000000 /* spares a run of look-ups from opening the file each time */
#define ADDRESS_BITS 48
#define MAX_ERAS (1u << (64 - ADDRESS_BITS))
#define MIN_STRETCH_NS 250000000
#define STRETCHES_PER_AGE 100
#define MAX_ANCESTORS 8

/* A file that is read as it grows. */
struct growing_file {
	int adopted_fd; /* or -1 */
	off_t read_to;	/* the end of the last whole line or record */
	off_t size;
	struct timespec changed;
	uint64_t tail_hash; /* of the last bytes read, which tells if the file was written anew */
};

/* What the upper bits of a place stand for: the function that was there at `named_ns`. */
struct era {
	uint64_t from_ns, named_ns;
};

struct jit {
	struct module module;
	struct jit_source source;
	const char *refusal;
	bool has_ended;
	uint64_t checked_ns;

	struct growing_file map, dump_file;
	bool has_dump;
	char *dump_path;
	struct jitdump dump;
	struct jit_code mapped, dumped;

	struct jit *parent;
	uint64_t forked_ns;
	unsigned ancestor_count;

	ARRAY(struct era) eras; /* the first starts with the first sample */
	struct intmap era_by_time;
	struct era stretch;
	uint64_t placed_count, unsure_count;
};

static uint64_t hash_tail(int fd, off_t end)
{
	char tail[TAIL_BYTES];
	off_t size = end < TAIL_BYTES ? end : TAIL_BYTES;
	ssize_t got = pread(fd, tail, size, end - size);
	return got > 0 ? hash_bytes((struct span){tail, got}) : 0;
}

static uint64_t monotonic_time_of(struct timespec time_of_day)
{
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	return self_now_ns() - (uint64_t)(now.tv_sec - time_of_day.tv_sec) * 1000000000 -
	       (uint64_t)(now.tv_nsec - time_of_day.tv_nsec);
}

static void read_on(struct jit *jit, struct growing_file *file, int fd)
{
	struct buffer bytes = {0};
	while (bytes.len < MAX_RECORD_BYTES && !(file == &jit->dump_file && jit->dump.is_damaged)) {
		ssize_t got = pread(fd, buffer_reserve(&bytes, READ_STEP), READ_STEP,
				    file->read_to + (off_t)bytes.len);
		if (got <= 0)
			break;
		bytes.len += got;
		size_t used = file == &jit->map
				      ? jit_code_add_map(&jit->mapped, buffer_span(&bytes),
							 jit->source.is_live ? jit->checked_ns : 0)
				      : jitdump_read(&jit->dump, &jit->dumped, buffer_span(&bytes));
		if (used)
			memmove(bytes.data, bytes.data + used, bytes.len - used);
		bytes.len -= used;
		file->read_to += (off_t)used;
	}
	buffer_release(&bytes);
}

static int open_file(struct jit *jit, const struct growing_file *file, struct stat *status)
{
	const char *symfs = jit->module.options->symfs;
	if (file->adopted_fd >= 0)
		return fstat(file->adopted_fd, status) == 0
			       ? fcntl(file->adopted_fd, F_DUPFD_CLOEXEC, 0)
			       : -1;
	if (file == &jit->dump_file && !jit->dump_path)
		return -1;
	int fd = file == &jit->map
			 ? jit_source_open_map(&jit->source, symfs, status)
			 : jit_source_open_dump(&jit->source, symfs, jit->dump_path, status);
	if (jit->source.refusal)
		jit->refusal = jit->source.refusal;
	return fd;
}

static void refresh_file(struct jit *jit, struct growing_file *file)
{
	struct stat status;
	int fd = open_file(jit, file, &status);
	if (fd < 0)
		return;
	if (status.st_size != file->size ||
	    memcmp(&status.st_mtim, &file->changed, sizeof file->changed) != 0) {
		/* jcmd replaces the whole map each time. */
		if (file == &jit->map && hash_tail(fd, file->read_to) != file->tail_hash)
			file->read_to = 0;
		read_on(jit, file, fd);
		file->tail_hash = hash_tail(fd, file->read_to);
		file->size = status.st_size;
		file->changed = status.st_mtim;
	}
	close(fd);
}

/* New lines of a map were written since the last look, and the file's time dates the last one. */
static void refresh(struct jit *jit)
{
	if (jit->has_ended)
		return;
	uint64_t now_ns = self_now_ns();
	size_t known_count = jit->mapped.functions.count;
	jit->refusal = NULL;
	refresh_file(jit, &jit->map);
	refresh_file(jit, &jit->dump_file);
	if (jit->source.is_live && jit->mapped.functions.count > known_count &&
	    jit->map.size == jit->map.read_to) {
		struct jit_function *last =
			&jit->mapped.functions.items[jit->mapped.functions.count - 1];
		uint64_t written_ns = monotonic_time_of(jit->map.changed);
		if (written_ns > last->from_ns && written_ns < now_ns)
			last->from_ns = written_ns;
	}
	jit->checked_ns = now_ns;
}

static void refresh_if_due(struct jit *jit)
{
	if (self_now_ns() - jit->checked_ns > CHECK_INTERVAL_NS)
		refresh(jit);
}

static void look(void *context)
{
	struct jit *jit = context;
	pthread_mutex_lock(&jit->module.names_lock);
	refresh_if_due(jit);
	pthread_mutex_unlock(&jit->module.names_lock);
}

static struct jit_answer find_own(struct jit *jit, uint64_t runtime_addr, uint64_t time_ns)
{
	struct jit_answer answer = jit_code_find(&jit->dumped, runtime_addr, time_ns);
	return answer.function ? answer : jit_code_find(&jit->mapped, runtime_addr, time_ns);
}

static struct era era_of(const struct jit *jit, uint64_t place)
{
	uint64_t number = place >> ADDRESS_BITS;
	return number < jit->eras.count ? jit->eras.items[number] : (struct era){0};
}

uint64_t jit_runtime_addr(uint64_t place)
{
	return place & ((UINT64_C(1) << ADDRESS_BITS) - 1);
}

/* Looks in the ancestors too, whose locks come after their descendants'. */
static bool function_at(struct jit *jit, uint64_t place, struct jit_function *function)
{
	const struct jit_function *found =
		find_own(jit, jit_runtime_addr(place), era_of(jit, place).named_ns).function;
	if (found)
		*function = *found;
	for (struct jit *child = jit; !found && child->parent; child = child->parent) {
		pthread_mutex_lock(&child->parent->module.names_lock);
		refresh_if_due(child->parent);
		found = find_own(child->parent, jit_runtime_addr(place), child->forked_ns).function;
		if (found)
			*function = *found;
		pthread_mutex_unlock(&child->parent->module.names_lock);
	}
	return found;
}

static uint64_t number_of_era(struct jit *jit, struct era era)
{
	uint32_t number = intmap_get(&jit->era_by_time, era.from_ns);
	if (number != INTMAP_NONE)
		return number;
	if (jit->eras.count == MAX_ERAS) {
		jit->unsure_count++;
		return MAX_ERAS - 1;
	}
	intmap_put(&jit->era_by_time, era.from_ns, (uint32_t)jit->eras.count);
	ARRAY_PUSH(&jit->eras, era);
	return jit->eras.count - 1;
}

/* V8 writes its jitdump in blocks of megabytes, so the file may not tell yet what runs now. */
static bool dump_lags(const struct jit *jit, uint64_t time_ns)
{
	size_t count = jit->dumped.functions.count;
	if (!jit->has_dump || !jit->source.is_live || jit->has_ended)
		return false;
	return !count || (jit->dump_file.size != jit->dump_file.read_to &&
			  jit->dumped.functions.items[count - 1].from_ns < time_ns);
}

/* Time is then cut into stretches, which grow with the recording. Code is replaced long after it
 * last ran and runs as soon as it is made, so the end of a stretch names it best. */
static struct era stretch_at(struct jit *jit, uint64_t time_ns)
{
	if (time_ns > jit->stretch.named_ns) {
		uint64_t first_ns = jit->eras.items[0].from_ns;
		uint64_t length_ns =
			time_ns > first_ns ? (time_ns - first_ns) / STRETCHES_PER_AGE : 0;
		jit->stretch = (struct era){
			time_ns + 1,
			time_ns + (length_ns > MIN_STRETCH_NS ? length_ns : MIN_STRETCH_NS)};
	}
	return jit->stretch;
}

/* 0 wherever the first era gives the same answer, so that most addresses have one place. */
static uint64_t choose_era(struct jit *jit, uint64_t runtime_addr, uint64_t time_ns)
{
	struct module *module = &jit->module;
	uint64_t first_ns = jit->eras.items[0].from_ns;
	struct carried_place carried;
	if (carried_find(module->carried, module->identity, runtime_addr, time_ns, &carried))
		return carried.from_ns <= first_ns || carried.is_only
			       ? 0
			       : number_of_era(jit, (struct era){carried.from_ns, carried.from_ns});

	if (!jit->checked_ns || (jit->source.is_live && time_ns > jit->checked_ns))
		refresh(jit);
	if (dump_lags(jit, time_ns))
		return number_of_era(jit, stretch_at(jit, time_ns));
	struct jit_answer now = find_own(jit, runtime_addr, time_ns);
	/* Of the lines that were there when we first looked, the last holds from then on. */
	jit->unsure_count += now.is_unsure && !jit->source.is_live;
	if (!now.function || now.function->from_ns <= first_ns ||
	    now.function == find_own(jit, runtime_addr, first_ns).function)
		return 0;
	return number_of_era(jit, (struct era){now.function->from_ns, now.function->from_ns});
}

uint64_t jit_place(struct module *module, uint64_t runtime_addr, uint64_t time_ns)
{
	struct jit *jit = (struct jit *)module;
	pthread_mutex_lock(&module->names_lock);
	if (!jit->eras.count)
		number_of_era(jit, (struct era){time_ns, time_ns});
	jit->placed_count++;
	uint64_t era = choose_era(jit, jit_runtime_addr(runtime_addr), time_ns);
	pthread_mutex_unlock(&module->names_lock);
	return era << ADDRESS_BITS | jit_runtime_addr(runtime_addr);
}

bool jit_extent_at(struct module *module, uint64_t elf_vaddr, struct jit_extent *extent)
{
	struct jit *jit = (struct jit *)module;
	struct jit_function function;
	pthread_mutex_lock(&module->names_lock);
	if (!jit->checked_ns)
		refresh(jit);
	struct era era = era_of(jit, elf_vaddr);
	bool found = era.named_ns == era.from_ns && function_at(jit, elf_vaddr, &function);
	pthread_mutex_unlock(&module->names_lock);
	if (found)
		*extent = (struct jit_extent){function.name,
					      jit_runtime_addr(elf_vaddr) - function.start,
					      function.end - function.start, function.eh_frame};
	return found;
}

static void add_frames(struct module *module, uint64_t place, struct symbol_frames *frames)
{
	struct jit *jit = (struct jit *)module;
	struct jit_function function;
	refresh_if_due(jit);
	if (!function_at(jit, place, &function))
		return;
	const struct jit_line *line = jit_function_line(&function, jit_runtime_addr(place));
	ARRAY_PUSH(frames,
		   (struct symbol_frame){
			   function.name, line ? line->file : NULL, line ? line->line : 0,
			   .symbol_start = place - (jit_runtime_addr(place) - function.start)});
}

static struct carried_key key_of(struct module *module, uint64_t place)
{
	return (struct carried_key){jit_runtime_addr(place),
				    era_of((struct jit *)module, place).from_ns};
}

static enum module_status assess(struct module *module, struct buffer *out)
{
	struct jit *jit = (struct jit *)module;
	refresh(jit);
	const char *path = jit->dump_path ? jit->dump_path : module->path;
	module->is_doubtful = jit->unsure_count * 100 > jit->placed_count || jit->dump.is_damaged;
	if (jit->dump.is_damaged)
		buffer_printf(out, "%s is damaged, so generated code may lack names.", path);
	else if (module->is_doubtful)
		buffer_printf(out,
			      "%s lists several functions at the same addresses and has no times, "
			      "so the last one was taken.",
			      path);
	if (module->is_doubtful && !jit->dump.is_damaged)
		module->need = NEED_TIMES;
	if (module->is_doubtful)
		return MODULE_PARTIAL_DEBUG_INFO;
	if (jit->mapped.functions.count || jit->dumped.functions.count || jit->parent)
		return MODULE_COMPLETE;
	if (jit->refusal) {
		module->is_doubtful = true;
		buffer_printf(out, "%s was refused: %s.", path, jit->refusal);
		return MODULE_MISMATCH;
	}
	buffer_printf(out, "Generated code has no names without %s.", path);
	module->need = NEED_MAP;
	return MODULE_MISSING;
}

void jit_add_dump(struct module *module, const char *path)
{
	struct jit *jit = (struct jit *)module;
	pthread_mutex_lock(&module->names_lock);
	if (!jit->dump_path)
		jit->dump_path = mem_strdup(path);
	jit->has_dump = true;
	refresh(jit);
	pthread_mutex_unlock(&module->names_lock);
}

static void close_adopted(struct growing_file *file)
{
	if (file->adopted_fd >= 0)
		close(file->adopted_fd);
	file->adopted_fd = -1;
}

void jit_adopt_file(struct module *module, int fd, bool is_dump)
{
	struct jit *jit = (struct jit *)module;
	struct growing_file *file = is_dump ? &jit->dump_file : &jit->map;
	pthread_mutex_lock(&module->names_lock);
	close_adopted(file);
	file->adopted_fd = fd;
	jit->has_dump |= is_dump;
	refresh(jit);
	if (jit->has_ended)
		close_adopted(file);
	pthread_mutex_unlock(&module->names_lock);
}

void jit_inherit(struct module *module, struct module *parent, uint64_t time_ns)
{
	struct jit *jit = (struct jit *)module, *from = (struct jit *)parent;
	/* A line of processes that each fork and exit must not keep them all. */
	if (from->ancestor_count == MAX_ANCESTORS) {
		time_ns = from->forked_ns;
		from = from->parent;
	}
	module_ref(&from->module);
	pthread_mutex_lock(&module->names_lock);
	jit->parent = from;
	jit->forked_ns = time_ns;
	jit->ancestor_count = from->ancestor_count + 1;
	pthread_mutex_unlock(&module->names_lock);
}

static void close_files(struct jit *jit)
{
	close_adopted(&jit->map);
	close_adopted(&jit->dump_file);
	jit_source_release(&jit->source);
}

/* Its id may soon be another process's, and so may the names of its files. */
static void end(struct module *module)
{
	struct jit *jit = (struct jit *)module;
	if (!jit->source.is_live)
		return;
	jit_watch_remove(jit);
	pthread_mutex_lock(&module->names_lock);
	refresh(jit);
	jit->has_ended = true;
	close_files(jit);
	pthread_mutex_unlock(&module->names_lock);
}

static void release(struct module *module)
{
	struct jit *jit = (struct jit *)module;
	jit_watch_remove(jit);
	close_files(jit);
	if (jit->parent)
		module_unref(&jit->parent->module);
	jit_code_release(&jit->mapped);
	jit_code_release(&jit->dumped);
	jitdump_release(&jit->dump);
	free(jit->dump_path);
	free(jit->eras.items);
	intmap_release(&jit->era_by_time);
}

struct module *jit_new(int pid, bool live, const struct symbol_options *options)
{
	static const struct module_methods methods = {
		.assess = assess,
		.release = release,
		.add_frames = add_frames,
		.carried_key = key_of,
		.end = end,
	};
	char path[64];
	snprintf(path, sizeof path, "/tmp/perf-%d.map", pid);
	struct jit *jit =
		(struct jit *)module_new(sizeof *jit, &methods, MODULE_JIT, path, options);
	jit->map.adopted_fd = jit->dump_file.adopted_fd = -1;
	jit_source_init(&jit->source, pid, live);
	if (live)
		jit_watch_add(look, jit);
	return &jit->module;
}
