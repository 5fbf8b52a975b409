/* The profile stored in SVGs, behind its checksum; and drawing whatever that turns out to hold. */
#include "collapse/analysis/hot_lines.h"
#include "collapse/export/embedded.h"
#include "core/base/base64.h"
#include "flamegraph/picture/render.h"
#include "tests/fuzz/target.h"

#include <libdeflate.h>

static void draw(struct profile *profile, size_t choice)
{
	struct render_options options = render_defaults();
	options.format = RENDER_SVG;
	options.reverse = choice & 1;
	options.flame_chart = choice & 2;
	struct buffer svg = {0};
	struct output *output = output_to_buffer(&svg);
	struct error err;
	if (render_profile(profile, &options, output, &err) && output_flush(output))
		for (size_t i = 0; i < svg.len; i++)
			if ((unsigned char)svg.data[i] < ' ' && svg.data[i] != '\n')
				abort();
	output_discard(output);
	buffer_release(&svg);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct buffer bytes = {0}, text = {0};
	buffer_add_bytes(&bytes, data, size);
	uint32_t checksum = libdeflate_crc32(0, data, size);
	for (unsigned shift = 0; shift < 32; shift += 8)
		buffer_add_char(&bytes, (char)(checksum >> shift));
	base64_encode(&text, buffer_span(&bytes));

	struct profile *profile = profile_new();
	profile->keep_timeline = profile->keep_breakdown = true;
	struct error err;
	if (embedded_read(buffer_span(&text), profile, &err)) {
		profile_settle(profile);
		hot_lines_mark(profile);
		for (size_t choice = 0; choice < 4; choice++)
			draw(profile, choice);
	}
	profile_free(profile);
	buffer_release(&text);
	buffer_release(&bytes);
	return 0;
}
