#include "flamegraph/picture/palette.h"

/* The colours between two hues, made paler by up to `paling`. All are light enough for dark text.
 */
struct family {
	color from, to;
	double paling;
};

static const struct family hot = {0xf4613c, 0xfbc93d, 0.22};
static const struct family mem = {0x62cf58, 0x33cba0, 0.25};
static const struct family io = {0x7f93f0, 0x6fb4f2, 0.25};
static const struct family red = {0xee6058, 0xf67f74, 0.2};
static const struct family green = {0x52c55f, 0x83d95f, 0.25};
static const struct family blue = {0x7389f2, 0x74a5f7, 0.25};
static const struct family aqua = {0x3fc4c0, 0x58cfe0, 0.25};
static const struct family yellow = {0xdcc53c, 0xe9dd52, 0.25};
static const struct family purple = {0xb67be8, 0xdc7fe0, 0.25};
static const struct family orange = {0xf28a24, 0xf9a635, 0.2};

/* Only the user's code is warm and strong, so that it is what the eye finds first. */
static const struct family origins[ORIGIN_COUNT] = {
	[ORIGIN_UNKNOWN] = {0xe3e0db, 0xe3e0db, 0.15},
	[ORIGIN_OWN] = {0xff8a3d, 0xffa83a, 0.08},
	[ORIGIN_DEPENDENCY] = {0x9bd6bd, 0x9cd5d0, 0.25},
	[ORIGIN_STANDARD_LIBRARY] = {0xb4cbee, 0xbcc8ee, 0.25},
	[ORIGIN_SYSTEM] = {0xd6cdbd, 0xd3cec5, 0.2},
	[ORIGIN_KERNEL] = {0xd5b3e6, 0xe0b6de, 0.2},
	[ORIGIN_THREAD] = {0xd9dde3, 0xd9dde3, 0},
	[ORIGIN_BLOCKED] = {0x3f68c4, 0x3f68c4, 0},
};

/* The suffixes that profilers add are certain, so they come before any guess from the name. */
static const struct family *by_suffix(struct span name)
{
	if (span_ends(name, "_[k]"))
		return &orange;
	if (span_ends(name, "_[j]"))
		return &green;
	return span_ends(name, "_[i]") ? &aqua : NULL;
}

static const struct family *for_java(struct span name)
{
	if (span_contains(name, "::") && !span_contains(name, ":::"))
		return &yellow;
	if (span_starts(name, "["))
		return &red;
	bool is_class = name.len && name.ptr[0] >= 'A' && name.ptr[0] <= 'Z';
	return is_class || span_contains(name, "/") || span_contains(name, ".") ? &green : &red;
}

static const struct family *for_javascript(struct span name)
{
	if (span_contains(name, "node_modules/"))
		return &purple;
	if (span_contains(name, ".js") || span_contains(name, ".mjs") || span_contains(name, ".ts"))
		return &green;
	if (span_contains(name, "::"))
		return &yellow;
	return span_contains(name, ":") ? &aqua : &red;
}

static const struct family *for_perl(struct span name)
{
	if (span_contains(name, "Perl") || span_contains(name, ".pl"))
		return &green;
	return span_contains(name, "::") ? &yellow : &red;
}

static const struct family *for_python(struct span name)
{
	static const char *const standard[] = {"/python2",  "/python3", "\\Python",
					       "<built-in", "<frozen ", "<method "};
	if (span_contains(name, "site-packages") || span_contains(name, "dist-packages"))
		return &aqua;
	for (size_t i = 0; i < COUNT_OF(standard); i++)
		if (span_contains(name, standard[i]))
			return &yellow;
	return &red;
}

static const struct family *for_rust(struct span name)
{
	size_t module_end = span_find_char(name, '`');
	if (module_end != SPAN_NONE)
		name = span_drop(name, module_end + 1);
	span_eat(&name, "<");
	if (span_starts(name, "std::") || span_starts(name, "core::") ||
	    span_starts(name, "alloc::"))
		return &orange;
	return span_contains(name, "::") ? &aqua : &yellow;
}

static const struct family *for_chain(struct span name)
{
	return span_ends(name, "_[w]") ? &aqua : &blue;
}

/* One family, a way to choose one, or neither to go by origin. */
struct palette {
	const struct family *family;
	const struct family *(*choose)(struct span name);
};

#define PALETTES(X)                   \
	X("origin", NULL, NULL)       \
	X("hot", &hot, NULL)          \
	X("mem", &mem, NULL)          \
	X("io", &io, NULL)            \
	X("wakeup", &aqua, NULL)      \
	X("chain", NULL, for_chain)   \
	X("java", NULL, for_java)     \
	X("js", NULL, for_javascript) \
	X("perl", NULL, for_perl)     \
	X("python", NULL, for_python) \
	X("rust", NULL, for_rust)     \
	X("red", &red, NULL)          \
	X("green", &green, NULL)      \
	X("blue", &blue, NULL)        \
	X("aqua", &aqua, NULL)        \
	X("yellow", &yellow, NULL)    \
	X("purple", &purple, NULL)    \
	X("orange", &orange, NULL)

#define AS_NAME(name, family, choose) name,
#define AS_PALETTE(name, family, choose) {family, choose},
const char *const palette_names[] = {PALETTES(AS_NAME) NULL};
static const struct palette palettes[] = {PALETTES(AS_PALETTE)};

const struct palette *palette_named(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(palettes); i++)
		if (strcmp(palette_names[i], name) == 0)
			return &palettes[i];
	return NULL;
}

static color family_color(const struct family *family, struct shade shade)
{
	color hue = color_mix(family->from, family->to, shade.hue);
	return color_mix(hue, 0xffffff, family->paling * shade.lightness);
}

color palette_color(const struct palette *palette, struct span name, enum origin origin,
		    struct shade shade)
{
	/* Separators between the parts of a joined stack, as bcc's tools print them. */
	if (span_is(name, "-") || span_is(name, "--"))
		return name.len == 1 ? 0xc8c8c8 : 0xa0a0a0;
	if (span_is(name, FRAME_BLOCKED) || span_is(name, FRAME_READY))
		return palette_origin_color(ORIGIN_BLOCKED);
	if (!palette->choose)
		return family_color(palette->family ? palette->family : &origins[origin], shade);
	const struct family *family = palette->choose == for_chain ? NULL : by_suffix(name);
	return family_color(family ? family : palette->choose(name), shade);
}

color palette_origin_color(enum origin origin)
{
	return family_color(&origins[origin], (struct shade){0.5, 0.5});
}
