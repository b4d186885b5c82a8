/*
 * rewrite.c
 *		The mark of a rewrite: a row of ced.fill for no column, whose xmin tells when.
 *		Its value is one byte, a CedRewriteKind.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "server/catalog.h"
#include "store/fill.h"
#include "store/rewrite.h"
#include "store/table.h"

/* In place of a column's number.  A later rewrite must not replace the mark of the conversion. */
#define LAST_REWRITE 0
#define CONVERSION (-1)

void
ced_rewrite_note(Oid relid, CedRewriteKind kind)
{
	AttrNumber place = kind == CED_REWRITE_CONVERTED ? CONVERSION : LAST_REWRITE;

	CommandCounterIncrement();
	ced_fill_remove(relid, place);
	ced_fill_add_bytes(relid, place, cstring_to_text_with_len(&(char){(char) kind}, 1));
}

PG_FUNCTION_INFO_V1(ced_convert_mark);

Datum
ced_convert_mark(PG_FUNCTION_ARGS)
{
	PreventCommandIfReadOnly("ced.convert()");
	foreach_oid(relid, ced_owned_tables(PG_GETARG_OID(0), AccessExclusiveLock))
		ced_rewrite_note(relid, CED_REWRITE_CONVERTED);
	PG_RETURN_VOID();
}

void
ced_rewrite_note_if_retimed(Oid relid, AttrNumber time_column)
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
		ced_rewrite_note(relid, CED_REWRITE_UNFIT);
}

/* A transaction that has stored the rows anew reads its own copies of them. */
static bool
may_skip_old_rows(const bytea *mark, bool is_own)
{
	int kind = VARSIZE_ANY_EXHDR(mark) == 1 ? *VARDATA_ANY(mark) : CED_REWRITE_UNFIT;

	return kind == CED_REWRITE_EMPTY || (is_own && kind != CED_REWRITE_UNFIT);
}

static bool
predates_mark(Oid relid, Snapshot snapshot, AttrNumber place)
{
	bool predates = false;

	ced_foreach_catalog_row(scan, "fill", AccessShareLock, SnapshotSelf, relid, 0, NULL)
	{
		TransactionId xid = HeapTupleHeaderGetXmin(scan.tuple->t_data);
		bool is_own = TransactionIdIsCurrentTransactionId(xid);

		if (DatumGetInt16(scan.values[1]) != place)
			continue;
		predates |= is_own || XidInMVCCSnapshot(xid, snapshot);
		if (predates && !may_skip_old_rows(DatumGetByteaPP(scan.values[2]), is_own))
			ereport(
				ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg(
					"could not serialize access, because the rows of a ced_fdw table were rewritten concurrently"),
				errdetail("The table is %s.", DatumGetCString(DirectFunctionCall1(
												  regclassout, ObjectIdGetDatum(relid)))));
	}
	return predates;
}

bool
ced_rewrite_hides(CedRewriteCheck *check, HeapTuple segment)
{
	if (!IsMVCCSnapshot(check->snapshot) ||
		TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(segment->t_data)))
		return false;
	check->sees_others = true;

	/* Every segment from before a mark has been removed, so most listings need not look for one. */
	if (!TransactionIdIsValid(HeapTupleHeaderGetRawXmax(segment->t_data)))
		return false;
	if (!check->known)
		check->predates = predates_mark(check->relid, check->snapshot, LAST_REWRITE);
	check->known = true;
	return check->predates;
}

/* Whoever sees another transaction's segment also sees the conversion that came before it. */
void
ced_rewrite_end(const CedRewriteCheck *check)
{
	if (IsMVCCSnapshot(check->snapshot) && !check->sees_others)
		(void) predates_mark(check->relid, check->snapshot, CONVERSION);
}
