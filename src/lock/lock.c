/*
 * lock.c
 *		The writer lock, latches and claims.
 *
 * The writer lock is a lock on the table's entry in pg_foreign_table.  Latches are locks on tuples
 * of the foreign table, which has none of its own.  Claims are rows that have not committed.
 */
#include "postgres.h"

#include "catalog/pg_foreign_table.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/guc.h"
#include "access/htup_details.h"
#include "access/xact.h"

#include "lock/lock.h"
#include "lock/recent.h"
#include "store/change_count.h"

#define CLAIMANT_MODE RowShareLock
#define STATEMENT_MODE RowExclusiveLock
#define BACKGROUND_MODE ShareRowExclusiveLock
#define COMMAND_MODE ExclusiveLock

static LOCKTAG
tag_of(Oid relid)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, ForeignTableRelationId, relid, 0);
	return tag;
}

typedef enum Action
{
	TRY,
	WAIT,
	RELEASE
} Action;

static bool
act(LOCKTAG tag, LOCKMODE mode, ResourceOwner owner, Action action)
{
	ResourceOwner caller = CurrentResourceOwner;
	bool done;

	CurrentResourceOwner = owner;
	done = action == RELEASE
			   ? LockRelease(&tag, mode, false)
			   : LockAcquire(&tag, mode, false, action == TRY) != LOCKACQUIRE_NOT_AVAIL;
	CurrentResourceOwner = caller;
	return done;
}

/* Only background work can be in the way now.  It is brief, and must not make a statement fail. */
static void
await_background(Oid relid, ResourceOwner owner)
{
	int level = NewGUCNestLevel();

	if (MyBackendType != B_BG_WORKER)
		set_config_option("lock_timeout", "0", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
						  false);
	act(tag_of(relid), STATEMENT_MODE, owner, WAIT);
	AtEOXact_GUC(true, level);
}

bool
ced_lock_for_rows(Oid relid, ResourceOwner owner, bool wait)
{
	if (!act(tag_of(relid), CLAIMANT_MODE, CurTransactionResourceOwner, wait ? WAIT : TRY))
		return false;
	if (act(tag_of(relid), STATEMENT_MODE, owner, TRY))
		return true;
	if (wait)
		await_background(relid, owner);
	return wait;
}

void
ced_unlock_for_rows(Oid relid, ResourceOwner owner)
{
	act(tag_of(relid), STATEMENT_MODE, owner, RELEASE);
}

void
ced_lock_segments(Oid relid)
{
	act(tag_of(relid), BACKGROUND_MODE, CurTransactionResourceOwner, WAIT);
}

void
ced_lock_out_writers(Oid relid)
{
	act(tag_of(relid), COMMAND_MODE, CurTransactionResourceOwner, WAIT);
}

bool
ced_has_other_writers(Oid relid)
{
	LOCKTAG tag = tag_of(relid);
	int count;

	pfree(GetLockConflicts(&tag, COMMAND_MODE, &count));
	return count > 0;
}

static bool
latch(const CedLatches *latches, uint32 series, LOCKMODE mode, Action action)
{
	LOCKTAG tag;

	SET_LOCKTAG_TUPLE(tag, MyDatabaseId, latches->relid, series, 1);
	return act(tag, mode, latches->owner, action);
}

bool
ced_latch_take(CedLatches *latches, uint32 series, bool wait)
{
	Action action = wait ? WAIT : TRY;

	Assert(!wait || !ced_latch_is_held(latches));
	Assert(!latches->whole);
	if (series == CED_WHOLE_TABLE)
		return latches->whole = latch(latches, CED_WHOLE_TABLE, ExclusiveLock, action);
	if (!latch(latches, CED_WHOLE_TABLE, RowExclusiveLock, action))
		return false;
	if (!latch(latches, series, ExclusiveLock, action))
	{
		latch(latches, CED_WHOLE_TABLE, RowExclusiveLock, RELEASE);
		return false;
	}
	Assert(latches->nseries < CED_MAX_SERIES_LATCHES);
	latches->series[latches->nseries++] = series;
	return true;
}

void
ced_latch_release(CedLatches *latches)
{
	if (latches->whole)
		latch(latches, CED_WHOLE_TABLE, ExclusiveLock, RELEASE);
	latches->whole = false;
	for (; latches->nseries > 0; latches->nseries--)
	{
		latch(latches, latches->series[latches->nseries - 1], ExclusiveLock, RELEASE);
		latch(latches, CED_WHOLE_TABLE, RowExclusiveLock, RELEASE);
	}
}

