#include "flamegraph/external.h"

#include "collapse/folded_write.h"
#include "collapse/format.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* Returns 0 or errno. */
static int spawn(pid_t *pid, const char *const *argv, int stdin_fd, int stdout_fd)
{
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, stdin_fd, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, stdout_fd, STDOUT_FILENO);
	int cause = posix_spawnp(pid, argv[0], &actions, NULL, (char *const *)argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	return cause;
}

static bool store_folded(const struct profile *profile, int fd, struct error *err)
{
	struct output *output = output_to_fd(fd, "the input of --post-process", err);
	if (!output)
		return false;
	folded_write(profile, output);
	return output_commit(output, err) &&
	       (lseek(fd, 0, SEEK_SET) == 0 || error_set_errno(err, errno, "--post-process"));
}

static bool run_filter(const char *shell_command, int from, int into, struct error *err)
{
	pid_t pid;
	int status;
	int cause = spawn(&pid, (const char *[]){"/bin/sh", "-c", shell_command, NULL}, from, into);
	while (!cause && waitpid(pid, &status, 0) < 0)
		cause = errno == EINTR ? 0 : errno;
	if (cause)
		return error_set_errno(err, cause, "--post-process: cannot run `%s`", shell_command);
	if (WIFSIGNALED(status))
		return error_set(err, "--post-process: `%s` was ended by signal %d", shell_command,
				 WTERMSIG(status));
	return WEXITSTATUS(status) == 0 ||
	       error_set(err, "--post-process: `%s` failed with status %d", shell_command,
			 WEXITSTATUS(status));
}

static struct profile *load_folded(int fd, bool differential, struct error *err)
{
	size_t size = (size_t)lseek(fd, 0, SEEK_END);
	void *bytes = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : NULL;
	if (bytes == MAP_FAILED) {
		error_format(err, errno, "cannot read the output of --post-process");
		return NULL;
	}
	const struct collapse_options options = {
		.format = &format_folded,
		.no_demangle = true,
		.columns = differential ? COLUMNS_DIFFERENTIAL : COLUMNS_PLAIN,
	};
	struct input *input = input_from_memory("the output of --post-process",
						bytes ? (struct span){bytes, size} : SPAN(""), err);
	struct profile *profile = input ? collapse_input(input, &options, err) : NULL;
	input_close(input);
	if (bytes)
		munmap(bytes, size);
	return profile;
}

/* Folded text has no unit and no source files, so these come from the original. */
static struct profile *with_description(const struct profile *stacks, const struct profile *original)
{
	struct profile *profile = profile_new_like(original);
	profile_merge_stacks(profile, stacks);
	for (name_id name = 0; name < names_count(profile->names); name++) {
		name_id known = names_find(original->names, names_text(profile->names, name));
		if (known != NAME_NONE)
			profile_import_name(profile, original, known);
	}
	if (weight_compare(profile->total, original->total) != 0)
		profile->sample_count = 0;
	for (node_id id = 1; id < profile->nodes.count; id++)
		if (profile->nodes.items[id].parent == PROFILE_ROOT &&
		    names_find(original->names, profile_node_name(profile, id)) == NAME_NONE)
			profile->rooted_at_threads = false;
	return profile;
}

struct profile *external_filter(struct profile *profile, const char *shell_command,
				struct error *err)
{
	struct profile *stacks = NULL, *result = NULL;
	int from = memfd_create("folded", MFD_CLOEXEC), into = memfd_create("folded", MFD_CLOEXEC);
	if (from < 0 || into < 0)
		error_format(err, errno, "--post-process");
	else if (store_folded(profile, from, err) && run_filter(shell_command, from, into, err))
		stacks = load_folded(into, profile->differential, err);
	if (stacks) {
		collapse_print_notes(stacks);
		result = with_description(stacks, profile);
	}
	if (from >= 0)
		close(from);
	if (into >= 0)
		close(into);
	profile_free(stacks);
	profile_free(profile);
	return result;
}

bool external_open(const char *path, struct error *err)
{
	const char *opener = getenv("BROWSER");
	opener = opener && *opener ? opener : "xdg-open";
	/* An absolute path cannot be taken for an option. */
	char *absolute = realpath(path, NULL);
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	pid_t pid;
	int cause = absolute && null >= 0
			    ? spawn(&pid, (const char *[]){opener, absolute, NULL}, null, null)
			    : errno;
	if (null >= 0)
		close(null);
	free(absolute);
	return !cause || error_set_errno(err, cause, "cannot open %s with %s", path, opener);
}
