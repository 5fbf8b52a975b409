#include "symbols/elf/unpack.h"

#include "core/base/buffer.h"
#include "core/base/memory.h"

#include <libdeflate.h>
#include <lzma.h>
#include <zstd.h>

/* Deflate cannot do better, and real sections do not with the other methods. A header that claims
 * more is refused before any memory is taken. */
#define MAX_RATIO 1032
#define XZ_MEMORY_LIMIT (256u << 20)
#define XZ_STEP (64u << 10)

static bool is_plausible(struct span packed, uint64_t size)
{
	return size <= MAX_SECTION_BYTES && size / MAX_RATIO <= packed.len + 1024;
}

/* Not mem_alloc(): a size from a file must not end the program. */
static char *block_for(struct span packed, uint64_t size)
{
	char *block = is_plausible(packed, size) ? malloc(size + 1) : NULL;
	if (block)
		block[size] = '\0';
	return block;
}

static char *keep_if(bool whole, char *block)
{
	if (!whole)
		free(block);
	return whole ? block : NULL;
}

char *unpack_zlib(struct span packed, uint64_t size)
{
	struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
	if (!state)
		mem_exhausted();
	char *block = block_for(packed, size);
	bool whole = block && libdeflate_zlib_decompress(state, packed.ptr, packed.len, block, size,
							 NULL) == LIBDEFLATE_SUCCESS;
	libdeflate_free_decompressor(state);
	return keep_if(whole, block);
}

char *unpack_zstd(struct span packed, uint64_t size)
{
	char *block = block_for(packed, size);
	return keep_if(block && ZSTD_decompress(block, size, packed.ptr, packed.len) == size,
		       block);
}

char *unpack_xz(struct span packed, size_t *size)
{
	struct buffer out = {0};
	lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret result = lzma_stream_decoder(&stream, XZ_MEMORY_LIMIT, 0);
	stream.next_in = (const uint8_t *)packed.ptr;
	stream.avail_in = packed.len;
	while (result == LZMA_OK && is_plausible(packed, out.len)) {
		stream.next_out = (uint8_t *)buffer_reserve(&out, XZ_STEP);
		stream.avail_out = XZ_STEP;
		result = lzma_code(&stream, LZMA_FINISH);
		out.len = stream.total_out;
	}
	lzma_end(&stream);
	buffer_string(&out);
	*size = out.len;
	return keep_if(result == LZMA_STREAM_END, out.data);
}
