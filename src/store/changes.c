/*
 * changes.c
 *		Writes and reads ced.change.
 *
 * A segment's range of time says too little: one late row in a batch would mark
 * all the windows since.  So the time column is read back, unless the range is
 * shorter than a window anyway.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "format/damage.h"
#include "server/catalog.h"
#include "store/changes.h"
#include "store/segments.h"

/* Positions of the columns; see the extension's SQL script. */
enum
{
	CHANGE_ROLLUP,
	CHANGE_EXPIRED,
	CHANGE_SINCE,
	CHANGE_SPANS,
	CHANGE_COLUMNS
};

/* Some rows of a segment */
typedef struct Rows
{
	const CedTable *table;
	const CedSegmentInfo *segment;
	const bytea *inline_bytes; /* if they are not in the manifest yet */
	const uint64 *chosen;	   /* NULL for all */
	CedSpans *times;
} Rows;

/* This process's copy of ced.rollup, which every write consults */
static struct
{
	MemoryContext context;
	bool valid;
	uint64 invalidations;
	Oid catalog; /* invalid under the SQL objects of 0.1 */
	List *followers;
} cache;

/* The tables in which a transaction is expiring rows */
static FullTransactionId expiring_transaction;
static List *expiring_tables;

static void
invalidate_followers(Datum arg, Oid relid)
{
	if (!OidIsValid(relid) || !OidIsValid(cache.catalog) || relid == cache.catalog)
	{
		cache.valid = false;
		cache.invalidations++;
	}
}

static void
read_followers(void)
{
	Relation rel = table_open(cache.catalog, AccessShareLock);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	SysScanDesc scan = systable_beginscan(rel, InvalidOid, false, snapshot, 0, NULL);
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(cache.context);
		CedFollower *follower = palloc(sizeof(CedFollower));
		TupleDesc desc = RelationGetDescr(rel);
		bool isnull;

		*follower = (CedFollower){
			DatumGetObjectId(heap_getattr(tuple, CED_ROLLUP_RELID + 1, desc, &isnull)),
			DatumGetObjectId(heap_getattr(tuple, CED_ROLLUP_SOURCE + 1, desc, &isnull)),
			DatumGetUInt64(heap_getattr(tuple, CED_ROLLUP_GRAIN + 1, desc, &isnull))};
		cache.followers = lappend(cache.followers, follower);
		MemoryContextSwitchTo(caller);
	}
	systable_endscan(scan);
	UnregisterSnapshot(snapshot);
	table_close(rel, AccessShareLock);
}

List *
ced_changes_followers(Oid source)
{
	List *found = NIL;
	ListCell *cell;

	if (cache.context == NULL)
	{
		cache.context =
			AllocSetContextCreate(CacheMemoryContext, "ced followers", ALLOCSET_SMALL_SIZES);
		CacheRegisterRelcacheCallback(invalidate_followers, 0);
	}
	while (!cache.valid)
	{
		uint64 invalidations = cache.invalidations;

		MemoryContextReset(cache.context);
		cache.followers = NIL;
		cache.catalog = ced_catalog_oid("rollup", true);
		if (OidIsValid(cache.catalog))
			read_followers();
		cache.valid = invalidations == cache.invalidations;
	}
	foreach(cell, cache.followers)
		if (!OidIsValid(source) || ((CedFollower *) lfirst(cell))->source == source)
			found = lappend(found,
							memcpy(palloc(sizeof(CedFollower)), lfirst(cell), sizeof(CedFollower)));
	return found;
}

void
ced_changes_followers_changed(void)
{
	CacheInvalidateRelcacheByRelid(ced_catalog_oid("rollup", false));
	CommandCounterIncrement();
}

void
ced_changes_add(Oid rollup, CedChangeKind kind, const CedSpans *spans, TimestampTz since,
				CommandId cid)
{
	bool nulls[CHANGE_COLUMNS] = {false};
	Datum values[CHANGE_COLUMNS] = {[CHANGE_ROLLUP] = ObjectIdGetDatum(rollup),
									[CHANGE_EXPIRED] = BoolGetDatum(kind == CED_EXPIRED),
									[CHANGE_SINCE] = TimestampTzGetDatum(since),
									[CHANGE_SPANS] = PointerGetDatum(ced_spans_pack(spans))};

	if (spans->count > 0)
		ced_catalog_insert("change", values, nulls, cid);
}

TimestampTz
ced_changes_read(Oid rollup, CedChangeKind kind, Snapshot snapshot, bool take, CedSpans *spans)
{
	TimestampTz oldest = DT_NOEND;
	CedCatalogScan scan;
	ScanKeyData key;

	ScanKeyInit(&key, CHANGE_EXPIRED + 1, BTEqualStrategyNumber, F_BOOLEQ,
				BoolGetDatum(kind == CED_EXPIRED));
	ced_catalog_begin(&scan, "change", take ? RowExclusiveLock : AccessShareLock, snapshot, rollup,
					  1, &key);
	while (ced_catalog_next(&scan))
	{
		CHECK_FOR_INTERRUPTS();
		oldest = Min(oldest, DatumGetTimestampTz(scan.values[CHANGE_SINCE]));
		if (spans != NULL)
		{
			bytea *packed = DatumGetByteaPP(scan.values[CHANGE_SPANS]);

			ced_spans_add_packed(spans, packed);
			if (PointerGetDatum(packed) != scan.values[CHANGE_SPANS])
				pfree(packed);
		}
		if (take)
			ced_catalog_delete(&scan, GetCurrentCommandId(true));
	}
	ced_catalog_end(&scan);
	return oldest;
}

