/*
 * recent.c
 *		Inserts rows that are dead at once, and finds them again by their transaction.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relscan.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/procarray.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"

#include "lock/recent.h"

#define XID_COLUMN 1

void
ced_recent_insert(const char *name, Oid relid, Datum *values)
{
	values[0] = ObjectIdGetDatum(relid);
	values[XID_COLUMN] = UInt64GetDatum(U64FromFullTransactionId(GetTopFullTransactionId()));
	ced_catalog_insert(name, values, NULL, CED_NO_COMMAND);
}

static uint64
widen(const CedRecentScan *scan, TransactionId xid)
{
	return scan->next_xid - (uint32) ((TransactionId) scan->next_xid - xid);
}

/* The first transaction from this one on whose rows are asked for */
static uint64
first_wanted(const CedRecentScan *scan, uint64 from)
{
	uint64 own = U64FromFullTransactionId(GetTopFullTransactionIdIfAny());
	uint64 first = Max(from, widen(scan, scan->snapshot->xmax));

	for (uint32 i = 0; i < scan->snapshot->xcnt; i++)
		if (widen(scan, scan->snapshot->xip[i]) >= from)
			first = Min(first, widen(scan, scan->snapshot->xip[i]));
	if (!scan->with_own)
		return first == own ? first + 1 : first;
	return own != InvalidTransactionId && own >= from ? Min(first, own) : first;
}

static void
seek(CedRecentScan *scan, uint64 xid)
{
	ScanKeyData key;

	ScanKeyInit(&key, XID_COLUMN + 1, BTGreaterEqualStrategyNumber, F_INT8GE, UInt64GetDatum(xid));
	ced_catalog_begin(&scan->rows, scan->name, AccessShareLock, SnapshotAny, scan->relid, 1, &key);
}

void
ced_recent_begin(CedRecentScan *scan, const char *name, Oid relid, bool with_own)
{
	scan->name = name;
	scan->relid = relid;
	scan->with_own = with_own;
	scan->snapshot = GetActiveSnapshot();
	scan->next_xid = U64FromFullTransactionId(ReadNextFullTransactionId());
	Assert(!scan->snapshot->takenDuringRecovery);
	seek(scan, first_wanted(scan, 0));
}

/* One old transaction keeps the rows of all later ones, so those that have ended are leapt over. */
bool
ced_recent_next(CedRecentScan *scan)
{
	while (ced_catalog_next(&scan->rows))
	{
		uint64 xid = DatumGetUInt64(scan->rows.values[XID_COLUMN]);
		uint64 wanted = first_wanted(scan, xid);

		CHECK_FOR_INTERRUPTS();
		if (wanted == xid)
			return true;

		/* Under ignore_system_indexes the rows come in no order. */
		if (scan->rows.scan->irel != NULL)
		{
			ced_catalog_end(&scan->rows);
			seek(scan, wanted);
		}
	}
	ced_catalog_end(&scan->rows);
	return false;
}

/* The tests come in the order of heapam_visibility.c, for its reasons. */
CedAuthor
ced_recent_author(const CedRecentScan *scan)
{
	TransactionId xid = HeapTupleHeaderGetRawXmin(scan->rows.tuple->t_data);

	if (TransactionIdIsCurrentTransactionId(xid))
		return CED_BY_US;
	if (TransactionIdIsInProgress(xid))
		return CED_BY_RUNNING;
	return TransactionIdDidCommit(xid) ? CED_BY_COMMITTED : CED_BY_ABORTED;
}
