/*
 * manifest.c
 *		Reads and writes ced.segment and ced.deletion.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "server/background.h"
#include "server/catalog.h"
#include "store/change_count.h"
#include "store/manifest.h"
#include "store/rewrite.h"

/* Positions of the columns; see the extension's SQL script. */
enum
{
	SEGMENT_RELID,
	SEGMENT_MAX_TIME,
	SEGMENT_MIN_TIME,
	SEGMENT_FILE_XID,
	SEGMENT_ID,
	SEGMENT_ROWS,
	SEGMENT_SIZE,
	SEGMENT_CHECKSUM,
	SEGMENT_CHUNK_ROWS,
	SEGMENT_TIME_ATTNUM,
	SEGMENT_FULL,
	SEGMENT_ATTNUMS,
	SEGMENT_DATA,
	SEGMENT_COLUMNS
};

enum
{
	DELETION_RELID,
	DELETION_MAX_TIME,
	DELETION_SEGMENT,
	DELETION_FIRST_BYTE,
	DELETION_BITS,
	DELETION_COLUMNS
};

/* A segment's deletions are combined into one row once it has more than this. */
#define MAX_DELETIONS 16

static ScanKeyData
time_key(int column, StrategyNumber strategy, RegProcedure function, int64 time)
{
	ScanKeyData key;

	ScanKeyInit(&key, (AttrNumber) (column + 1), strategy, function, Int64GetDatum(time));
	return key;
}

static int
compare_segments(const void *a, const void *b)
{
	const CedSegmentInfo *left = a;
	const CedSegmentInfo *right = b;

	if (left->max_time != right->max_time)
		return left->max_time < right->max_time ? -1 : 1;
	if (left->origin != right->origin && left->origin != NULL && right->origin != NULL &&
		strcmp(left->origin->path, right->origin->path) != 0)
		return strcmp(left->origin->path, right->origin->path);
	return memcmp(&left->id, &right->id, sizeof(pg_uuid_t));
}

CedSegmentInfo *
ced_manifest_find(const CedSegmentList *list, const CedSegmentInfo *segment)
{
	return list->count == 0 ? NULL
							: bsearch(segment, list->items, list->count, sizeof(CedSegmentInfo),
									  compare_segments);
}

/* Neighbours nearly always have the same columns, and share one array. */
static void
read_attnums(Datum datum, const CedSegmentInfo *previous, CedSegmentInfo *segment)
{
	struct varlena *stored = PG_DETOAST_DATUM_PACKED(datum);
	size_t size = VARSIZE_ANY_EXHDR(stored);

	segment->ncolumns = (int) (size / sizeof(int16));
	if (previous != NULL && previous->ncolumns == segment->ncolumns &&
		memcmp(previous->attnums, VARDATA_ANY(stored), segment->ncolumns * sizeof(int16)) == 0)
		segment->attnums = previous->attnums;
	else
		segment->attnums = memcpy(palloc(size), VARDATA_ANY(stored), size);
	if (PointerGetDatum(stored) != datum)
		pfree(stored);
}

void
ced_manifest_read_row(const CedCatalogScan *scan, const CedSegmentInfo *previous,
					  CedSegmentInfo *segment)
{
	const Datum *values = scan->values;

	*segment = (CedSegmentInfo){
		.id = *DatumGetUUIDP(values[SEGMENT_ID]),
		.min_time = DatumGetInt64(values[SEGMENT_MIN_TIME]),
		.max_time = DatumGetInt64(values[SEGMENT_MAX_TIME]),
		.file_xid = DatumGetUInt64(values[SEGMENT_FILE_XID]),
		.nrows = DatumGetUInt32(values[SEGMENT_ROWS]),
		.size = DatumGetUInt32(values[SEGMENT_SIZE]),
		.checksum = DatumGetUInt32(values[SEGMENT_CHECKSUM]),
		.chunk_rows = DatumGetUInt32(values[SEGMENT_CHUNK_ROWS]),
		.full = DatumGetBool(values[SEGMENT_FULL]),
		.time_attnum = DatumGetInt16(values[SEGMENT_TIME_ATTNUM]),
		.tid = scan->tuple->t_self,
		.own_command =
			TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(scan->tuple->t_data))
				? HeapTupleHeaderGetCmin(scan->tuple->t_data)
				: InvalidCommandId,
	};
	read_attnums(values[SEGMENT_ATTNUMS], previous, segment);
	if (segment->nrows == 0 || segment->nrows > CED_MAX_SEGMENT_ROWS || segment->chunk_rows == 0)
		ced_damaged("table \"ced.segment\"", "A segment has an impossible number of rows.");
}

