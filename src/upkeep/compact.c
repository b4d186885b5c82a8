/*
 * compact.c
 *		Chooses segments to merge, and merges them.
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

#include "server/activity.h"
#include "store/row_reader.h"
#include "store/lock.h"
#include "store/heat.h"
#include "store/segments.h"
#include "store/writer.h"
#include "upkeep/compact.h"

/*
 * A merge must make a segment this many times larger than any of its sources,
 * or a full one.  Even a row that arrived alone is thus rewritten at most five
 * times, and only the last two of those are in files.
 */
#define GROWTH 16

/* A segment is rewritten once this share of its rows is deleted. */
#define PURGE_SHARE 0.2

typedef struct Merge
{
	CedTable *table;
	bool background;
	MemoryContext batch_context;
	CedBatch *batch;
	MemoryContext result_context;
	List *results;
	CedProgress *progress;
} Merge;

static uint32
live_rows(const CedSegmentInfo *segment)
{
	return segment->nrows - segment->ndeleted;
}

static int
by_live_rows(const ListCell *a, const ListCell *b)
{
	return (int) live_rows(lfirst(a)) - (int) live_rows(lfirst(b));
}

static int
by_min_time(const ListCell *a, const ListCell *b)
{
	const CedSegmentInfo *left = lfirst(a);
	const CedSegmentInfo *right = lfirst(b);

	return (left->min_time > right->min_time) - (left->min_time < right->min_time);
}

/* Segments that end before "expiring" will soon be dropped whole, and are not worth a purge. */
List *
ced_compact_choose(const CedTable *table, const CedSegmentList *list, int64 expiring)
{
	uint32 max_rows = ced_batch_max_rows(table->ncolumns);
	CedSegmentInfo *to_purge = NULL;
	List *small = NIL;
	uint64 rows = 0;
	uint64 bytes = 0;
	int count = 0;
	ListCell *cell;

	for (int i = 0; i < list->count; i++)
	{
		CedSegmentInfo *segment = &list->items[i];

		if (ced_heat_get(&segment->id).damaged)
			continue;
		if (segment->ndeleted >= segment->nrows * PURGE_SHARE && segment->max_time >= expiring)
			to_purge = segment;

		/* Added columns make a batch hold fewer rows than when the segment was written. */
		if (!segment->full && live_rows(segment) < max_rows / 2)
			small = lappend(small, segment);
	}

	list_sort(small, by_live_rows);
	foreach(cell, small)
	{
		const CedSegmentInfo *segment = lfirst(cell);

		if (rows + live_rows(segment) > max_rows || bytes > CED_BATCH_BYTES)
		{
			count = foreach_current_index(cell);
			break;
		}
		rows += live_rows(segment);
		bytes += segment->size;
		if (rows >= (uint64) GROWTH * live_rows(segment))
			count = foreach_current_index(cell) + 1;
	}
	if (count > 1)
		return list_truncate(small, count);
	return to_purge != NULL ? list_make1(to_purge) : NIL;
}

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
	merge->results =
		lappend(merge->results, ced_store_batch(merge->table, merge->batch, !merge->background));
	MemoryContextSwitchTo(caller);
	MemoryContextReset(merge->batch_context);
	merge->batch = NULL;
}

static void
add_page(Merge *merge, const CedRowReader *reader)
{
	int count = ced_kernels->count(&reader->rows, 0, CED_PAGE_ROWS);

	/* DDL that waits for us would make every INSERT queue up behind it. */
	if (merge->background && LockHasWaitersRelation(merge->table->rel, ShareUpdateExclusiveLock))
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

	ced_lock_writers(relid, ExclusiveLock, true);
	current = ced_manifest_list(relid, SnapshotSelf);
	foreach(cell, sources)
	{
		const CedSegmentInfo *source = lfirst(cell);
		const CedSegmentInfo *now = ced_manifest_find(current, source);
		CedHeat heat = ced_heat_get(&source->id);

		if (now == NULL || now->ndeleted != source->ndeleted)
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

void
ced_compact_segments(CedTable *table, List *sources, Snapshot snapshot, bool background)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext reading =
		AllocSetContextCreate(caller, "ced merge source", ALLOCSET_DEFAULT_SIZES);
	Merge merge = {.table = table, .background = background, .result_context = caller};
	ListCell *cell;

	/* The weakest lock whose waiters can be seen: weaker ones bypass the shared lock table. */
	if (background)
		LockRelation(table->rel, ShareUpdateExclusiveLock);
	merge.batch_context = AllocSetContextCreate(caller, "ced batch", ALLOCSET_DEFAULT_SIZES);
	merge.progress = ced_activity_begin(CED_JOB_MERGE, table->relid, 0);
	foreach(cell, sources)
		merge.progress->total += live_rows(lfirst(cell));
	list_sort(sources, by_min_time);
	MemoryContextSwitchTo(reading);
	foreach(cell, sources)
	{
		add_segment(&merge, lfirst(cell), snapshot);
		MemoryContextReset(reading);
	}
	MemoryContextSwitchTo(caller);
	store_batch(&merge);
	replace_sources(&merge, sources);
	ereport(DEBUG1,
			errmsg_internal("ced_fdw merged " INT64_FORMAT " rows of table \"%s\"",
							(int64) merge.progress->done, RelationGetRelationName(table->rel)));
	MemoryContextDelete(reading);
	MemoryContextDelete(merge.batch_context);
}

/* Everything but the full, clean files; and a lone clean file needs no rewriting either. */
static List *
choose_all(const CedSegmentList *list)
{
	List *sources = NIL;
	bool all_clean = true;

	for (int i = 0; i < list->count; i++)
	{
		CedSegmentInfo *segment = &list->items[i];
		bool clean = segment->file_xid != 0 && segment->ndeleted == 0;

		if (!clean || !segment->full)
			sources = lappend(sources, segment);
		all_clean &= clean;
	}
	return all_clean && list_length(sources) == 1 ? NIL : sources;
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
		Snapshot snapshot;
		List *sources;

		ced_writer_check_idle(table->rel, "ced.compact()");
		if (ced_rows_are_pinned(table->relid))
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot compact table \"%s\" while a cursor of this session locks its rows",
					   RelationGetRelationName(table->rel)));
		ced_lock_writers(table->relid, ExclusiveLock, true);
		CommandCounterIncrement();
		snapshot = RegisterSnapshot(GetTransactionSnapshot());
		sources = choose_all(ced_manifest_list(table->relid, snapshot));
		if (sources != NIL)
			ced_compact_segments(table, sources, snapshot, false);
		UnregisterSnapshot(snapshot);
		ced_table_close(table);
	}
	CommandCounterIncrement();
	PG_RETURN_VOID();
}
