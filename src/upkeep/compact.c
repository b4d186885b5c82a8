/*
 * compact.c
 *		Merges and splits segments.
 *
 * Merging reads rows into a batch, just as a load would, so it needs no more
 * memory than a load and sorts overlapping segments into each other for free.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "engine/filter.h"
#include "server/activity.h"
#include "store/row_reader.h"
#include "store/lock.h"
#include "store/heat.h"
#include "store/segments.h"
#include "store/stamp.h"
#include "store/writer.h"
#include "upkeep/compact.h"

/* A transaction merges its own segments after this many statements on a table. */
#define OWN_STATEMENTS 32

/* Reading a tight page takes many times as long, which matters little for this few. */
#define SMALL_TABLE_ROWS (256 * 1024)

typedef enum Occasion
{
	BACKGROUND,
	COMMAND,
	OWN /* of segments that nobody else sees */
} Occasion;

typedef struct Merge
{
	CedTable *table;
	Occasion occasion;
	int64 low; /* the times that are being copied */
	int64 high;
	MemoryContext batch_context;
	CedBatch *batch;
	MemoryContext result_context;
	List *results;
	CedProgress *progress;
} Merge;

/* The worker takes this error to mean "try later". */
static void
abandon_merge(const char *reason)
{
	ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("could not finish a merge, because %s", reason));
}

static void
store_batch(Merge *merge)
{
	MemoryContext caller;

	if (merge->batch == NULL)
		return;
	caller = MemoryContextSwitchTo(merge->result_context);
	merge->results = lappend(
		merge->results, ced_store_batch(merge->table, merge->batch, merge->occasion == COMMAND));
	MemoryContextSwitchTo(caller);
	MemoryContextReset(merge->batch_context);
	merge->batch = NULL;
}

static void
add_page(Merge *merge, CedRowReader *reader)
{
	int count;

	ced_filter_range(reader->vectors[merge->table->layout.time_column], merge->low, merge->high,
					 &reader->rows);
	count = ced_kernels->count(&reader->rows, 0, CED_PAGE_ROWS);
	if (count == 0)
		return;

	/* DDL that waits for us would make every INSERT queue up behind it. */
	if (merge->occasion == BACKGROUND &&
		LockHasWaitersRelation(merge->table->rel, ShareUpdateExclusiveLock))
		abandon_merge("another command is waiting for the table");

	if (merge->batch != NULL &&
		(ced_batch_full(merge->batch) || merge->batch->nrows + count > merge->batch->max_rows))
		store_batch(merge);
	if (merge->batch == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(merge->batch_context);

		merge->batch = ced_store_new_batch(merge->table);
		MemoryContextSwitchTo(caller);
	}
	ced_batch_reserve(merge->batch, count);
	for (int i = 0; i < merge->table->ncolumns; i++)
		ced_batch_copy_vector(merge->batch, i, reader->vectors[i], &reader->rows);
	merge->batch->nrows += count;
	merge->progress->done += count;
}

static void
add_segment(Merge *merge, const CedSegmentInfo *source, Snapshot snapshot)
{
	PG_TRY();
	{
		CedRowReader *reader = ced_row_reader_open(merge->table, source, snapshot);

		while (ced_row_reader_next(reader))
			add_page(merge, reader);
	}
	PG_CATCH();
	{
		ced_heat_note_error(&source->id);
		PG_RE_THROW();
	}
	PG_END_TRY();
}

static void
replace_sources(Merge *merge, List *sources)
{
	Oid relid = merge->table->relid;
	CommandId cid = GetCurrentCommandId(true);
	CedSegmentList *current;
	uint32 scans = 0;
	ListCell *cell;

	if (merge->occasion != OWN)
		ced_lock_writers(relid, ExclusiveLock, true);
	current = ced_manifest_list(relid, SnapshotSelf);
	foreach(cell, sources)
	{
		const CedSegmentInfo *source = lfirst(cell);
		const CedSegmentInfo *now = ced_manifest_find(current, source);
		CedHeat heat = ced_heat_get(&source->id);

		if (now == NULL || now->ndeleted != source->ndeleted || ced_is_cold(now))
			abandon_merge("its rows were changed concurrently");
		ced_manifest_remove(relid, now, cid);
		scans = Max(scans, heat.scans);
	}
	foreach(cell, merge->results)
	{
		const CedNewSegment *result = lfirst(cell);

		ced_manifest_add(relid, &result->info, result->inline_bytes, cid);
		if (scans > 0)
			ced_heat_add(&result->info.id, scans);
	}
}

