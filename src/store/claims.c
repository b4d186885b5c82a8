/*
 * claims.c
 *		Reads and writes ced.row_lock, and matches claims with the rows of a segment.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"

#include "store/claims.h"
#include "store/edition.h"
#include "store/lock.h"
#include "store/recent.h"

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
	ced_edition_advance_for_others(relid);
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
	List *claims = ced_manifest_claims(relid, low, high, additions, has_writers);
	CedRecentScan scan;

	if (!has_writers)
		return claims;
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
	ListCell *cell;

	foreach(cell, claims)
	{
		const CedClaim *claim = lfirst(cell);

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
	ListCell *cell;

	foreach(cell, claims)
	{
		const CedClaim *claim = lfirst(cell);
		uint32 byte = row / 8 - claim->first_byte;

		if (claim->strength >= least && is_on_rows_of(claim, segment) &&
			(claim->rows == NULL ||
			 (byte < ced_entry_length(claim->rows) && (VARDATA(claim->rows)[byte] >> row % 8 & 1))))
			return claim->xid;
	}
	return InvalidTransactionId;
}