enum
{
	LOCK_RELID,
	LOCK_XID,
	LOCK_MAX_TIME,
	LOCK_SEGMENT,
	LOCK_STRENGTH,
	LOCK_FIRST_BYTE,
	LOCK_BITS,
	LOCK_COLUMNS
};

void
ced_claims_add(Oid relid, const CedSegmentInfo *segment, const uint64 *rows, CedStrength strength)
{
	Datum values[LOCK_COLUMNS] = {
		[LOCK_MAX_TIME] = Int64GetDatum(segment->max_time),
		[LOCK_SEGMENT] = PointerGetDatum(&segment->id),
		[LOCK_STRENGTH] = Int32GetDatum(strength),
	};

	Assert(strength < CED_DELETED);
	ced_manifest_trim_bitmap(segment, rows, &values[LOCK_FIRST_BYTE], &values[LOCK_BITS]);
	ced_recent_insert("row_lock", relid, values);
	pfree(DatumGetPointer(values[LOCK_BITS]));
	ced_change_count_advance_for_others(relid);
}

static CedClaim *
read_lock(const CedCatalogScan *scan)
{
	CedClaim *claim = palloc(sizeof(CedClaim));

	*claim = (CedClaim){.xid = HeapTupleHeaderGetRawXmin(scan->tuple->t_data),
						.strength = DatumGetInt32(scan->values[LOCK_STRENGTH]),
						.segment.id = *DatumGetUUIDP(scan->values[LOCK_SEGMENT]),
						.first_byte = DatumGetUInt32(scan->values[LOCK_FIRST_BYTE]),
						.rows = DatumGetByteaPCopy(scan->values[LOCK_BITS])};
	return claim;
}

List *
ced_claims_read(Oid relid, int64 low, int64 high, bool additions)
{
	bool has_writers = ced_has_other_writers(relid);
	List *claims = NIL;
	CedRecentScan scan;

	if (additions || has_writers)
		ced_manifest_segment_claims(relid, low, high, additions, &claims);
	if (!has_writers)
		return claims;
	ced_manifest_deletion_claims(relid, low, &claims);
	ced_recent_begin(&scan, "row_lock", relid, false);
	while (ced_recent_next(&scan))
		if (DatumGetInt64(scan.rows.values[LOCK_MAX_TIME]) >= low &&
			ced_recent_author(&scan) == CED_BY_RUNNING)
			claims = lappend(claims, read_lock(&scan.rows));
	return claims;
}

List *
ced_claims_read_rewritten(Oid relid)
{
	List *claims = NIL;
	CedRecentScan scan;

	ced_recent_begin(&scan, "row_lock", relid, false);
	while (ced_recent_next(&scan))
		if (DatumGetInt32(scan.rows.values[LOCK_STRENGTH]) == CED_REWRITTEN &&
			ced_recent_author(&scan) == CED_BY_COMMITTED)
			claims = lappend(claims, read_lock(&scan.rows));
	return claims;
}

static bool
is_on_rows_of(const CedClaim *claim, const CedSegmentInfo *segment)
{
	return claim->strength != CED_ADDED &&
		   memcmp(&claim->segment.id, &segment->id, sizeof(pg_uuid_t)) == 0;
}

uint64 *
ced_claimed_rows(List *claims, const CedSegmentInfo *segment)
{
	size_t size = CED_BITMAP_BYTES(segment->nrows);
	uint8 *rows = NULL;

	foreach_ptr(const CedClaim, claim, claims)
	{
		if (!is_on_rows_of(claim, segment))
			continue;
		rows = rows != NULL ? rows : palloc0(size);
		if (claim->rows == NULL)
			return memset(rows, 0xff, size);
		for (size_t i = 0; i < ced_entry_length(claim->rows) && claim->first_byte + i < size; i++)
			rows[claim->first_byte + i] |= VARDATA(claim->rows)[i];
	}
	return (uint64 *) rows;
}

TransactionId
ced_claimant(List *claims, const CedSegmentInfo *segment, uint32 row, CedStrength least)
{
	foreach_ptr(const CedClaim, claim, claims)
	{
		uint32 byte = row / 8 - claim->first_byte;

		if (claim->strength >= least && is_on_rows_of(claim, segment) &&
			(claim->rows == NULL ||
			 (byte < ced_entry_length(claim->rows) && (VARDATA(claim->rows)[byte] >> row % 8 & 1))))
			return claim->xid;
	}
	return InvalidTransactionId;
}
