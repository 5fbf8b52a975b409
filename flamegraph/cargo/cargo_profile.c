#include "flamegraph/cargo/cargo_profile.h"

/* Profiles may inherit in a circle, which cargo refuses later. */
#define MAX_ANCESTORS 64

char *cargo_profile_variable(const char *name, const char *key)
{
	char *variable = mem_format("CARGO_PROFILE_%s_%s", name, key);
	for (char *at = variable; *at; at++)
		*at = *at == '-' ? '_' : char_is_letter(*at) ? *at & ~0x20 : *at;
	return variable;
}

/* NULL if it is not set. A variable is stronger than a file, and weaker than --config. */
static const char *look_up(const struct cargo_config *config, const char *profile, const char *key)
{
	const struct cargo_value *set = cargo_config_find(config, "profile", span_of(profile), key);
	char *variable = cargo_profile_variable(profile, key);
	const char *value = set && set->from_argument ? NULL : getenv(variable);
	free(variable);
	return value || !set ? value : set->text;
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

struct cargo_profile cargo_profile_read(const struct cargo_config *config, const char *name)
{
	struct cargo_profile profile = {0};
	for (unsigned step = 0; name && step < MAX_ANCESTORS; step++) {
		if (!profile.debug)
			profile.debug = judge(look_up(config, name, "debug"), true);
		if (!profile.strip)
			profile.strip = judge(look_up(config, name, "strip"), false);
		profile.built_on_dev = strcmp(name, "dev") == 0;
		const char *parent = look_up(config, name, "inherits");
		name = parent ? parent : built_in_parent(name);
	}
	return profile;
}
