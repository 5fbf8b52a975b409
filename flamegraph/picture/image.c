#include "flamegraph/picture/image.h"

#include "core/base/diag.h"
#include "core/base/self.h"
#include "flamegraph/picture/cairo_module.h"
#include "flamegraph/picture/label.h"

#include <dlfcn.h>
#include <math.h>

#define QUOTED(name) #name
#define NAME_OF(macro) QUOTED(macro)

/* LeakSanitizer asks for this. It cannot follow the offsets that fontconfig uses as pointers. */
const char *__lsan_default_suppressions(void)
{
	return "leak:libfontconfig\n";
}

const struct cairo_module *image_load_module(struct error *err)
{
	if (self_is_static()) {
		error_format(err, 0,
			     "this static build of flamekit draws only SVG, which an ordinary one "
			     "turns into PNG or PDF");
		return NULL;
	}
	char *path = self_module_path(CAIRO_MODULE_FILE, err);
	if (!path)
		return NULL;
	void *library = self_open_library(path, err);
	free(path);
	const struct cairo_module *module =
		library ? dlsym(library, NAME_OF(CAIRO_MODULE_SYMBOL)) : NULL;
	if (!module)
		error_format(err, 0, "PNG and PDF need cairo, which cannot be loaded: %s",
			     library ? dlerror() : err->message);
	return module;
}

static void write_bytes(void *output, struct span bytes)
{
	output_write(output, bytes);
}

/* The first of a CSS list of families, as valid UTF-8. */
static const char *first_family(struct buffer *family, const char *list)
{
	struct span rest = span_of(list ? list : "monospace");
	struct span name = span_trim(span_cut(&rest, ','));
	if (span_eat(&name, "'") || span_eat(&name, "\""))
		name = span_take(name, name.len - 1);
	label_add_clipped(family, name, SIZE_MAX);
	return buffer_string(family);
}

bool image_write(const struct picture *picture, struct output *output, struct error *err)
{
	const struct render_options *options = picture->options;
	double width = ceil(picture->width * options->scale);
	double height = ceil(picture->height * options->scale);
	if (options->format == RENDER_PNG && fmax(width, height) > CAIRO_MAX_PIXELS)
		return error_set(err,
				 "the PNG would be %.0f by %.0f pixels, and the most is %d a side; "
				 "use a smaller --scale or --height or a larger --minwidth, or "
				 "write SVG",
				 width, height, CAIRO_MAX_PIXELS);

	struct buffer family = {0};
	struct canvas canvas = {
		.pdf = options->format == RENDER_PDF,
		.width = picture->width,
		.height = picture->height,
		.scale = options->scale,
		.background = picture->theme.background,
		.label_font = first_family(&family, options->font_type),
		.write = write_bytes,
		.context = output,
	};
	struct painter *painter = options->cairo->start(&canvas);
	if (!painter)
		mem_exhausted();
	picture_paint_heading(picture, painter);
	picture_paint_frames(picture, painter);
	uint32_t missing_letter;
	const char *problem = options->cairo->finish(painter, &missing_letter);
	if (missing_letter)
		diag_warn("letters such as U+%04X are drawn as boxes, since no installed font has "
			  "them; "
			  "install a font for their script, or write SVG",
			  missing_letter);
	buffer_release(&family);
	return !problem || error_set(err, "cairo could not draw the picture: %s", problem);
}
