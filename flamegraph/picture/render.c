#include "flamegraph/picture/render.h"

#include "collapse/analysis/counts.h"
#include "collapse/analysis/origin.h"
#include "core/base/diag.h"
#include "flamegraph/picture/excerpts.h"
#include "flamegraph/picture/image.h"
#include "flamegraph/picture/name_attributes.h"
#include "flamegraph/picture/palette_map.h"
#include "flamegraph/picture/svg.h"
#include "flamegraph/picture/viewpoint.h"

#include <strings.h>

static bool check_range(const char *option, double value, double least, double most,
			struct error *err)
{
	return (value >= least && value <= most) ||
	       error_set(err, "--%s must be from %g to %g, not %g", option, least, most, value);
}

static bool check_options(const struct render_options *options, struct error *err)
{
	if (options->encoding && !svg_supports_encoding(options->encoding))
		return error_set(err,
				 "--encoding %s is not supported; use UTF-8, or an encoding that "
				 "extends ASCII, such as ISO-8859-1",
				 options->encoding);
	if (options->source_folders.count && !options->source)
		return error_set(err,
				 "--source-dir needs --source, which puts your code in the SVG");
	if (options->flame_chart && options->total > 0)
		return error_set(err, "--total does not apply to a flame chart");
	return (!options->width || check_range("width", options->width, 100, 500000, err)) &&
	       (!options->frame_height ||
		check_range("height", options->frame_height, 1, 1000, err)) &&
	       check_range("scale", options->scale, 0.01, 100, err) &&
	       check_range("factor", options->factor, 1e-18, 1e18, err) &&
	       check_range("fontsize", options->font_size, 1, 500, err) &&
	       check_range("fontwidth", options->font_width, 0.05, 10, err);
}

static enum render_format format_of(const char *path)
{
	static const char *const others[] = {".jpg", ".jpeg", ".gif", ".webp",	 ".svgz",
					     ".gz",  ".json", ".txt", ".folded", ".data"};
	const char *extension = path ? strrchr(path, '.') : NULL;
	for (size_t i = 0; extension && i < COUNT_OF(others); i++)
		if (strcasecmp(extension, others[i]) == 0)
			diag_warn("%s will hold an SVG; the other formats are .png and .pdf", path);
	if (extension && strcasecmp(extension, ".png") == 0)
		return RENDER_PNG;
	return extension && strcasecmp(extension, ".pdf") == 0 ? RENDER_PDF : RENDER_SVG;
}

bool render_prepare(struct render_options *options, const char *output_path, struct error *err)
{
	if (!check_options(options, err))
		return false;
	if (options->format == RENDER_FROM_PATH)
		options->format = format_of(output_path);
	if (options->format == RENDER_SVG && options->scale != 1)
		diag_warn("--scale applies to PNG and PDF only");
	if (options->source && (options->format != RENDER_SVG || options->no_script)) {
		diag_warn("ignored --source: only the viewer in an SVG shows source lines");
		options->source = false;
	}
	if (options->format != RENDER_SVG && !(options->cairo = image_load_module(err)))
		return false;
	const char *attributes = options->name_attributes_path;
	if (attributes && !(options->name_attributes = name_attributes_load(attributes, err)))
		return false;
	return !options->consistent_palette ||
	       (options->palette_map = palette_map_load(PALETTE_MAP_PATH, err));
}

void render_options_release(struct render_options *options)
{
	free(options->base.items);
	free(options->source_folders.items);
	name_attributes_free(options->name_attributes);
	palette_map_free(options->palette_map);
	*options = render_defaults();
}

static bool has_weight(const struct profile *profile)
{
	return !weight_is_zero(profile->total) || !weight_is_zero(profile->total_before);
}

static void gather_source(struct excerpts *excerpts, const struct profile *profile,
			  const struct render_options *options)
{
	excerpts_init(excerpts, profile, &options->source_folders);
	if (profile->sites.count <= 1)
		diag_warn(
			"--source found no lines in this profile; they come with a recording of a "
			"program that has debug info");
	else if (excerpts->own_missing || !excerpts->file_count)
		diag_warn("--source did not find %s; say where to look with --source-dir",
			  excerpts->own_missing ? excerpts->own_missing : "any source file");
}

static bool draw(struct profile *profile, const struct render_options *options,
		 struct output *output, struct error *err)
{
	if (options->total > 0 && options->total < weight_to_double(profile->total))
		diag_warn("ignored --total, which is less than the profile's own total of %.15g",
			  weight_to_double(profile->total));
	struct picture picture;
	picture_init(&picture, profile, options);
	struct excerpts excerpts = {0};
	if (options->source)
		gather_source(&excerpts, profile, options);
	picture.source_json = buffer_span(&excerpts.json);
	bool ok = true;
	if (options->format == RENDER_SVG)
		svg_write(&picture, output);
	else
		ok = image_write(&picture, output, err);
	excerpts_release(&excerpts);
	picture_release(&picture);
	return ok && (!options->palette_map ||
		      palette_map_save(options->palette_map, PALETTE_MAP_PATH, err));
}

bool render_profile(struct profile *profile, const struct render_options *options,
		    struct output *output, struct error *err)
{
	if (!has_weight(profile))
		return error_set(err, "there is nothing to draw: no stack has any weight");
	if (options->flame_chart && profile->differential)
		return error_set(err, "a differential graph cannot be a flame chart");
	if (options->flame_chart && !profile->timeline.count)
		return error_set(err, "a flame chart needs the order of the samples, which this "
				      "input does not have; leave out --flamechart");
	if (options->negate && !profile->differential)
		diag_warn("--negate applies to differential graphs only");
	if (options->widths && !profile->differential)
		diag_warn("--widths applies to differential graphs only");
	changes_prepare(profile);
	struct render_options named = *options;
	if (!named.count_name)
		named.count_name = counts_noun(profile);
	options = &named;
	if (!options->base.count)
		return draw(profile, options, output, err);

	/* The callers that are cut off tell whose code a frame is. */
	origin_infer(profile);
	struct profile *based = viewpoint_from_base(profile, &options->base);
	based->origins_inferred = true;
	bool ok =
		has_weight(based)
			? draw(based, options, output, err)
			: error_set(err, "--base: no stack holds '%s'%s; give a frame's whole name",
				    options->base.items[0],
				    options->base.count > 1 ? " or the others" : "");
	profile_free(based);
	return ok;
}
