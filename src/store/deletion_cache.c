/*
 * deletion_cache.c
 *		A few bitmaps, each valid until someone else changes its table.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "store/change_count.h"
#include "store/deletion_cache.h"

typedef struct Slot
{
	CedDeletions deletions;
	FullTransactionId transaction;
	uint64 disturbances;
} Slot;

static Slot slots[8];

uint64
ced_deletion_cache_disturbances(Oid relid)
{
	CedChangeCount change_count = ced_change_count(relid);

	return change_count.others + change_count.rollbacks;
}

static Slot *
slot_for(const pg_uuid_t *segment)
{
	return &slots[segment->data[0] % lengthof(slots)];
}

void
ced_deletion_cache_keep(const CedDeletions *deletions, size_t bitmap_bytes, uint64 disturbances)
{
	Slot *slot = slot_for(&deletions->segment);

	if (FullTransactionIdEquals(slot->transaction, GetTopFullTransactionId()))
		pfree(slot->deletions.deleted);
	slot->transaction = InvalidFullTransactionId;
	if (disturbances == CED_UNCACHED)
		return;
	slot->deletions = *deletions;
	slot->deletions.deleted = memcpy(MemoryContextAlloc(TopTransactionContext, bitmap_bytes),
									 deletions->deleted, bitmap_bytes);
	slot->disturbances = disturbances;
	slot->transaction = GetTopFullTransactionId();
}

const CedDeletions *
ced_deletion_cache_find(Oid relid, const pg_uuid_t *segment, Snapshot snapshot)
{
	const Slot *slot = slot_for(segment);

	if (!FullTransactionIdIsValid(slot->transaction) ||
		!FullTransactionIdEquals(slot->transaction, GetTopFullTransactionIdIfAny()) ||
		memcmp(&slot->deletions.segment, segment, sizeof(pg_uuid_t)) != 0 ||
		slot->disturbances != ced_deletion_cache_disturbances(relid))
		return NULL;
	return snapshot->snapshot_type == SNAPSHOT_SELF || (snapshot->snapshot_type == SNAPSHOT_MVCC &&
														snapshot->curcid > slot->deletions.command)
			   ? &slot->deletions
			   : NULL;
}
