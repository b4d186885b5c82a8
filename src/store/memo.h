/*
 * memo.h
 *		The deleted rows of the segments that this transaction has last deleted from.
 *
 * Each statement adds a row to ced.deletion, and each later one would read them
 * all.  While no other process touches the table, it gets their sum from here.
 */
#ifndef CED_MEMO_H
#define CED_MEMO_H

#include "utils/snapshot.h"
#include "utils/uuid.h"

typedef struct CedMemo
{
	pg_uuid_t segment;
	uint64 *deleted;
	uint32 ndeleted;
	int ndeletions;
	CommandId command; /* of the last deletion */
} CedMemo;

#define CED_NO_MEMO PG_UINT64_MAX

/* Call before listing the segments that rows are deleted from.  Returns a mark, or CED_NO_MEMO. */
extern uint64 ced_memo_begin(Oid relid);

/* Call after each deletion.  "memo" has all that anyone has deleted, and is copied. */
extern void ced_memo_keep(const CedMemo *memo, size_t bitmap_bytes, uint64 mark);

/* NULL unless it is what the snapshot sees. */
extern const CedMemo *ced_memo_find(Oid relid, const pg_uuid_t *segment, Snapshot snapshot);

#endif
