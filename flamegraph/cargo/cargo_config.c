#include "flamegraph/cargo/cargo_config.h"

#include "core/io/input.h"
#include "flamegraph/cargo/toml_keys.h"

#include <unistd.h>

/* Files may include each other in a circle, which cargo refuses. */
#define MAX_FILES 256

/* One text. Texts are added from the strongest down. */
struct source {
	struct cargo_config *config;
	const char *folder, *root;
	bool is_argument, is_manifest;
	struct string_list includes;
};

static const char *keep(struct cargo_config *config, struct span text)
{
	return arena_copy(&config->arena, text).ptr;
}

static void add_value(void *context, struct span key, struct span value)
{
	struct source *source = context;
	struct cargo_config *config = source->config;
	if (source->is_manifest && !span_starts(key, "profile."))
		return;
	struct buffer text = {0};
	toml_keys_unescape(&text, value);
	struct cargo_value found = {keep(config, buffer_span(&text)), source->root,
				    source->is_argument};
	/* An entry is a path, or a table whose only string is one. */
	if (span_is(key, "include[]") || span_is(key, "include"))
		ARRAY_PUSH(&source->includes, found.text);
	else if (names_intern(config->keys, key) == config->values.count)
		ARRAY_PUSH(&config->values, found);
	buffer_release(&text);
}

/* NOLINTBEGIN(misc-no-recursion): MAX_FILES bounds it. */
static bool add_file(struct source like, const char *name);

/* A file is stronger than those that it includes, and of those the last is strongest. */
static void add_text(struct source *source, struct span text)
{
	toml_keys_visit(text, add_value, source);
	for (size_t i = source->includes.count; i--;)
		add_file(*source, source->includes.items[i]);
	free(source->includes.items);
}

/* `name` starts at the folder of `like`. */
static bool add_file(struct source like, const char *name)
{
	struct cargo_config *config = like.config;
	char *path = name[0] == '/' ? mem_strdup(name) : mem_format("%s/%s", like.folder, name);
	struct error ignored;
	struct buffer text = {0};
	struct input *input = config->file_count < MAX_FILES ? input_open(path, &ignored) : NULL;
	bool found = input && input_read_all(input, &text, &ignored);
	input_close(input);
	if (found) {
		config->file_count++;
		struct span folder = span_folder(span_of(path));
		add_text(&(struct source){config, keep(config, folder),
					  keep(config, span_folder(folder)), like.is_argument,
					  like.is_manifest},
			 buffer_span(&text));
	}
	buffer_release(&text);
	free(path);
	return found;
}
/* NOLINTEND(misc-no-recursion) */

/* Where both exist, cargo takes the file with the older name. */
static void add_folder(struct cargo_config *config, struct span parent, const char *name)
{
	char *folder = mem_format("%.*s%s", SPAN_ARG(parent), name);
	if (!add_file((struct source){config, folder}, "config"))
		add_file((struct source){config, folder}, "config.toml");
	free(folder);
}

void cargo_config_read(struct cargo_config *config, const struct string_list *arguments,
		       const char *workspace_root)
{
	*config = (struct cargo_config){.keys = names_new()};
	char *current = getcwd(NULL, 0);
	const char *here = keep(config, span_of(current));
	free(current);
	for (size_t i = arguments->count; i--;) {
		struct source source = {config, here, here, .is_argument = true};
		if (!add_file(source, arguments->items[i]))
			add_text(&source, span_of(arguments->items[i]));
	}
	for (struct span folder = span_of(here);;) {
		add_folder(config, folder, "/.cargo");
		size_t slash = span_find_last_char(folder, '/');
		if (slash == SPAN_NONE)
			break;
		folder.len = slash;
	}
	if (getenv("CARGO_HOME"))
		add_folder(config, span_of(getenv("CARGO_HOME")), "");
	else
		add_folder(config, span_of(getenv("HOME")), "/.cargo");
	add_file((struct source){config, workspace_root, .is_manifest = true}, "Cargo.toml");
}

void cargo_config_release(struct cargo_config *config)
{
	names_free(config->keys);
	free(config->values.items);
	arena_release(&config->arena);
}

const struct cargo_value *cargo_config_find(const struct cargo_config *config, const char *table,
					    struct span name, const char *key)
{
	char *path = mem_format("%s.%.*s.%s", table, SPAN_ARG(name), key);
	name_id id = names_find(config->keys, span_of(path));
	free(path);
	return id < config->values.count ? &config->values.items[id] : NULL;
}