static CedSegmentInfo *
deletion_segment(const CedCatalogScan *scan, const CedSegmentList *list)
{
	CedSegmentInfo key = {.id = *DatumGetUUIDP(scan->values[DELETION_SEGMENT]),
						  .max_time = DatumGetInt64(scan->values[DELETION_MAX_TIME])};

	return ced_manifest_find(list, &key);
}

static void
apply_deletion(const CedCatalogScan *scan, CedSegmentInfo *segment)
{
	bytea *bits = DatumGetByteaPP(scan->values[DELETION_BITS]);
	const uint8 *from = (const uint8 *) VARDATA_ANY(bits);
	size_t first = DatumGetUInt32(scan->values[DELETION_FIRST_BYTE]);
	size_t length = VARSIZE_ANY_EXHDR(bits);
	uint8 *to;

	if (first + length > CED_BITMAP_BYTES(segment->nrows))
		ced_damaged("table \"ced.deletion\"", "A deletion lies outside its segment.");
	if (segment->deleted == NULL)
		segment->deleted = palloc0(CED_BITMAP_BYTES(segment->nrows));
	to = (uint8 *) segment->deleted + first;
	for (size_t i = 0; i < length; i++)
	{
		segment->ndeleted += pg_number_of_ones[from[i] & ~to[i]];
		to[i] |= from[i];
	}
	segment->ndeletions++;
	if (PointerGetDatum(bits) != scan->values[DELETION_BITS])
		pfree(bits);
}

static void
read_deletions_between(Oid relid, CedSegmentList *list, int64 low, int64 high)
{
	ScanKeyData keys[] = {time_key(DELETION_MAX_TIME, BTGreaterEqualStrategyNumber, F_INT8GE, low),
						  time_key(DELETION_MAX_TIME, BTLessEqualStrategyNumber, F_INT8LE, high)};

	ced_foreach_catalog_row(scan, "deletion", AccessShareLock, list->snapshot, relid,
							lengthof(keys), keys)
	{
		CedSegmentInfo *segment = deletion_segment(&scan, list);

		if (segment != NULL)
			apply_deletion(&scan, segment);
	}
}

/*
 * Each statement adds a row to ced.deletion, and each later one would read them all.  So a
 * transaction keeps their sum for the last few segments, until someone else changes the table.
 */
typedef struct CachedDeletions
{
	CedSegmentInfo segment;
	FullTransactionId transaction;
	CommandId command; /* of the last deletion */
	uint64 disturbances;
} CachedDeletions;

static CachedDeletions cache[8];

void
ced_manifest_cache_deletions(const CedSegmentInfo *segment, const uint64 *rows, uint64 disturbances)
{
	CachedDeletions *slot = &cache[segment->id.data[0] % lengthof(cache)];
	size_t bytes = CED_BITMAP_BYTES(segment->nrows);
	CedSegmentInfo after = *segment;

	if (FullTransactionIdEquals(slot->transaction, GetTopFullTransactionId()))
		pfree(slot->segment.deleted);
	slot->transaction = InvalidFullTransactionId;
	if (disturbances == CED_UNCACHED)
		return;
	after.deleted = MemoryContextAlloc(TopTransactionContext, bytes);
	for (size_t i = 0; i < bytes / sizeof(uint64); i++)
		after.deleted[i] = rows[i] | (segment->deleted != NULL ? segment->deleted[i] : 0);
	after.ndeleted += pg_popcount((const char *) rows, (int) bytes);
	after.ndeletions++;
	Assert(after.ndeleted == pg_popcount((const char *) after.deleted, (int) bytes));
	*slot = (CachedDeletions){after, GetTopFullTransactionId(), GetCurrentCommandId(false),
							  disturbances};
}

