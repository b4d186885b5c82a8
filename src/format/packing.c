/*
 * packing.c
 *		Frames are stored without their four magic bytes, since many are short.
 */
#include "postgres.h"

#include <zstd.h>

#include "format/packing.h"

#define QUICK_LEVEL 1
#define TIGHT_LEVEL 7

static const uint32 magic = ZSTD_MAGICNUMBER;

static void *
or_fail(void *context)
{
	if (context == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	return context;
}

size_t
ced_zstd_append(StringInfo out, const void *bytes, size_t length, size_t most, CedPacking packing)
{
	static ZSTD_CCtx *context;
	size_t room = ZSTD_compressBound(length);
	char *frame = palloc(room);
	size_t size;

	if (context == NULL)
		context = or_fail(ZSTD_createCCtx());
	size = ZSTD_compressCCtx(context, frame, room, bytes, length,
							 packing == CED_TIGHT ? TIGHT_LEVEL : QUICK_LEVEL);
	size = ZSTD_isError(size) || size - sizeof(magic) > most ? 0 : size - sizeof(magic);
	appendBinaryStringInfo(out, frame + sizeof(magic), (int) size);
	pfree(frame);
	return size;
}

void
ced_zstd_take(CedCursor *in, size_t stored, void *to, size_t length)
{
	static ZSTD_DCtx *context;
	const char *rest = ced_cursor_take(in, stored);
	char *frame = palloc(sizeof(magic) + stored);

	if (context == NULL)
		context = or_fail(ZSTD_createDCtx());
	memcpy(frame, &magic, sizeof(magic));
	memcpy(frame + sizeof(magic), rest, stored);
	if (ZSTD_decompressDCtx(context, to, length, frame, sizeof(magic) + stored) != length)
		ced_damaged(in->name, "A block cannot be decompressed.");
	pfree(frame);
}

void
ced_keep_shorter(StringInfo out, int start, int second, int least_gain)
{
	int length = out->len - second;
	bool wins = length + least_gain <= second - start;

	if (wins)
		memmove(out->data + start, out->data + second, length);
	out->len = wins ? start + length : second;
}
