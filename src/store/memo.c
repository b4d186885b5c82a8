/*
 * memo.c
 *		A few bitmaps, each valid until someone else changes its table.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "store/edition.h"
#include "store/lock.h"
#include "store/memo.h"

typedef struct Slot
{
	CedMemo memo;
	FullTransactionId transaction;
	uint64 disturbances;
} Slot;

static Slot slots[8];

/* Counts the changes of other processes, and our own rollbacks. */
static uint64
disturbances(Oid relid)
{
	CedEdition edition = ced_edition(relid);

	return edition.others + edition.rollbacks;
}

uint64
ced_memo_begin(Oid relid)
{
	uint64 mark = disturbances(relid);

	/* Another writer's commit would change what is deleted, and not the edition. */
	return IsolationUsesXactSnapshot() || ced_has_other_writers(relid) ? CED_NO_MEMO : mark;
}

static Slot *
slot_for(const pg_uuid_t *segment)
{
	return &slots[segment->data[0] % lengthof(slots)];
}

void
ced_memo_keep(const CedMemo *memo, size_t bitmap_bytes, uint64 mark)
{
	Slot *slot = slot_for(&memo->segment);

	if (FullTransactionIdEquals(slot->transaction, GetTopFullTransactionId()))
		pfree(slot->memo.deleted);
	slot->transaction = InvalidFullTransactionId;
	if (mark == CED_NO_MEMO)
		return;
	slot->memo = *memo;
	slot->memo.deleted = memcpy(MemoryContextAlloc(TopTransactionContext, bitmap_bytes),
								memo->deleted, bitmap_bytes);
	slot->disturbances = mark;
	slot->transaction = GetTopFullTransactionId();
}

const CedMemo *
ced_memo_find(Oid relid, const pg_uuid_t *segment, Snapshot snapshot)
{
	const Slot *slot = slot_for(segment);

	if (!FullTransactionIdIsValid(slot->transaction) ||
		!FullTransactionIdEquals(slot->transaction, GetTopFullTransactionIdIfAny()) ||
		memcmp(&slot->memo.segment, segment, sizeof(pg_uuid_t)) != 0 ||
		slot->disturbances != disturbances(relid))
		return NULL;
	return snapshot->snapshot_type == SNAPSHOT_SELF || (snapshot->snapshot_type == SNAPSHOT_MVCC &&
														snapshot->curcid > slot->memo.command)
			   ? &slot->memo
			   : NULL;
}
