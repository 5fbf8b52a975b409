#include "flamegraph/picture/picture.h"

#include "collapse/analysis/frame_parts.h"
#include "collapse/analysis/origin.h"
#include "core/base/task.h"
#include "flamegraph/picture/label.h"
#include "flamegraph/picture/viewpoint.h"

#include <math.h>

#define DEFAULT_WIDTH 1200
#define ROW_PADDING 6
#define LABEL_INSET 3
#define COLUMNS_FOR_FIGURE 20
/* How far the colour of a crowd is faded into the background. */
#define CROWD_FADING 0.5
/* Over how many rows a tower that is cut fades out. */
#define FADING_ROWS 8

static struct theme theme_of(const struct render_options *options)
{
	struct gradient background = options->background;
	if (background.top == COLOR_NONE)
		background = (struct gradient){0xffffff, 0xffffff};
	bool dark = color_is_dark(background.top);
	color ink = options->ui_color != COLOR_NONE ? options->ui_color
		    : dark			    ? 0xe8eaed
						    : PAINT_LABEL_INK;
	return (struct theme){
		.background = background,
		.ink = ink,
		.faint_ink = color_mix(ink, background.top, 0.35),
		.warning_ink = dark ? 0xf0c060 : 0x8a5a00,
		.line = color_mix(ink, background.top, 0.91),
	};
}

static void ignore_rect(struct painter *painter, const struct paint_rect *rect)
{
	(void)painter, (void)rect;
}

static void ignore_text(struct painter *painter, const struct paint_text *style, const char *text)
{
	(void)painter, (void)style, (void)text;
}

static void find_meaning(void *context)
{
	struct picture *picture = context;
	origin_infer(picture->profile);
	coloring_init(&picture->coloring, picture->profile, picture->options);
	heading_init(&picture->heading, picture->profile, &picture->coloring, picture->options,
		     picture->full_weight);
}

/* Only where the processor's time was sampled does a gap mean that the thread did not run. */
static bool has_pauses(const struct profile *profile)
{
	struct span event = span_of(profile->event);
	return span_starts(event, "cpu-clock") || span_starts(event, "task-clock") ||
	       span_starts(event, "cycles") || span_starts(event, "cpu-cycles");
}

static void find_places(struct picture *picture)
{
	const struct render_options *options = picture->options;
	if (options->reverse)
		picture->reversed = viewpoint_from_leaves(picture->profile);
	tree_init(&picture->tree, options->reverse ? picture->reversed : picture->profile);

	struct layout *layout = &picture->layout;
	struct min_width least = options->min_width;
	layout->width = picture->width - 2 * PICTURE_MARGIN;
	layout->min_width = least.percent ? least.amount / 100 * layout->width : least.amount;
	layout->crowds = !least.chosen;
	layout->pauses = has_pauses(picture->profile);
	if (options->flame_chart) {
		layout_chart(layout, &picture->tree);
		return;
	}
	if (picture->profile->differential)
		layout->changes = picture->changes = changes_of_nodes(picture->tree.profile);
	layout_graph(layout, &picture->tree, picture->full_weight);
	/* An SVG opens where it is worth reading, and scripts look for frames in it. */
	if (options->format != RENDER_SVG && !least.chosen)
		layout_cut_towers(layout);
}

/* A gain is a wide frame only in the earlier profile. Two columns of folded text have no cells, and
 * are drawn as other tools draw them. */
static bool has_earlier_widths(struct profile *profile, const struct render_options *options)
{
	if (!profile->differential || options->widths != WIDTHS_AUTO)
		return profile->differential && options->widths == WIDTHS_BEFORE;
	if (!profile->buckets.cells.count || options->total > 0)
		return false;
	struct findings findings;
	origin_infer(profile);
	findings_init(&findings, profile, RANKING_ALL);
	double gained = 0, lost = 0;
	for (size_t i = 0; i < findings.standing_count; i++) {
		double amount = findings.list.items[i].amount;
		*(amount < 0 ? &gained : &lost) += amount * amount;
	}
	findings_release(&findings);
	return gained > lost;
}