/* NULL unless its deletions are those that the snapshot sees. */
static const CedSegmentInfo *
find_cached(Oid relid, const pg_uuid_t *id, Snapshot snapshot)
{
	const CachedDeletions *slot = &cache[id->data[0] % lengthof(cache)];

	if (!FullTransactionIdIsValid(slot->transaction) ||
		!FullTransactionIdEquals(slot->transaction, GetTopFullTransactionIdIfAny()) ||
		memcmp(&slot->segment.id, id, sizeof(pg_uuid_t)) != 0 ||
		slot->disturbances != ced_change_count_disturbances(relid))
		return NULL;
	return snapshot->snapshot_type == SNAPSHOT_SELF ||
				   (snapshot->snapshot_type == SNAPSHOT_MVCC && snapshot->curcid > slot->command)
			   ? &slot->segment
			   : NULL;
}

/* The index cannot tell segments apart that end at the same time. */
static bool
ends_alone(const CedSegmentList *list, int i)
{
	return (i == 0 || list->items[i - 1].max_time < list->items[i].max_time) &&
		   (i + 1 == list->count || list->items[i + 1].max_time > list->items[i].max_time);
}

static void
read_deletions(Oid relid, CedSegmentList *list, int64 low)
{
	int first = 0;

	/*
	 * A merge may have moved the listed rows into a segment with any later end.  A
	 * serializable reader must pass the deletions there too, to notice its conflicts.
	 */
	if (IsolationIsSerializable())
	{
		read_deletions_between(relid, list, low, PG_INT64_MAX);
		return;
	}
	for (int i = 0; i < list->count; i++)
	{
		CedSegmentInfo *segment = &list->items[i];
		const CedSegmentInfo *deletions = find_cached(relid, &segment->id, list->snapshot);
		size_t bytes = CED_BITMAP_BYTES(segment->nrows);

		if (deletions == NULL || !ends_alone(list, i))
			continue;
		if (first < i)
			read_deletions_between(relid, list, list->items[first].max_time, segment[-1].max_time);
		first = i + 1;
		segment->deleted = memcpy(palloc(bytes), deletions->deleted, bytes);
		segment->ndeleted = deletions->ndeleted;
		segment->ndeletions = deletions->ndeletions;
	}
	if (first < list->count)
		read_deletions_between(relid, list, list->items[first].max_time,
							   list->items[list->count - 1].max_time);
}

void
ced_manifest_begin_range(CedCatalogScan *scan, const char *name, Oid relid, Snapshot snapshot,
						 int64 low, int64 high)
{
	ScanKeyData keys[] = {time_key(SEGMENT_MAX_TIME, BTGreaterEqualStrategyNumber, F_INT8GE, low),
						  time_key(SEGMENT_MIN_TIME, BTLessEqualStrategyNumber, F_INT8LE, high)};

	ced_catalog_begin(scan, name, AccessShareLock, snapshot, relid, lengthof(keys), keys);
}

void
ced_segments_sort(CedSegmentList *list)
{
	if (list->count > 1)
		qsort(list->items, list->count, sizeof(CedSegmentInfo), compare_segments);
}

