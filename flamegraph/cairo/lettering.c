#include "flamegraph/cairo/lettering.h"

#include <stdlib.h>
#include <string.h>

static const char *family_of(const struct lettering *self, enum paint_face face)
{
	return face == FACE_LABEL  ? self->label_font
	       : face == FACE_CODE ? "monospace"
				   : "sans-serif";
}

/* The first is the font that cairo takes for the family. */
static FcFontSet *fonts_nearest_to(const char *family, bool bold)
{
	FcPattern *wanted =
		FcPatternBuild(NULL, FC_FAMILY, FcTypeString, family, FC_WEIGHT, FcTypeInteger,
			       bold ? FC_WEIGHT_BOLD : FC_WEIGHT_MEDIUM, (char *)NULL);
	if (!wanted)
		return NULL;
	FcConfigSubstitute(NULL, wanted, FcMatchPattern);
	FcDefaultSubstitute(wanted);
	FcResult result;
	FcFontSet *fonts = FcFontSort(NULL, wanted, FcTrue, NULL, &result);
	FcPatternDestroy(wanted);
	return fonts;
}

/* The same font always gives the same pointer. */
static const char *family_with(struct lettering *self, enum paint_face face, uint32_t letter)
{
	const char *usual = family_of(self, face);
	if (letter < 0x80)
		return usual;
	if (!self->nearest[face])
		self->nearest[face] = fonts_nearest_to(usual, face == FACE_BOLD);
	const FcFontSet *set = self->nearest[face];
	for (int i = 0; set && i < set->nfont; i++) {
		FcCharSet *letters;
		FcChar8 *family;
		if (FcPatternGetCharSet(set->fonts[i], FC_CHARSET, 0, &letters) == FcResultMatch &&
		    FcCharSetHasChar(letters, letter) &&
		    FcPatternGetString(set->fonts[i], FC_FAMILY, 0, &family) == FcResultMatch)
			return i ? (const char *)family : usual;
	}
	if (!self->missing_letter)
		self->missing_letter = letter;
	return usual;
}

/* Selects the font for the start of the text, and gives the length of what it can draw. */
static size_t select_run(struct lettering *self, cairo_t *cairo, enum paint_face face,
			 const char *text)
{
	const char *family = NULL;
	size_t len = 0;
	while (text[len]) {
		FcChar32 letter = 0;
		int size = FcUtf8ToUcs4((const FcChar8 *)text + len, &letter,
					(int)strnlen(text + len, 4));
		const char *next = family_with(self, face, letter);
		if (family && next != family)
			break;
		family = next;
		len += size > 0 ? (size_t)size : 1;
	}
	cairo_select_font_face(cairo, family, CAIRO_FONT_SLANT_NORMAL,
			       face == FACE_BOLD ? CAIRO_FONT_WEIGHT_BOLD
						 : CAIRO_FONT_WEIGHT_NORMAL);
	return len;
}

/* Draws at the current point; or only measures, and gives the width. */
static double follow_runs(struct lettering *self, cairo_t *cairo, enum paint_face face,
			  const char *text, bool measuring)
{
	double width = 0;
	while (*text) {
		size_t len = select_run(self, cairo, face, text);
		char *copy = text[len] ? strndup(text, len) : NULL;
		cairo_text_extents_t extents = {0};
		if (measuring)
			cairo_text_extents(cairo, copy ? copy : text, &extents);
		else
			cairo_show_text(cairo, copy ? copy : text);
		width += extents.x_advance;
		/* The last run needs no copy. If memory ran out, this one took all the rest. */
		text += copy ? len : strlen(text);
		free(copy);
	}
	return width;
}

void lettering_paint(struct lettering *self, cairo_t *cairo, const struct paint_text *style,
		     const char *text)
{
	cairo_set_font_size(cairo, style->size);
	double width = style->ends_at_x ? follow_runs(self, cairo, style->face, text, true) : 0;
	cairo_move_to(cairo, style->x - width, style->baseline);
	follow_runs(self, cairo, style->face, text, false);
	cairo_new_path(cairo);
}

void lettering_release(struct lettering *self)
{
	for (size_t face = 0; face <= FACE_BOLD; face++)
		if (self->nearest[face])
			FcFontSetDestroy(self->nearest[face]);
}
