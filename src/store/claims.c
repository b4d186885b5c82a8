/*
 * claims.c
 *		Matches claims with the rows of a segment.
 */
#include "postgres.h"

#include "store/claims.h"

static bool
deletes_from(const CedClaim *claim, const CedSegmentInfo *segment)
{
	return !claim->adds && memcmp(&claim->segment.id, &segment->id, sizeof(pg_uuid_t)) == 0;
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

		if (!deletes_from(claim, segment))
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
ced_claimant(List *claims, const CedSegmentInfo *segment, uint32 row)
{
	ListCell *cell;

	foreach(cell, claims)
	{
		const CedClaim *claim = lfirst(cell);
		uint32 byte = row / 8 - claim->first_byte;

		if (deletes_from(claim, segment) &&
			(claim->rows == NULL ||
			 (byte < ced_entry_length(claim->rows) && (VARDATA(claim->rows)[byte] >> row % 8 & 1))))
			return claim->xid;
	}
	elog(ERROR, "nobody has claimed row %u", row);
}
