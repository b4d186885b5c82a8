/*
 * spool.c
 *		Appends blocks to a file, and finds them by a hash table.  Their readers check them.
 */
#include "postgres.h"

#include "storage/fd.h"
#include "utils/guc.h"
#include "utils/hsearch.h"
#include "utils/uuid.h"
#include "utils/wait_event.h"

#include "link/spool.h"

#define MAX_BYTES ((off_t) 256 * 1024 * 1024)

typedef struct BlockKey
{
	pg_uuid_t segment;
	uint32 offset;
} BlockKey;

typedef struct Block
{
	BlockKey key;
	off_t place;
} Block;

struct CedSpool
{
	HTAB *blocks;
	File file; /* 0 until the first block comes */
	off_t size;
	MemoryContextCallback on_reset;
};

static void
close_file(void *arg)
{
	const CedSpool *spool = arg;

	if (spool->file > 0)
		FileClose(spool->file);
}

CedSpool *
ced_spool_create(MemoryContext context)
{
	CedSpool *spool = MemoryContextAllocZero(context, sizeof(CedSpool));
	HASHCTL control = {.keysize = sizeof(BlockKey), .entrysize = sizeof(Block), .hcxt = context};

	spool->blocks = hash_create("ced spool", 256, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	spool->on_reset = (MemoryContextCallback){.func = close_file, .arg = spool};
	MemoryContextRegisterResetCallback(context, &spool->on_reset);
	return spool;
}

static Block *
search(CedSpool *spool, const Ced__SegmentRef *segment, uint32 offset, HASHACTION action)
{
	BlockKey key = {.offset = offset};

	Assert(segment->id.len == UUID_LEN);
	memcpy(&key.segment, segment->id.data, UUID_LEN);
	return hash_search(spool->blocks, &key, action, NULL);
}

bool
ced_spool_read(CedSpool *spool, const Ced__SegmentRef *segment, uint32 offset, uint32 length,
			   char *to)
{
	const Block *block = search(spool, segment, offset, HASH_FIND);

	return block != NULL &&
		   FileRead(spool->file, to, length, block->place, WAIT_EVENT_BUFFILE_READ) == (int) length;
}

/* A full disk costs only a further download.  Half of temp_file_limit is left to others. */
void
ced_spool_write(CedSpool *spool, const Ced__SegmentRef *segment, uint32 offset, uint32 length,
				char *from)
{
	off_t limit = temp_file_limit >= 0 ? Min((off_t) temp_file_limit * 512, MAX_BYTES) : MAX_BYTES;

	if (spool->size + length > limit || search(spool, segment, offset, HASH_FIND) != NULL)
		return;
	if (spool->file <= 0)
		spool->file = OpenTemporaryFile(true);
	if (FileWrite(spool->file, from, length, spool->size, WAIT_EVENT_BUFFILE_WRITE) != (int) length)
		return;
	search(spool, segment, offset, HASH_ENTER)->place = spool->size;
	spool->size += length;
}