CedSegmentList *
ced_manifest_list_range(Oid relid, Snapshot snapshot, int64 low, int64 high)
{
	CedSegmentList *list = palloc0(sizeof(CedSegmentList));
	CedRewriteCheck rewrite = {.relid = relid, .snapshot = snapshot};
	CedCatalogScan scan;

	list->snapshot = snapshot;
	ced_manifest_begin_range(&scan, "segment", relid, snapshot, low, high);
	while ((low < PG_INT64_MAX || high > PG_INT64_MIN) && ced_catalog_next(&scan))
	{
		CedSegmentInfo *segment;

		CHECK_FOR_INTERRUPTS();
		if (ced_rewrite_hides(&rewrite, scan.tuple))
			continue;
		segment = ced_segments_append(list);
		ced_manifest_read_row(&scan, list->count > 1 ? segment - 1 : NULL, segment);
	}
	ced_catalog_end(&scan);
	ced_rewrite_end(&rewrite);

	ced_segments_sort(list);
	if (list->count > 0)
		read_deletions(relid, list, low);
	return list;
}

CedSegmentList *
ced_manifest_list(Oid relid, Snapshot snapshot)
{
	return ced_manifest_list_range(relid, snapshot, PG_INT64_MIN, PG_INT64_MAX);
}

int64
ced_count_rows(Oid relid, Snapshot snapshot)
{
	const CedSegmentList *list = ced_manifest_list(relid, snapshot);
	int64 rows = 0;

	ced_foreach_segment(segment, list)
		rows += ced_live_rows(segment);
	return rows;
}

static CedClaim *
add_claim(List **claims, TransactionId xid, CedStrength strength)
{
	CedClaim *claim = palloc(sizeof(CedClaim));

	*claim = (CedClaim){.xid = xid, .strength = strength};
	*claims = lappend(*claims, claim);
	return claim;
}

void
ced_manifest_segment_claims(Oid relid, int64 low, int64 high, bool additions, List **claims)
{
	SnapshotData dirty = {.snapshot_type = SNAPSHOT_DIRTY};

	ced_foreach_manifest_row(scan, "segment", relid, &dirty, low, high)
	{
		bool adds = TransactionIdIsValid(dirty.xmin);
		CedClaim *claim;

		if (adds ? !additions : !TransactionIdIsValid(dirty.xmax))
			continue;
		claim = add_claim(claims, adds ? dirty.xmin : dirty.xmax, adds ? CED_ADDED : CED_DELETED);
		ced_manifest_read_row(&scan, NULL, &claim->segment);
		if (adds && !scan.nulls[SEGMENT_DATA])
			claim->segment.bytes = DatumGetByteaPCopy(scan.values[SEGMENT_DATA]);
	}
}

void
ced_manifest_deletion_claims(Oid relid, int64 low, List **claims)
{
	ScanKeyData key = time_key(DELETION_MAX_TIME, BTGreaterEqualStrategyNumber, F_INT8GE, low);
	SnapshotData dirty = {.snapshot_type = SNAPSHOT_DIRTY};

	ced_foreach_catalog_row(scan, "deletion", AccessShareLock, &dirty, relid, 1, &key)
	{
		CedClaim *claim;

		if (!TransactionIdIsValid(dirty.xmin))
			continue;
		claim = add_claim(claims, dirty.xmin, CED_DELETED);
		claim->segment.id = *DatumGetUUIDP(scan.values[DELETION_SEGMENT]);
		claim->first_byte = DatumGetUInt32(scan.values[DELETION_FIRST_BYTE]);
		claim->rows = DatumGetByteaPCopy(scan.values[DELETION_BITS]);
	}
}