static void
copy_times(Merge *merge, List *sources, Snapshot snapshot, int64 low, int64 high)
{
	MemoryContext reading =
		AllocSetContextCreate(CurrentMemoryContext, "ced merge source", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(reading);
	ListCell *cell;

	merge->low = low;
	merge->high = high;
	foreach(cell, sources)
	{
		add_segment(merge, lfirst(cell), snapshot);
		MemoryContextReset(reading);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(reading);
	store_batch(merge);
}

static void
run(CedTable *table, CedRewrite rewrite, Snapshot snapshot, Occasion occasion)
{
	Merge merge = {.table = table, .occasion = occasion, .result_context = CurrentMemoryContext};
	ListCell *cell;

	merge.batch_context =
		AllocSetContextCreate(CurrentMemoryContext, "ced batch", ALLOCSET_DEFAULT_SIZES);
	merge.progress = ced_activity_begin(CED_JOB_MERGE, table->relid, 0);
	foreach(cell, rewrite.sources)
		merge.progress->total +=
			((CedSegmentInfo *) lfirst(cell))->nrows - ((CedSegmentInfo *) lfirst(cell))->ndeleted;
	foreach(cell, rewrite.sources)
		table->copies_rows |= !ced_is_stamped(&((CedSegmentInfo *) lfirst(cell))->id);
	if (rewrite.splits)
		copy_times(&merge, rewrite.sources, snapshot, PG_INT64_MIN, rewrite.cut - 1);
	copy_times(&merge, rewrite.sources, snapshot, rewrite.splits ? rewrite.cut : PG_INT64_MIN,
			   PG_INT64_MAX);

	/* A few stray rows would only join the next merge, and be split off again. */
	foreach(cell, rewrite.splits ? merge.results : NIL)
		((CedNewSegment *) lfirst(cell))->info.full |=
			((CedNewSegment *) lfirst(cell))->info.nrows <= CED_PAGE_ROWS;
	table->copies_rows = false;
	replace_sources(&merge, rewrite.sources);
	ced_table_changed(table);
	ereport(DEBUG1,
			errmsg_internal("ced_fdw merged " INT64_FORMAT " rows of table \"%s\"",
							(int64) merge.progress->done, RelationGetRelationName(table->rel)));
	MemoryContextDelete(merge.batch_context);
}

void
ced_compact_in_background(CedTable *table, CedRewrite rewrite, Snapshot snapshot)
{
	/* The weakest lock whose waiters can be seen: weaker ones bypass the shared lock table. */
	LockRelation(table->rel, ShareUpdateExclusiveLock);
	run(table, rewrite, snapshot, BACKGROUND);
}

void
ced_compact_own(CedWriter *writer)
{
	static struct
	{
		TransactionId xid;
		int statements;
	} counts[17];
	CedTable *table = ced_writer_table(writer);
	TransactionId xid = GetTopTransactionIdIfAny();
	int slot = (int) (table->relid % lengthof(counts));
	CedRewrite rewrite;

	counts[slot].statements = counts[slot].xid == xid ? counts[slot].statements + 1 : 1;
	counts[slot].xid = xid;
	if (!TransactionIdIsValid(xid) || counts[slot].statements < OWN_STATEMENTS ||
		ced_writer_count(table->relid) > 1 || ced_rows_are_pinned(table->relid))
		return;
	counts[slot].statements = 0;
	rewrite = ced_choose_own(table, ced_manifest_list(table->relid, SnapshotSelf));
	if (rewrite.sources != NIL)
		run(table, rewrite, SnapshotSelf, OWN);
}

/* Does one split, or all merges.  Returns whether it has split a segment. */
static bool
compact_step(CedTable *table, bool splits)
{
	Snapshot snapshot;
	const CedSegmentList *list;
	CedRewrite split = {0};
	ListCell *cell;

	CommandCounterIncrement();
	snapshot = RegisterSnapshot(GetTransactionSnapshot());
	list = ced_choose_rewritable(table, ced_manifest_list(table->relid, snapshot));
	if (splits)
		split = ced_choose_split(table, list, list->count);
	if (split.splits)
		run(table, split, snapshot, COMMAND);
	foreach(cell, splits ? NIL : ced_choose_all(list))
		run(table, (CedRewrite){.sources = lfirst(cell)}, snapshot, COMMAND);
	UnregisterSnapshot(snapshot);
	return split.splits;
}

/* Rewrites each file that is "due", on its own. */
static void
repack(CedTable *table, bool (*is_due)(const CedTable *table, const CedSegmentInfo *segment))
{
	Snapshot snapshot;
	const CedSegmentList *list;

	CommandCounterIncrement();
	snapshot = RegisterSnapshot(GetTransactionSnapshot());
	list = ced_choose_rewritable(table, ced_manifest_list(table->relid, snapshot));
	for (CedSegmentInfo *segment = list->items; segment < list->items + list->count; segment++)
	{
		MemoryContext caller = MemoryContextSwitchTo(
			AllocSetContextCreate(CurrentMemoryContext, "ced repacking", ALLOCSET_DEFAULT_SIZES));

		if (ced_has_file(segment) && !ced_heat_get(&segment->id).damaged && is_due(table, segment))
			run(table, (CedRewrite){.sources = list_make1(segment)}, snapshot, COMMAND);
		MemoryContextDelete(MemoryContextSwitchTo(caller));
	}
	UnregisterSnapshot(snapshot);
	CommandCounterIncrement();
}

static bool
is_packed_otherwise(const CedTable *table, const CedSegmentInfo *segment)
{
	return ced_store_open(table, segment, NULL)->footer->tight !=
		   (table->layout.packing == CED_TIGHT);
}

static bool
is_too_new(const CedTable *table, const CedSegmentInfo *segment)
{
	return ced_segment_version(ced_store_source(table, segment, NULL)) > 1;
}

void
ced_compact_for_old_cloud(CedTable *table)
{
	if (ced_writer_count(table->relid) == 0 && !ced_rows_are_pinned(table->relid))
		repack(table, is_too_new);
}

/* A partition is only a part of what a query reads. */
static bool
is_small(const CedTable *table)
{
	const CedSegmentList *list = ced_manifest_list(table->relid, SnapshotSelf);
	int64 rows = 0;

	for (int i = 0; i < list->count; i++)
		rows += list->items[i].nrows - list->items[i].ndeleted;
	return rows <= SMALL_TABLE_ROWS && !table->rel->rd_rel->relispartition;
}

/* What a split has freed may join its neighbours, and a merge may bring a gap to light. */
static void
compact_table(CedTable *table)
{
	bool repacks = table->options.compression != CED_COMPRESSION_AUTO;

	if (!repacks && is_small(table))
	{
		table->layout.packing = CED_TIGHT;
		repacks = true;
	}
	while (compact_step(table, true))
		;
	compact_step(table, false);
	while (compact_step(table, true))
		;
	if (repacks && !ced_has_old_cloud(table))
		repack(table, is_packed_otherwise);
}

PG_FUNCTION_INFO_V1(ced_compact);

Datum
ced_compact(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	PreventCommandIfReadOnly("ced.compact()");
	foreach(cell, ced_owned_tables(PG_GETARG_OID(0), RowExclusiveLock))
	{
		CedTable *table = ced_table_open(lfirst_oid(cell), NoLock);

		ced_writer_check_idle(table->rel, "ced.compact()");
		if (ced_rows_are_pinned(table->relid))
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot compact table \"%s\" while a cursor of this session locks its rows",
					   RelationGetRelationName(table->rel)));
		ced_lock_writers(table->relid, ExclusiveLock, true);
		compact_table(table);
		ced_table_close(table);
	}
	CommandCounterIncrement();
	PG_RETURN_VOID();
}
