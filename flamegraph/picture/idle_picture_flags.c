#include "flamegraph/picture/idle_picture_flags.h"

#include "core/base/diag.h"

static void warn_if(bool given, const char *flag, const char *where)
{
	if (given)
		diag_warn("--%s has no effect %s", flag, where);
}

static void warn_of_colors_by_name(const struct render_options *options, const char *where)
{
	warn_if(options->palette, "colors", where);
	warn_if(options->hash, "hash", where);
	warn_if(options->random, "random", where);
	warn_if(options->consistent_palette, "cp", where);
}

static void warn_of_colors(const struct render_options *options, const struct profile *profile)
{
	if (profile->differential) {
		const char *where = "on a differential graph, whose colours show the change";
		warn_if(options->color_diffusion, "colordiffusion", where);
		warn_of_colors_by_name(options, where);
	} else if (options->color_diffusion) {
		warn_of_colors_by_name(options, "beside --colordiffusion");
	} else {
		warn_if(options->random && options->deterministic, "random",
			"beside --deterministic");
	}
}

void idle_picture_flags_warn(const struct render_options *options, const struct profile *profile)
{
	warn_of_colors(options, profile);
	bool svg = options->format == RENDER_SVG;
	const char *where = svg ? "beside --no-javascript" : "on a PNG or PDF";
	if (!svg || options->no_script) {
		warn_if(options->search_color != render_defaults().search_color, "search-color",
			where);
		warn_if(options->name_type, "nametype", where);
	}
	if (!svg) {
		warn_if(options->notes, "notes", where);
		warn_if(options->name_attributes_path, "nameattr", where);
		warn_if(options->encoding, "encoding", where);
		warn_if(options->pretty_xml, "pretty-xml", where);
	}
}
