/* gzip and zstd. Both allow several streams in a row, as `cat a.gz b.gz` makes. */
#include "core/io/decoder.h"

#include "core/base/memory.h"

#define ZLIB_CONST
#include <limits.h>
#include <zlib.h>
#include <zstd.h>

#define GZIP_WRAPPER 16
#define ZSTD_LARGEST_WINDOW_LOG 31

struct gzip {
	z_stream stream;
	bool between_members;
};

static void *gzip_open(struct span head)
{
	if (!span_starts(head, "\x1f\x8b"))
		return NULL;
	struct gzip *gzip = mem_zalloc(1, sizeof *gzip);
	if (inflateInit2(&gzip->stream, MAX_WBITS + GZIP_WRAPPER) != Z_OK)
		mem_exhausted();
	return gzip;
}

static bool gzip_step(void *state, struct decoding *turn, struct error *err)
{
	struct gzip *gzip = state;
	if (gzip->between_members) {
		/* Block devices and some archivers pad with zeros. */
		while (turn->from.len && !turn->from.ptr[0])
			turn->from = span_drop(turn->from, 1);
		if (!turn->from.len)
			return true;
		inflateReset(&gzip->stream);
	}

	z_stream *stream = &gzip->stream;
	stream->next_in = (const Bytef *)turn->from.ptr;
	stream->avail_in = span_take(turn->from, UINT_MAX).len;
	stream->next_out = (Bytef *)turn->into;
	stream->avail_out = turn->room < UINT_MAX ? turn->room : UINT_MAX;
	int result = inflate(stream, Z_NO_FLUSH);
	turn->from = span_drop(turn->from, (const char *)stream->next_in - turn->from.ptr);
	turn->produced = (char *)stream->next_out - turn->into;
	gzip->between_members = result == Z_STREAM_END;

	if (result == Z_BUF_ERROR && turn->last)
		return error_set(err, "the gzip data is cut short");
	if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
		return error_set(err, "the gzip data is damaged (%s)",
				 stream->msg ? stream->msg : zError(result));
	return true;
}

static void gzip_close(void *state)
{
	inflateEnd(&((struct gzip *)state)->stream);
	free(state);
}

const struct decoder decoder_gzip = {gzip_open, gzip_step, gzip_close};

struct zstd {
	ZSTD_DCtx *context;
	bool between_frames;
};

static void *zstd_open(struct span head)
{
	/* pzstd starts with a skippable frame. */
	bool skippable = head.len >= 4 && (head.ptr[0] & 0xf0) == 0x50 &&
			 span_starts(span_drop(head, 1), "*M\x18");
	if (!skippable && !span_starts(head, "\x28\xb5\x2f\xfd"))
		return NULL;
	struct zstd *zstd = mem_zalloc(1, sizeof *zstd);
	zstd->context = ZSTD_createDCtx();
	if (!zstd->context)
		mem_exhausted();
	ZSTD_DCtx_setParameter(zstd->context, ZSTD_d_windowLogMax, ZSTD_LARGEST_WINDOW_LOG);
	return zstd;
}

static bool zstd_step(void *state, struct decoding *turn, struct error *err)
{
	struct zstd *zstd = state;
	if (zstd->between_frames && !turn->from.len)
		return true;
	ZSTD_inBuffer in = {turn->from.ptr, turn->from.len, 0};
	ZSTD_outBuffer out = {turn->into, turn->room, 0};
	size_t result = ZSTD_decompressStream(zstd->context, &out, &in);
	if (ZSTD_isError(result))
		return error_set(err, "the zstd data is damaged (%s)", ZSTD_getErrorName(result));
	turn->from = span_drop(turn->from, in.pos);
	turn->produced = out.pos;
	zstd->between_frames = result == 0;
	if (turn->last && result && !in.pos && !out.pos)
		return error_set(err, "the zstd data is cut short");
	return true;
}

static void zstd_close(void *state)
{
	ZSTD_freeDCtx(((struct zstd *)state)->context);
	free(state);
}

const struct decoder decoder_zstd = {zstd_open, zstd_step, zstd_close};
