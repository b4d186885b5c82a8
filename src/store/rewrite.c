/*
 * rewrite.c
 *		The mark of a rewrite: a row of ced.fill for no column, whose xmin tells when.
 *		Its value is empty if the table was.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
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
ced_rewrite_mark(Oid relid, bool has_rows)
{
	Datum values[] = {ObjectIdGetDatum(relid), Int16GetDatum(InvalidAttrNumber),
					  CStringGetTextDatum(has_rows ? "rows" : "")};
	bool nulls[lengthof(values)] = {false};
	CedCatalogScan scan;

	CommandCounterIncrement();
	ced_catalog_begin(&scan, "fill", RowExclusiveLock, SnapshotSelf, relid, 0, NULL);
	while (next_mark(&scan))
		ced_catalog_delete(&scan, GetCurrentCommandId(true));
	ced_catalog_end(&scan);
	ced_catalog_insert("fill", values, nulls, GetCurrentCommandId(true));
}

void
ced_rewrite_mark_if_retimed(Oid relid, AttrNumber time_column)
{
	CedCatalogScan scan;
	bool retimed = false;
	AttrNumber field;

	ced_catalog_begin(&scan, "segment", AccessShareLock, SnapshotAny, relid, 0, NULL);
	field = get_attnum(RelationGetRelid(scan.rel), "time_attnum");
	while (!retimed && ced_catalog_next(&scan))
		retimed = DatumGetInt16(scan.values[field - 1]) != time_column;
	ced_catalog_end(&scan);
	if (retimed)
		ced_rewrite_mark(relid, false);
}

static bool
predates_mark(Oid relid, Snapshot snapshot)
{
	CedCatalogScan scan;
	bool predates = false;

	ced_catalog_begin(&scan, "fill", AccessShareLock, SnapshotSelf, relid, 0, NULL);
	while (next_mark(&scan))
	{
		TransactionId xid = HeapTupleHeaderGetXmin(scan.tuple->t_data);
		bool is_own = TransactionIdIsCurrentTransactionId(xid);

		predates |= is_own || XidInMVCCSnapshot(xid, snapshot);
		if (predates && !is_own && VARSIZE_ANY_EXHDR(DatumGetPointer(scan.values[2])) > 0)
			ereport(
				ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg(
					"could not serialize access, because the rows of a ced_fdw table were rewritten concurrently"),
				errdetail("The table is %s.", DatumGetCString(DirectFunctionCall1(
												  regclassout, ObjectIdGetDatum(relid)))));
	}
	ced_catalog_end(&scan);
	return predates;
}

bool
ced_rewrite_hides(CedRewriteCheck *check, HeapTuple segment)
{
	/* Every segment from before a mark has been removed, so most listings need not look for one. */
	if (!TransactionIdIsValid(HeapTupleHeaderGetRawXmax(segment->t_data)) ||
		!IsMVCCSnapshot(check->snapshot) ||
		TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(segment->t_data)))
		return false;
	if (!check->known)
		check->predates = predates_mark(check->relid, check->snapshot);
	check->known = true;
	return check->predates;
}
