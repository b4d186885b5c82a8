/*
 * rewrite.c
 *		The mark of a rewrite: a row of ced.fill for no column, whose xmin tells when.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "server/catalog.h"
#include "store/rewrite.h"

static bool
next_mark(CedCatalogScan *scan)
{
	while (ced_catalog_next(scan))
		if (DatumGetInt16(scan->values[1]) == InvalidAttrNumber)
			return true;
	return false;
}

void
ced_rewrite_mark(Oid relid)
{
	Datum values[] = {ObjectIdGetDatum(relid), Int16GetDatum(InvalidAttrNumber),
					  CStringGetTextDatum("")};
	bool nulls[lengthof(values)] = {false};
	CedCatalogScan scan;

	CommandCounterIncrement();
	ced_catalog_begin(&scan, "fill", RowExclusiveLock, SnapshotSelf, relid, 0, NULL);
	while (next_mark(&scan))
		ced_catalog_delete(&scan, GetCurrentCommandId(true));
	ced_catalog_end(&scan);
	ced_catalog_insert("fill", values, nulls, GetCurrentCommandId(true));
}

bool
ced_rewrite_hides(Oid relid, Snapshot snapshot)
{
	CedCatalogScan scan;
	bool hides = false;

	if (!IsMVCCSnapshot(snapshot))
		return false;
	ced_catalog_begin(&scan, "fill", AccessShareLock, SnapshotSelf, relid, 0, NULL);
	while (next_mark(&scan))
	{
		TransactionId xid = HeapTupleHeaderGetXmin(scan.tuple->t_data);

		hides |= TransactionIdIsCurrentTransactionId(xid) || XidInMVCCSnapshot(xid, snapshot);
	}
	ced_catalog_end(&scan);
	return hides;
}
