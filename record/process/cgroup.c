#include "record/process/cgroup.h"

#include "core/base/memory.h"
#include "record/process/procfs.h"

#include <dirent.h>
#include <linux/magic.h>
#include <sys/vfs.h>

static bool lists(struct span words, const char *wanted)
{
	while (words.len)
		if (span_is(span_cut(&words, ','), wanted))
			return true;
	return false;
}

/* Version 1 has a hierarchy for each controller, and then perf events follow that one. */
static char *find_root(void)
{
	struct buffer mounts = {0};
	procfs_read(&mounts, "/proc/self/mounts");
	struct span root = {0};
	for (struct span rest = buffer_span(&mounts); rest.len;) {
		struct span line = span_cut(&rest, '\n');
		span_cut_word(&line);
		struct span folder = span_cut_word(&line), type = span_cut_word(&line);
		if ((span_is(type, "cgroup2") && !root.len) ||
		    (span_is(type, "cgroup") && lists(span_cut_word(&line), "perf_event")))
			root = folder;
	}
	char *path = root.len ? mem_strndup(root.ptr, root.len) : NULL;
	buffer_release(&mounts);
	return path;
}

static bool is_group(const char *path)
{
	struct statfs system;
	DIR *folder = opendir(path);
	bool ok = folder && fstatfs(dirfd(folder), &system) == 0 &&
		  (system.f_type == CGROUP2_SUPER_MAGIC || system.f_type == CGROUP_SUPER_MAGIC);
	if (folder)
		closedir(folder);
	return ok;
}

static bool is_unit(const char *entry, const char *name)
{
	struct span rest = span_of(entry);
	return span_eat(&rest, name) &&
	       (!rest.len || span_is(rest, ".service") || span_is(rest, ".scope"));
}

/* The one nearest the root, so that the system's unit goes before a user's or a container's. */
static char *find_unit(const char *root, const char *name)
{
	ARRAY(char *) folders = {0};
	ARRAY_PUSH(&folders, mem_strdup(root));
	char *found = NULL;
	for (size_t i = 0; !found && i < folders.count; i++) {
		DIR *folder = opendir(folders.items[i]);
		for (const struct dirent *entry; folder && !found && (entry = readdir(folder));) {
			if (entry->d_type != DT_DIR || entry->d_name[0] == '.')
				continue;
			char *path = mem_format("%s/%s", folders.items[i], entry->d_name);
			if (is_unit(entry->d_name, name))
				found = path;
			else
				ARRAY_PUSH(&folders, path);
		}
		if (folder)
			closedir(folder);
	}
	for (size_t i = 0; i < folders.count; i++)
		free(folders.items[i]);
	free((void *)folders.items);
	return found;
}

char *cgroup_find(const char *name, struct error *err)
{
	if (strchr(name, '/') && is_group(name))
		return mem_strdup(name);
	char *root = find_root();
	if (!root) {
		error_format(err, 0, "--cgroup: this machine has no control groups mounted");
		return NULL;
	}
	char *path = mem_format("%s/%s", root, name);
	if (!*name || !is_group(path)) {
		free(path);
		path = !*name || strchr(name, '/') ? NULL : find_unit(root, name);
	}
	if (!path)
		error_format(err, 0,
			     "--cgroup: there is no group or running unit '%s' under %s; "
			     "`cat /proc/PID/cgroup` shows that of a process",
			     name, root);
	free(root);
	return path;
}

struct span cgroup_of(pid_t pid, struct buffer *scratch)
{
	struct span found = SPAN("");
	if (!procfs_read(scratch, "/proc/%d/cgroup", pid))
		return found;
	for (struct span rest = buffer_span(scratch); rest.len;) {
		struct span line = span_cut(&rest, '\n');
		span_cut(&line, ':');
		struct span controllers = span_cut(&line, ':');
		if (lists(controllers, "perf_event"))
			return line;
		if (!controllers.len)
			found = line;
	}
	return found;
}
