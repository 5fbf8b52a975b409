#include "flamegraph/picture/cairo_module.h"

#include "flamegraph/cairo/lettering.h"

#include <cairo-pdf.h>
#include <cairo.h>
#include <math.h>
#include <stdlib.h>

struct drawing {
	struct painter painter; /* first, so that one can be cast to the other */
	const struct canvas *canvas;
	struct lettering lettering;
	cairo_surface_t *surface;
	cairo_t *cairo;
};

static cairo_status_t write_bytes(void *context, const unsigned char *bytes, unsigned len)
{
	const struct canvas *canvas = ((struct drawing *)context)->canvas;
	canvas->write(canvas->context, (struct span){(const char *)bytes, len});
	return CAIRO_STATUS_SUCCESS;
}

static void set_color(cairo_t *cairo, color value)
{
	cairo_set_source_rgb(cairo, color_red(value) / 255.0, color_green(value) / 255.0,
			     color_blue(value) / 255.0);
}

static void trace_rect(cairo_t *cairo, const struct paint_rect *rect)
{
	double radius = fmin(rect->radius, fmin(rect->width, rect->height) / 2);
	if (radius <= 0) {
		cairo_rectangle(cairo, rect->x, rect->y, rect->width, rect->height);
		return;
	}
	double left = rect->x + radius, right = rect->x + rect->width - radius;
	double top = rect->y + radius, bottom = rect->y + rect->height - radius;
	cairo_new_sub_path(cairo);
	cairo_arc(cairo, right, top, radius, -M_PI_2, 0);
	cairo_arc(cairo, right, bottom, radius, 0, M_PI_2);
	cairo_arc(cairo, left, bottom, radius, M_PI_2, M_PI);
	cairo_arc(cairo, left, top, radius, M_PI, 3 * M_PI_2);
	cairo_close_path(cairo);
}

static void paint_rect(struct painter *painter, const struct paint_rect *rect)
{
	cairo_t *cairo = ((struct drawing *)painter)->cairo;
	trace_rect(cairo, rect);
	set_color(cairo, rect->fill);
	cairo_fill_preserve(cairo);
	if (rect->stroke != COLOR_NONE) {
		set_color(cairo, rect->stroke);
		cairo_stroke(cairo);
	}
	cairo_new_path(cairo);
}

static void paint_text(struct painter *painter, const struct paint_text *style, const char *text)
{
	struct drawing *drawing = (struct drawing *)painter;
	set_color(drawing->cairo, style->fill);
	lettering_paint(&drawing->lettering, drawing->cairo, style, text);
}

static void add_stop(cairo_pattern_t *gradient, double offset, color value)
{
	cairo_pattern_add_color_stop_rgb(gradient, offset, color_red(value) / 255.0,
					 color_green(value) / 255.0, color_blue(value) / 255.0);
}

static void paint_background(cairo_t *cairo, const struct canvas *canvas)
{
	set_color(cairo, canvas->background.top);
	if (canvas->background.top != canvas->background.bottom) {
		cairo_pattern_t *gradient = cairo_pattern_create_linear(0, 0, 0, canvas->height);
		add_stop(gradient, 0, canvas->background.top);
		add_stop(gradient, 1, canvas->background.bottom);
		cairo_set_source(cairo, gradient);
		cairo_pattern_destroy(gradient);
	}
	cairo_paint(cairo);
}

/* Hinted metrics would round each letter's width up, and labels would overflow their frames. */
static void set_font_options(cairo_t *cairo)
{
	cairo_font_options_t *options = cairo_font_options_create();
	cairo_font_options_set_hint_metrics(options, CAIRO_HINT_METRICS_OFF);
	cairo_font_options_set_hint_style(options, CAIRO_HINT_STYLE_SLIGHT);
	cairo_font_options_set_antialias(options, CAIRO_ANTIALIAS_GRAY);
	cairo_set_font_options(cairo, options);
	cairo_font_options_destroy(options);
}

static struct painter *start(const struct canvas *canvas)
{
	struct drawing *drawing = malloc(sizeof *drawing);
	if (!drawing)
		return NULL;
	*drawing = (struct drawing){{paint_rect, paint_text}, canvas, {canvas->label_font}};
	double width = ceil(canvas->width * canvas->scale);
	double height = ceil(canvas->height * canvas->scale);
	if (canvas->pdf) {
		drawing->surface =
			cairo_pdf_surface_create_for_stream(write_bytes, drawing, width, height);
		/* Otherwise it is the present, and the same input would give other bytes. */
		cairo_pdf_surface_set_metadata(drawing->surface, CAIRO_PDF_METADATA_CREATE_DATE,
					       "1970-01-01T00:00:00Z");
	} else {
		drawing->surface =
			cairo_image_surface_create(CAIRO_FORMAT_RGB24, (int)width, (int)height);
	}
	drawing->cairo = cairo_create(drawing->surface);
	cairo_scale(drawing->cairo, canvas->scale, canvas->scale);
	cairo_set_line_width(drawing->cairo, 0.5);
	set_font_options(drawing->cairo);
	paint_background(drawing->cairo, canvas);
	return &drawing->painter;
}

static const char *finish(struct painter *painter, uint32_t *missing_letter)
{
	struct drawing *drawing = (struct drawing *)painter;
	cairo_status_t status = cairo_status(drawing->cairo);
	cairo_destroy(drawing->cairo);
	if (!status && !drawing->canvas->pdf)
		status = cairo_surface_write_to_png_stream(drawing->surface, write_bytes, drawing);
	cairo_surface_finish(drawing->surface);
	if (!status)
		status = cairo_surface_status(drawing->surface);
	cairo_surface_destroy(drawing->surface);
	*missing_letter = drawing->lettering.missing_letter;
	lettering_release(&drawing->lettering);
	free(drawing);
	return status ? cairo_status_to_string(status) : NULL;
}

__attribute__((visibility("default")))
const struct cairo_module CAIRO_MODULE_SYMBOL = {start, finish};