void picture_init(struct picture *picture, struct profile *profile,
		  const struct render_options *options)
{
	*picture = (struct picture){
		.options = options,
		.profile = profile,
		.full_weight = fmax(weight_to_double(profile->total), options->total),
		.theme = theme_of(options),
		.width = options->width ? options->width : DEFAULT_WIDTH,
		.row_height = options->frame_height ? options->frame_height
						    : ceil(options->font_size) + ROW_PADDING,
	};
	picture->layout.earlier_widths = has_earlier_widths(profile, options);
	if (picture->layout.earlier_widths)
		picture->full_weight = weight_to_double(profile->total_before);
	/* Finding places needs no origins, except that reversing copies them. */
	if (options->reverse)
		origin_infer(profile);
	struct task meaning;
	task_start(&meaning, find_meaning, picture);
	find_places(picture);
	task_finish(&meaning);

	picture->graph_top =
		picture_paint_heading(picture, &(struct painter){ignore_rect, ignore_text});
	picture->height =
		picture->graph_top + picture->layout.rows * picture->row_height + PICTURE_MARGIN;
}

void picture_release(struct picture *picture)
{
	heading_release(&picture->heading);
	coloring_release(&picture->coloring);
	layout_release(&picture->layout);
	tree_release(&picture->tree);
	free(picture->changes);
	profile_free(picture->reversed);
}

struct frame_painter {
	const struct picture *picture;
	struct painter *painter;
	struct buffer name, text, figure;
};

static struct span name_of(struct frame_painter *self, const struct box *box)
{
	if (box->kind == BOX_FRAME)
		return frame_without_annotation(
			profile_node_name(self->picture->tree.profile, box->node));
	if (box->kind == BOX_PAUSE)
		return SPAN("[not running]");
	self->name.len = 0;
	if (box->kind == BOX_CROWD)
		buffer_printf(&self->name, "%u thin frames", box->number);
	else if (box->number)
		buffer_printf(&self->name, "thread %u", box->number);
	else
		buffer_add_string(&self->name,
				  box->vanished ? picture_aside_label(self->picture) : "all");
	return buffer_span(&self->name);
}

static double percent_of(const struct picture *picture, const struct box *box)
{
	const struct profile *profile = picture->tree.profile;
	struct weight other =
		picture->layout.earlier_widths ? profile->total : profile->total_before;
	return 100 * box->weight / (box->vanished ? weight_to_double(other) : picture->full_weight);
}

/* As other flame graph tools word it, since scripts read it: "f (12 samples, 3.40%)". */
static struct span describe(struct frame_painter *self, const struct box *box, struct span name)
{
	const struct picture *picture = self->picture;
	const struct tree *tree = &picture->tree;
	struct buffer *text = &self->text;
	text->len = 0;
	buffer_add(text, name);
	buffer_add_string(text, " (");
	if (box->kind == BOX_PAUSE) {
		double share = box->width / picture->layout.width;
		weight_describe(text, share * picture->layout.duration_ns, UNIT_NANOSECONDS, NULL);
		buffer_add_string(text, "; record with --wall to see why)");
		return buffer_span(text);
	}
	heading_add_amount(text, tree->profile, picture->options, box->weight);
	buffer_add_string(text, ", ");
	picture_add_decimal(text, percent_of(picture, box), 2);
	buffer_add_char(text, '%');
	if (box->vanished) {
		buffer_printf(text, "; %s", picture_aside_label(picture));
	} else if (tree->total_before && box->kind != BOX_CROWD) {
		if (picture->changes[box->node].before > 0)
			buffer_printf(text, "; %+.2f%%",
				      100 * picture->changes[box->node].relative);
		else
			buffer_add_string(text, "; new");
	}
	buffer_add_char(text, ')');
	return buffer_span(text);
}

/* The share or the change, where that is news or the code is the user's. Otherwise nothing. */
static void add_figure(struct buffer *out, const struct picture *picture, const struct box *box)
{
	const struct tree *tree = &picture->tree;
	if (box->kind == BOX_PAUSE) {
		buffer_add_string(out, "--wall shows why");
		return;
	}
	if (!box->narrows && origin_of_node(tree->profile, box->node) != ORIGIN_OWN)
		return;
	if (!tree->total_before || box->vanished) {
		if (heading_prefers_amounts(tree->profile, picture->options)) {
			heading_add_amount(out, tree->profile, picture->options, box->weight);
		} else {
			picture_add_decimal(out, percent_of(picture, box), 1);
			buffer_add_char(out, '%');
		}
		return;
	}
	if (picture->changes[box->node].stands_out)
		change_add_figure(out, picture->changes[box->node]);
}

