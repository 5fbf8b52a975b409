#include "record/model/diagnosis.h"

#include "record/model/options.h"
#include "record/process/procfs.h"
#include "symbols/search/debuginfod.h"

#include <unistd.h>

enum runtime diagnosis_runtime(struct span name)
{
	if (span_is(name, "java") || span_is(name, "libjvm.so"))
		return RUNTIME_JAVA;
	if (span_is(name, "node") || span_is(name, "nodejs") || span_starts(name, "libnode.so"))
		return RUNTIME_NODE;
	if (span_starts(name, "python") || span_starts(name, "libpython"))
		return RUNTIME_PYTHON;
	return RUNTIME_UNKNOWN;
}

pid_t diagnosis_pid(const struct module *module)
{
	if (!module || module_kind(module) != MODULE_JIT)
		return 0;
	const char *path = module_path(module);
	return (pid_t)strtol(path + strcspn(path, "0123456789"), NULL, 10);
}

static bool still_runs(const struct recording *recording, pid_t pid)
{
	return recording->live && procfs_is_alive(pid);
}

/* Runtimes take flags from the environment too, which a command has from us. */
static bool was_given(const struct recording *recording, pid_t pid, const char *flag)
{
	static const char *const files[] = {"cmdline", "environ"};
	bool found = recording->command && strstr(recording->command, flag);
	struct buffer text = {0};
	for (size_t i = 0; !found && recording->live && i < COUNT_OF(files); i++)
		found = procfs_read(&text, "/proc/%d/%s",
				    still_runs(recording, pid) ? pid : getpid(), files[i]) &&
			span_contains(buffer_span(&text), flag);
	buffer_release(&text);
	return found;
}

bool diagnosis_lacks_java_frames(const struct recording *recording, struct suspect suspect)
{
	/* A launcher script may have given the flag to a JVM that has gone since. */
	pid_t pid = diagnosis_pid(suspect.module);
	bool flags_are_known = still_runs(recording, pid) ||
			       (recording->command && strstr(recording->command, "java "));
	return suspect.runtime == RUNTIME_JAVA && flags_are_known &&
	       !was_given(recording, pid, "+PreserveFramePointer");
}

/* What the user has not built, they cannot build otherwise. */
static enum module_language language_to_rebuild(struct module *module)
{
	return module && module_kind(module) == MODULE_FILE && !module_is_packaged(module)
		       ? module_language(module)
		       : LANGUAGE_UNKNOWN;
}

static enum remedy of_short_copy(const struct recording *recording, enum module_language language,
				 bool keeps_frame_pointers)
{
	if (recording->is_from_perf)
		return REMEDY_OWN_RECORDER;
	/* Only the kernel follows frame pointers, and only its copy is small. */
	if (!recording->live || recording->options->heap || keeps_frame_pointers)
		return REMEDY_NONE;
	return language == LANGUAGE_C	   ? REMEDY_FRAME_POINTERS_C
	       : language == LANGUAGE_RUST ? REMEDY_FRAME_POINTERS_RUST
					   : REMEDY_NONE;
}

enum remedy diagnosis_of_cut(const struct recording *recording, struct suspect suspect,
			     enum unwind_end end, bool keeps_frame_pointers)
{
	struct module *module = suspect.module;
	enum module_language language = language_to_rebuild(module);
	if (end == UNWIND_COPY_SHORT)
		return of_short_copy(recording, language, keeps_frame_pointers);
	if (end == UNWIND_COPY_HOLE)
		return language == LANGUAGE_C ? REMEDY_TOUCH_PAGES : REMEDY_NONE;
	if (!module)
		return REMEDY_NONE;
	if (end == UNWIND_NO_REGISTER)
		return remedy_if_unprivileged(recording, REMEDY_ROOT);
	if (module_kind(module) == MODULE_JIT)
		return diagnosis_lacks_java_frames(recording, suspect) ? REMEDY_FRAME_POINTERS_JAVA
								       : REMEDY_NONE;
	if (end == UNWIND_BAD_CHAIN)
		return REMEDY_CALL_GRAPH_DWARF;
	if (module_kind(module) == MODULE_FILE && !module_file_bytes(module).len)
		return REMEDY_BINARY_FOLDER;
	return end == UNWIND_NO_CFI && language == LANGUAGE_C ? REMEDY_UNWIND_TABLES : REMEDY_NONE;
}

static enum remedy of_missing_map(const struct recording *recording, struct suspect suspect)
{
	pid_t pid = diagnosis_pid(suspect.module);
	switch (suspect.runtime) {
	case RUNTIME_JAVA:
		/* The flag has it written on a clean exit only. */
		return still_runs(recording, pid) || was_given(recording, pid, "+DumpPerfMapAtExit")
			       ? REMEDY_MAP_RUNNING_JAVA
			       : REMEDY_MAP_JAVA;
	case RUNTIME_NODE:
		return was_given(recording, pid, "--perf-basic-prof") ? REMEDY_NONE
								      : REMEDY_MAP_NODE;
	case RUNTIME_PYTHON:
		return REMEDY_NONE;
	default:
		return REMEDY_MAP_OTHER;
	}
}

static enum remedy of_lacking_names(struct module *module, enum module_need need)
{
	if (module_is_packaged(module))
		return debuginfod_is_enabled() ? REMEDY_DEBUG_PACKAGE
					       : REMEDY_DEBUG_PACKAGE_OR_SERVER;
	bool is_stripped = need == NEED_SYMBOLS;
	switch (module_language(module)) {
	case LANGUAGE_GO:
		return REMEDY_DEBUG_INFO_GO;
	case LANGUAGE_RUST:
		return is_stripped ? REMEDY_DO_NOT_STRIP_RUST : REMEDY_DEBUG_INFO_RUST;
	default:
		return is_stripped		      ? REMEDY_DO_NOT_STRIP
		       : need == NEED_MORE_DEBUG_INFO ? REMEDY_DEBUG_INFO_EVERYWHERE
						      : REMEDY_DEBUG_INFO_C;
	}
}

enum remedy diagnosis_of_names(const struct recording *recording, struct suspect suspect)
{
	enum module_need need = module_need(suspect.module);
	switch (need) {
	case NEED_SYMBOLS:
	case NEED_DEBUG_INFO:
	case NEED_MORE_DEBUG_INFO:
		return of_lacking_names(suspect.module, need);
	case NEED_DEBUG_FILES:
		return REMEDY_DEBUG_FOLDER;
	case NEED_BINARY:
		return REMEDY_BINARY_FOLDER;
	case NEED_WHOLE_BINARY:
		return REMEDY_WHOLE_BINARY;
	case NEED_KALLSYMS:
		return REMEDY_KERNEL_NAMES;
	case NEED_MAP:
		return of_missing_map(recording, suspect);
	case NEED_TIMES:
		return recording->is_from_perf ? REMEDY_OWN_RECORDER : REMEDY_NONE;
	default:
		return REMEDY_NONE;
	}
}
