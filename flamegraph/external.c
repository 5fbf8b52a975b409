#include "flamegraph/external.h"

#include "collapse/collapse.h"
#include "collapse/export/folded_write.h"
#include "collapse/formats/format.h"
#include "core/io/process.h"

#include <errno.h>

static struct profile *load_folded(struct span text, bool differential, struct error *err)
{
	const struct collapse_options options = {
		.format = &format_folded,
		.naming.symbols.no_demangle = true,
		.columns = differential ? COLUMNS_DIFFERENTIAL : COLUMNS_PLAIN,
	};
	struct input *input = input_from_memory("the output of --post-process", text, err);
	struct profile *profile = input ? collapse_input(input, &options, err) : NULL;
	input_close(input);
	return profile;
}

/* Folded text has no unit and no source files, so these come from the original. */
static struct profile *with_description(const struct profile *stacks,
					const struct profile *original)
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
	struct buffer before = {0}, after = {0};
	struct output *output = output_to_buffer(&before);
	folded_write(profile, output);
	output_discard(output);

	struct profile *stacks = NULL, *result = NULL;
	char *const argv[] = {"/bin/sh", "-c", (char *)shell_command, NULL};
	if (process_capture(argv, buffer_span(&before), &after, err))
		stacks = load_folded(buffer_span(&after), profile->differential, err);
	else
		error_format(err, 0, "--post-process `%s`: %s", shell_command, err->message);
	if (stacks) {
		collapse_print_notes(stacks);
		result = with_description(stacks, profile);
	}
	buffer_release(&before);
	buffer_release(&after);
	profile_free(stacks);
	profile_free(profile);
	return result;
}

bool external_open(const char *path, struct error *err)
{
	/* An absolute path cannot be taken for an option. */
	char *absolute = realpath(path, NULL), *browser = getenv("BROWSER");
	if (!absolute)
		return error_set_errno(err, errno, "cannot open %s", path);
	bool ok = process_launch(
		(char *[]){browser && *browser ? browser : "xdg-open", absolute, NULL}, err);
	free(absolute);
	return ok || error_set(err, "cannot open %s: %s", path, err->message);
}