static void paint_labels(struct frame_painter *self, const struct box *box, struct span name,
			 const struct paint_rect *rect)
{
	const struct render_options *options = self->picture->options;
	double room =
		(box->width - 2 * LABEL_INSET + 1) / (options->font_size * options->font_width);
	if (room < 1 || rect->height < 0.8 * options->font_size)
		return;
	size_t columns = (size_t)room;
	struct paint_text style = {
		.x = rect->x + LABEL_INSET,
		.baseline = rect->y + round(rect->height / 2 + 0.35 * options->font_size),
		.size = options->font_size,
		.face = FACE_LABEL,
		.fill = color_is_dark(rect->fill) ? 0xffffff : PAINT_LABEL_INK,
	};
	struct buffer *text = &self->text, *figure = &self->figure;
	figure->len = 0;
	if (columns >= COLUMNS_FOR_FIGURE)
		add_figure(figure, self->picture, box);
	void (*fit)(struct buffer *, struct span, size_t) =
		options->truncate_right ? label_add_clipped : label_add;
	text->len = 0;
	if (figure->len && figure->len < columns / 2)
		fit(text, name, columns - figure->len - 1);
	/* The name matters more than the figure. */
	if (!text->len || span_ends(buffer_span(text), "…")) {
		text->len = figure->len = 0;
		fit(text, name, columns);
	}
	if (text->len)
		self->painter->text(self->painter, &style, buffer_string(text));
	if (!figure->len)
		return;
	style.x = rect->x + rect->width - LABEL_INSET;
	style.ends_at_x = true;
	style.fill = color_mix(style.fill, rect->fill, 0.3);
	self->painter->text(self->painter, &style, buffer_string(figure));
}

static void paint_box(struct frame_painter *self, const struct box *box)
{
	const struct picture *picture = self->picture;
	const struct layout *layout = &picture->layout;
	uint32_t from_top = picture->options->inverted ? box->row : layout->rows - 1 - box->row;
	struct paint_rect rect = {
		.x = PICTURE_MARGIN + box->x,
		.y = picture->graph_top + from_top * picture->row_height,
		.width = box->width - fmin(1, box->width / 5),
		.height = picture->row_height - (picture->row_height > 2),
		.radius = box->width > 6 ? 2 : 0,
		.fill = coloring_of_box(&picture->coloring, &picture->tree, layout, box),
		.stroke = picture->options->stroke_color,
	};
	if (box->kind == BOX_CROWD)
		rect.fill = color_mix(rect.fill, picture->theme.background.top, CROWD_FADING);
	if (layout->rows_cut && box->row + FADING_ROWS > layout->rows)
		rect.fill = color_mix(rect.fill, picture->theme.background.top,
				      1 - (double)(layout->rows - box->row) / FADING_ROWS);

	struct painter *painter = self->painter;
	struct span name = name_of(self, box);
	if (painter->begin_frame)
		painter->begin_frame(painter, name, describe(self, box, name));
	painter->rect(painter, &rect);
	if (box->kind != BOX_CROWD)
		paint_labels(self, box, name, &rect);
	if (painter->end_frame)
		painter->end_frame(painter);
}

void picture_paint_frames(const struct picture *picture, struct painter *painter)
{
	struct frame_painter self = {picture, painter};
	for (size_t i = 0; i < picture->layout.boxes.count; i++)
		paint_box(&self, &picture->layout.boxes.items[i]);
	buffer_release(&self.name);
	buffer_release(&self.text);
	buffer_release(&self.figure);
}

void picture_add_decimal(struct buffer *out, double value, unsigned decimals)
{
	double one = decimals == 1 ? 10 : 100;
	uint64_t scaled = (uint64_t)((value > 0 ? value : 0) * one + 0.5);
	uint64_t hundredths = decimals == 1 ? scaled % 10 * 10 : scaled % 100;
	buffer_add_u64(out, decimals == 1 ? scaled / 10 : scaled / 100);
	char fraction[] = {'.', (char)('0' + hundredths / 10), (char)('0' + hundredths % 10)};
	buffer_add_bytes(out, fraction, sizeof fraction);
	out->len -= decimals == 1;
}
