#include "flamegraph/cargo/cargo_profile.h"

#include "core/base/names.h"
#include "core/io/input.h"
#include "flamegraph/cargo/toml_keys.h"

#include <unistd.h>

/* Profiles may inherit in a circle, which cargo refuses later. */
#define MAX_ANCESTORS 64

/* The first value of each key, so sources are added from the strongest down. */
struct settings {
	struct names *keys;
	ARRAY(char *) values;
};

static void add_setting(void *context, struct span key, struct span value)
{
	struct settings *settings = context;
	if (span_starts(key, "profile.") &&
	    names_intern(settings->keys, key) == settings->values.count)
		ARRAY_PUSH(&settings->values, mem_strndup(value.ptr, value.len));
}

static bool add_file(struct settings *settings, struct span folder, const char *name)
{
	char *path = mem_format("%.*s%s", SPAN_ARG(folder), name);
	struct error ignored;
	struct buffer text = {0};
	struct input *input = input_open(path, &ignored);
	bool found = input && input_read_all(input, &text, &ignored);
	if (found)
		toml_keys_visit(buffer_span(&text), add_setting, settings);
	input_close(input);
	buffer_release(&text);
	free(path);
	return found;
}

/* Where both exist, cargo takes the file with the older name. */
static void add_config_folder(struct settings *settings, struct span parent, const char *name)
{
	char *folder = mem_format("%.*s%s", SPAN_ARG(parent), name);
	if (!add_file(settings, span_of(folder), "/config"))
		add_file(settings, span_of(folder), "/config.toml");
	free(folder);
}

static void add_config_files(struct settings *settings)
{
	char *here = getcwd(NULL, 0);
	for (struct span folder = span_of(here);;) {
		add_config_folder(settings, folder, "/.cargo");
		size_t slash = span_find_last_char(folder, '/');
		if (slash == SPAN_NONE)
			break;
		folder.len = slash;
	}
	free(here);
	if (getenv("CARGO_HOME"))
		add_config_folder(settings, span_of(getenv("CARGO_HOME")), "");
	else
		add_config_folder(settings, span_of(getenv("HOME")), "/.cargo");
}

char *cargo_profile_variable(const char *name, const char *key)
{
	char *variable = mem_format("CARGO_PROFILE_%s_%s", name, key);
	for (char *at = variable; *at; at++)
		*at = *at == '-' ? '_' : char_is_letter(*at) ? *at & ~0x20 : *at;
	return variable;
}

/* NULL if it is not set. The first `argument_count` values came from the command line. */
static const char *look_up(const struct settings *settings, size_t argument_count,
			   const char *profile, const char *key)
{
	char *path = mem_format("profile.%s.%s", profile, key);
	char *variable = cargo_profile_variable(profile, key);
	name_id id = names_find(settings->keys, span_of(path));
	const char *value = id < argument_count ? NULL : getenv(variable);
	free(variable);
	free(path);
	return value || id >= settings->values.count ? value : settings->values.items[id];
}

static enum cargo_setting judge(const char *value, bool should_be_on)
{
	if (!value)
		return CARGO_UNSET;
	bool on = strcmp(value, "false") != 0 && strcmp(value, "0") != 0 &&
		  strcmp(value, "none") != 0;
	return on == should_be_on ? CARGO_HELPS : CARGO_HINDERS;
}

static const char *built_in_parent(const char *name)
{
	return strcmp(name, "bench") == 0 ? "release" : strcmp(name, "test") == 0 ? "dev" : NULL;
}

struct cargo_profile cargo_profile_read(const char *name, const char *workspace_root,
					const struct string_list *configs)
{
	struct settings settings = {.keys = names_new()};
	for (size_t i = configs->count; i--;)
		if (!add_file(&settings, SPAN(""), configs->items[i]))
			toml_keys_visit(span_of(configs->items[i]), add_setting, &settings);
	size_t argument_count = settings.values.count;
	add_config_files(&settings);
	add_file(&settings, span_of(workspace_root), "/Cargo.toml");

	struct cargo_profile profile = {0};
	for (unsigned step = 0; name && step < MAX_ANCESTORS; step++) {
		if (!profile.debug)
			profile.debug =
				judge(look_up(&settings, argument_count, name, "debug"), true);
		if (!profile.strip)
			profile.strip =
				judge(look_up(&settings, argument_count, name, "strip"), false);
		profile.built_on_dev = strcmp(name, "dev") == 0;
		const char *parent = look_up(&settings, argument_count, name, "inherits");
		name = parent ? parent : built_in_parent(name);
	}
	for (size_t i = 0; i < settings.values.count; i++)
		free(settings.values.items[i]);
	free(settings.values.items);
	names_free(settings.keys);
	return profile;
}
