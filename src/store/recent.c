/*
 * recent.c
 *		Inserts rows that are dead at once, and finds them again by their transaction.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "storage/procarray.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"

#include "store/recent.h"

#define XID_COLUMN 1

void
ced_recent_insert(const char *name, Oid relid, Datum *values)
{
	bool nulls[lengthof(((CedCatalogScan *) NULL)->nulls)] = {false};

	values[0] = ObjectIdGetDatum(relid);
	values[XID_COLUMN] = UInt64GetDatum(U64FromFullTransactionId(GetTopFullTransactionId()));
	ced_catalog_insert(name, values, nulls, CED_NO_COMMAND);
}

void
ced_recent_begin(CedCatalogScan *scan, const char *name, Oid relid)
{
	FullTransactionId next = ReadNextFullTransactionId();
	uint32 age = XidFromFullTransactionId(next) - GetActiveSnapshot()->xmin;
	ScanKeyData key;

	ScanKeyInit(&key, XID_COLUMN + 1, BTGreaterEqualStrategyNumber, F_INT8GE,
				UInt64GetDatum(U64FromFullTransactionId(next) - age));
	ced_catalog_begin(scan, name, AccessShareLock, SnapshotAny, relid, 1, &key);
}

/* The tests come in the order of heapam_visibility.c, for its reasons. */
CedAuthor
ced_recent_author(const CedCatalogScan *scan)
{
	TransactionId xid = HeapTupleHeaderGetRawXmin(scan->tuple->t_data);

	if (TransactionIdIsCurrentTransactionId(xid))
		return CED_BY_US;
	if (TransactionIdIsInProgress(xid))
		return CED_BY_RUNNING;
	return TransactionIdDidCommit(xid) ? CED_BY_COMMITTED : CED_BY_ABORTED;
}