bool
ced_manifest_deleted_by_us(Oid relid, const CedSegmentInfo *segment, uint32 row)
{
	ScanKeyData key =
		time_key(DELETION_MAX_TIME, BTEqualStrategyNumber, F_INT8EQ, segment->max_time);
	CedSegmentInfo own = {.nrows = segment->nrows};
	bool deleted = false;

	StaticAssertStmt((int) DELETION_MAX_TIME == (int) SEGMENT_MAX_TIME, "one key serves both");
	ced_foreach_catalog_row(scan, "segment", AccessShareLock, SnapshotAny, relid, 1, &key)
		if (memcmp(DatumGetUUIDP(scan.values[SEGMENT_ID]), &segment->id, UUID_LEN) == 0)
			deleted |=
				TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmax(scan.tuple->t_data));
	if (deleted)
		return true;

	ced_foreach_catalog_row(scan, "deletion", AccessShareLock, SnapshotSelf, relid, 1, &key)
		if (memcmp(DatumGetUUIDP(scan.values[DELETION_SEGMENT]), &segment->id, UUID_LEN) == 0 &&
			TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(scan.tuple->t_data)))
			apply_deletion(&scan, &own);
	if (own.deleted != NULL)
	{
		deleted = ced_bit_test(own.deleted, row);
		pfree(own.deleted);
	}
	return deleted;
}

AttrNumber
ced_manifest_time_column(Oid relid)
{
	AttrNumber attnum = InvalidAttrNumber;
	CedCatalogScan scan;

	ced_catalog_begin(&scan, "segment", AccessShareLock, SnapshotSelf, relid, 0, NULL);
	if (ced_catalog_next(&scan))
		attnum = DatumGetInt16(scan.values[SEGMENT_TIME_ATTNUM]);
	ced_catalog_end(&scan);
	return attnum;
}

bool
ced_manifest_is_empty(Oid relid)
{
	return ced_manifest_time_column(relid) == InvalidAttrNumber;
}

const bytea *
ced_manifest_inline_bytes(const CedSegmentInfo *segment, Snapshot snapshot)
{
	Relation rel =
		ced_catalog_open(segment->origin != NULL ? "archived" : "segment", AccessShareLock);
	HeapTupleData tuple = {.t_self = segment->tid};
	Buffer buffer;
	bytea *bytes = NULL;

	if (heap_fetch(rel, snapshot, &tuple, &buffer, false))
	{
		bool isnull;
		Datum data = heap_getattr(&tuple, SEGMENT_DATA + 1, RelationGetDescr(rel), &isnull);

		bytes = isnull ? NULL : DatumGetByteaPCopy(data);
		ReleaseBuffer(buffer);
	}
	table_close(rel, NoLock);
	if (bytes == NULL)
		ced_damaged("table \"ced.segment\"", "A segment has neither a file nor bytes of its own.");
	return bytes;
}

int
ced_segment_find_column(const CedSegmentInfo *segment, AttrNumber attnum)
{
	/* It is at or just before that place, unless the segment was written for another table. */
	for (int tried = 0, i = Min(attnum, segment->ncolumns) - 1; tried < segment->ncolumns; tried++)
	{
		if (segment->attnums[i] == attnum)
			return i;
		i = (i > 0 ? i : segment->ncolumns) - 1;
	}
	return -1;
}

static Datum
bytes_datum(const void *bytes, size_t length)
{
	return PointerGetDatum(cstring_to_text_with_len(bytes, (int) length));
}