void
ced_changes_combine(const CedFollower *follower, CedChangeKind kind)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	CedSpans *spans = ced_spans_create(follower->grain);
	TimestampTz since = ced_changes_read(follower->rollup, kind, snapshot, true, spans);

	ced_changes_add(follower->rollup, kind, spans, since, GetCurrentCommandId(true));
	UnregisterSnapshot(snapshot);
	CommandCounterIncrement();
}

static void
read_times(void *arg)
{
	const Rows *rows = arg;
	const CedSegmentInfo *info = rows->segment;
	Oid type = ced_table_time_column(rows->table)->codec.type;
	CedSegment *segment =
		rows->inline_bytes == NULL
			? ced_store_open(rows->table, info, SnapshotSelf)
			: ced_segment_open(ced_memory_source("a new segment", VARDATA_ANY(rows->inline_bytes),
												 VARSIZE_ANY_EXHDR(rows->inline_bytes)),
							   info->checksum);
	CedColumnReader *column =
		ced_segment_column(segment, ced_segment_find_column(info, info->time_attnum), type);
	CedVector *vector = ced_vector_create(CurrentMemoryContext, type);

	for (int page = 0; page < (int) CED_PIECES(info->nrows, CED_PAGE_ROWS); page++)
	{
		CedRows chosen;

		ced_page_live_rows(info->nrows, page, info->deleted, &chosen);
		for (int i = 0;
			 rows->chosen != NULL && i < CED_PIECES(ced_page_rows(info->nrows, page), 64); i++)
			chosen.words[i] &= rows->chosen[page * CED_PAGE_WORDS + i];
		if (ced_rows_empty(&chosen))
			continue;
		ced_column_read_page(column, page, vector);
		ced_foreach_row(row, &chosen)
		{
			int64 time = ced_vector_integer(vector, row);
			const CedSpan *last = &rows->times->items[rows->times->last];

			if (rows->times->count == 0 || time < last->low || time > last->high)
				ced_spans_add(rows->times, (CedSpan){time, time});
		}
	}
}

static void
note_times(List *followers, CedChangeKind kind, const CedSpans *times, CommandId cid)
{
	ListCell *cell;

	foreach(cell, followers)
		ced_changes_add(((CedFollower *) lfirst(cell))->rollup, kind, times,
						GetCurrentStatementStartTimestamp(), cid);
}

static void
note_rows(Rows *rows, bool deleted, CommandId cid)
{
	List *followers = ced_changes_followers(rows->table->relid);
	CedSpan range = {rows->segment->min_time, rows->segment->max_time};
	uint64 grain = PG_UINT64_MAX;
	bool expired;
	bool read = false;
	MemoryContext scratch;
	MemoryContext caller;
	ListCell *cell;

	if (followers == NIL)
		return;
	expired = deleted && FullTransactionIdEquals(expiring_transaction, GetTopFullTransactionId()) &&
			  list_member_oid(expiring_tables, rows->table->relid);
	scratch = AllocSetContextCreate(CurrentMemoryContext, "ced change", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(scratch);
	foreach(cell, followers)
		grain = Min(grain, ((CedFollower *) lfirst(cell))->grain);
	rows->times = ced_spans_create(grain);

	/* A part of even a short segment may lie in one window of two.  Damage must not stop DELETE. */
	if (deleted && ced_span_length(range) > (rows->chosen != NULL ? 0 : grain))
		read = ced_find_stored_damage(read_times, rows) == NULL;
	else if (ced_span_length(range) > grain)
	{
		read_times(rows);
		read = true;
	}
	if (!read)
		ced_spans_add(rows->times, range);
	note_times(followers, expired ? CED_EXPIRED : CED_PENDING, rows->times, cid);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	list_free_deep(followers);
}

void
ced_changes_note_segment(const CedTable *table, const CedSegmentInfo *segment,
						 const bytea *inline_bytes, CommandId cid)
{
	note_rows(&(Rows){.table = table, .segment = segment, .inline_bytes = inline_bytes}, false,
			  cid);
}

void
ced_changes_note_deletion(const CedTable *table, const CedSegmentInfo *segment, const uint64 *rows,
						  CommandId cid)
{
	note_rows(&(Rows){.table = table, .segment = segment, .chosen = rows}, true, cid);
}

void
ced_changes_note_truncation(Oid relid)
{
	CedSpans *times = ced_spans_create(1);

	ced_spans_add(times, CED_ALL_TIME);
	note_times(ced_changes_followers(relid), CED_PENDING, times, GetCurrentCommandId(true));
}

void
ced_changes_begin_expiry(Oid relid)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	if (!FullTransactionIdEquals(expiring_transaction, GetTopFullTransactionId()))
		expiring_tables = NIL;
	expiring_transaction = GetTopFullTransactionId();
	expiring_tables = lappend_oid(expiring_tables, relid);
	MemoryContextSwitchTo(caller);
}
