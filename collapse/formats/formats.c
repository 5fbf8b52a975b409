#include "collapse/formats/format.h"

const struct format *const formats[] = {
#define FORMAT(name) &format_##name,
#include "collapse/formats/formats.def"
#undef FORMAT
	NULL,
};

const struct format *format_named(const char *name)
{
	for (const struct format *const *format = formats; *format; format++)
		if (strcmp((*format)->name, name) == 0)
			return *format;
	return NULL;
}

void format_add_names(struct buffer *out)
{
	for (const struct format *const *format = formats; *format; format++)
		buffer_printf(out, "%s%s", format == formats ? "" : ", ", (*format)->name);
}