void
ced_manifest_form_row(Oid relid, const CedSegmentInfo *segment, const bytea *inline_bytes,
					  Datum *values, bool *nulls)
{
	Datum row[SEGMENT_COLUMNS] = {
		[SEGMENT_RELID] = ObjectIdGetDatum(relid),
		[SEGMENT_MAX_TIME] = Int64GetDatum(segment->max_time),
		[SEGMENT_MIN_TIME] = Int64GetDatum(segment->min_time),
		[SEGMENT_FILE_XID] = UInt64GetDatum(segment->file_xid),
		[SEGMENT_ID] = PointerGetDatum(&segment->id),
		[SEGMENT_ROWS] = UInt32GetDatum(segment->nrows),
		[SEGMENT_SIZE] = UInt32GetDatum(segment->size),
		[SEGMENT_CHECKSUM] = Int32GetDatum((int32) segment->checksum),
		[SEGMENT_CHUNK_ROWS] = UInt32GetDatum(segment->chunk_rows),
		[SEGMENT_TIME_ATTNUM] = Int16GetDatum(segment->time_attnum),
		[SEGMENT_FULL] = BoolGetDatum(segment->full),
		[SEGMENT_ATTNUMS] = bytes_datum(segment->attnums, segment->ncolumns * sizeof(int16)),
		[SEGMENT_DATA] = PointerGetDatum(inline_bytes),
	};

	Assert(segment->file_xid != 0 || inline_bytes != NULL);
	StaticAssertStmt(SEGMENT_COLUMNS == CED_SEGMENT_COLUMNS, "the number of columns");
	memcpy(values, row, sizeof(row));
	memset(nulls, false, SEGMENT_COLUMNS);
	nulls[SEGMENT_DATA] = inline_bytes == NULL;
}

void
ced_manifest_add(Oid relid, const CedSegmentInfo *segment, const bytea *inline_bytes, CommandId cid)
{
	Datum values[SEGMENT_COLUMNS];
	bool nulls[SEGMENT_COLUMNS];

	Assert(segment->nrows > 0 && segment->min_time <= segment->max_time);
	ced_manifest_form_row(relid, segment, inline_bytes, values, nulls);
	ced_catalog_insert("segment", values, nulls, cid);
	ced_change_count_advance(relid);
	ced_background_request_at_end(CED_TASK_MAINTAIN);
	if (inline_bytes == NULL)
		ced_background_request_at_end(CED_TASK_UPLOAD);
}

void
ced_manifest_trim_bitmap(const CedSegmentInfo *segment, const uint64 *rows, Datum *first_byte,
						 Datum *bits)
{
	const char *bytes = (const char *) rows;
	size_t first = 0;
	size_t end = CED_BITMAP_BYTES(segment->nrows);

	while (end > 0 && rows[end / sizeof(uint64) - 1] == 0)
		end -= sizeof(uint64);
	while (first < end && rows[first / sizeof(uint64)] == 0)
		first += sizeof(uint64);
	while (end > 0 && bytes[end - 1] == 0)
		end--;
	while (first < end && bytes[first] == 0)
		first++;
	*first_byte = UInt32GetDatum(first);
	*bits = bytes_datum(bytes + first, end - first);
}

void
ced_manifest_add_deletion(Oid relid, const CedSegmentInfo *segment, const uint64 *rows,
						  CommandId cid)
{
	Datum values[DELETION_COLUMNS] = {
		[DELETION_RELID] = ObjectIdGetDatum(relid),
		[DELETION_MAX_TIME] = Int64GetDatum(segment->max_time),
		[DELETION_SEGMENT] = PointerGetDatum(&segment->id),
	};

	ced_manifest_trim_bitmap(segment, rows, &values[DELETION_FIRST_BYTE], &values[DELETION_BITS]);
	ced_catalog_insert("deletion", values, NULL, cid);
	ced_change_count_advance(relid);
	ced_background_request_at_end(CED_TASK_MAINTAIN);
}

static void
request_cleanup(bool had_file)
{
	ced_background_request_at_end(CED_TASK_MAINTAIN);
	if (had_file)
	{
		ced_background_request_at_end(CED_TASK_SWEEP);
		ced_background_request_at_end(CED_TASK_UPLOAD);
	}
}

void
ced_manifest_remove(Oid relid, const CedSegmentInfo *segment, CommandId cid)
{
	Assert(segment->origin == NULL && ItemPointerIsValid(&segment->tid));
	ced_catalog_delete_at("segment", segment->tid, cid);
	ced_change_count_advance(relid);
	request_cleanup(segment->file_xid != 0);
}

void
ced_manifest_remove_all(Oid relid, bool dropped)
{
	static const char *const tables[] = {"segment",	 "deletion", "removal", "fill",	 "dropped",
										 "shipment", "shipped",	 "fetched", "latest"};

	CommandCounterIncrement();
	for (size_t i = 0; i < (dropped ? lengthof(tables) : 3); i++)
		if (ced_catalog_has(tables[i]))
			ced_catalog_delete_all(tables[i], relid);
	request_cleanup(true);
}

/* What others have removed since the snapshot, we cannot remove again; but we can delete its rows.
 */
void
ced_manifest_hide_rest(Oid relid)
{
	const CedSegmentList *rest;

	if (!IsolationUsesXactSnapshot())
		return;
	CommandCounterIncrement();
	rest = ced_manifest_list(relid, GetTransactionSnapshot());
	ced_foreach_segment(segment, rest)
	{
		uint64 *rows = palloc(CED_BITMAP_BYTES(segment->nrows));

		for (int i = 0; i < (int) CED_PIECES(segment->nrows, 64); i++)
			rows[i] = ced_word_mask(i, 0, (int) segment->nrows);
		ced_manifest_add_deletion(relid, segment, rows, GetCurrentCommandId(true));
		pfree(rows);
	}
}

bool
ced_manifest_tidy_deletions(const CedSegmentList *list, Oid relid, bool apply)
{
	bool untidy = false;

	ced_foreach_catalog_row(scan, "deletion", RowExclusiveLock, list->snapshot, relid, 0, NULL)
	{
		const CedSegmentInfo *segment = deletion_segment(&scan, list);

		if (segment != NULL && segment->ndeletions <= MAX_DELETIONS)
			continue;
		untidy = true;
		if (apply)
			ced_catalog_delete(&scan, GetCurrentCommandId(true));
	}

	for (int i = 0; apply && i < list->count; i++)
		if (list->items[i].ndeletions > MAX_DELETIONS)
			ced_manifest_add_deletion(relid, &list->items[i], list->items[i].deleted,
									  GetCurrentCommandId(true));
	return untidy;
}

static void
visit_files_of(const char *name, TransactionId *horizon, CedFileVisitor visit, void *arg)
{
	Relation rel = ced_catalog_open(name, AccessShareLock);
	TableScanDesc scan = table_beginscan_strat(rel, SnapshotAny, 0, NULL, true, false);
	TransactionId oldest;
	HeapTuple tuple;

	/* A snapshot of our own would reach back to the oldest writer of any database. */
	InvalidateCatalogSnapshot();
	oldest = GetOldestNonRemovableTransactionId(rel);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Buffer buffer = ((HeapScanDesc) scan)->rs_cbuf;
		bool isnull;
		Datum file_xid = heap_getattr(tuple, SEGMENT_FILE_XID + 1, RelationGetDescr(rel), &isnull);
		HTSV_Result state;

		if (DatumGetUInt64(file_xid) <= CED_COLD)
			continue;
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		state = HeapTupleSatisfiesVacuum(tuple, oldest, buffer);
		if (state == HEAPTUPLE_DEAD && !HeapTupleHeaderXminInvalid(tuple->t_data))
		{
			TransactionId after = HeapTupleHeaderGetUpdateXid(tuple->t_data);

			TransactionIdAdvance(after);
			if (TransactionIdFollows(after, *horizon))
				*horizon = after;
		}
		LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
		if (state != HEAPTUPLE_DEAD)
			visit(
				DatumGetUUIDP(heap_getattr(tuple, SEGMENT_ID + 1, RelationGetDescr(rel), &isnull)),
				DatumGetUInt64(file_xid), state != HEAPTUPLE_LIVE, arg);
	}
	table_endscan(scan);
	table_close(rel, NoLock);
}

void
ced_manifest_visit_files(TransactionId *horizon, CedFileVisitor visit, void *arg)
{
	*horizon = InvalidTransactionId;
	visit_files_of("segment", horizon, visit, arg);
	visit_files_of("archived", horizon, visit, arg);
}
