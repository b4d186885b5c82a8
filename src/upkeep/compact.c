/*
 * compact.c
 *		Merges and splits segments.
 *
 * Merging reads rows into a batch, just as a load would, so it needs no more
 * memory than a load and sorts overlapping segments into each other for free.
 * It holds no lock on rows meanwhile, and makes up at its end for what has
 * happened to them; see write/README.md.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "engine/filter.h"
#include "lock/lock.h"
#include "lock/successors.h"
#include "server/activity.h"
#include "server/jobs.h"
#include "store/heat.h"
#include "store/outbox.h"
#include "store/row_reader.h"
#include "store/segments.h"
#include "store/stamp.h"
#include "upkeep/compact.h"
#include "write/writer.h"

/* A transaction merges its own segments after this many statements on a table. */
#define OWN_STATEMENTS 32

/* Reading a tight page takes many times as long, which matters little for this few. */
#define SMALL_TABLE_ROWS (256 * 1024)

/* What a request of its own costs.  A merge that saves less is sent as its result. */
#define REQUEST_BYTES 512

typedef enum Occasion
{
	BACKGROUND,
	COMMAND,
	OWN /* of segments that nobody else sees */
} Occasion;

/* Rows that follow each other in a source, and in the batch */
typedef struct Stretch
{
	uint32 source; /* its place in the list */
	uint32 first_row;
	uint32 count;
} Stretch;

typedef struct Output
{
	CedSegmentInfo *segment;
	StringInfoData stretches; /* in the order of the batch */
	uint32 *places;			  /* in the segment, of the batch's rows */
} Output;

typedef struct Merge
{
	CedTable *table;
	Occasion occasion;
	int64 low; /* the times that are being copied */
	int64 high;
	MemoryContext batch_context;
	CedBatch *batch;
	MemoryContext result_context;
	List *results; /* the last is the batch's */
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
	Output *result;

	if (merge->batch == NULL)
		return;
	caller = MemoryContextSwitchTo(merge->result_context);
	result = llast(merge->results);
	result->places = palloc(merge->batch->nrows * sizeof(uint32));
	result->segment =
		ced_store_batch(merge->table, merge->batch, merge->occasion == COMMAND, result->places);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(merge->batch_context);
	merge->batch = NULL;
}

static void
begin_batch(Merge *merge)
{
	MemoryContext caller = MemoryContextSwitchTo(merge->result_context);
	Output *result = palloc0(sizeof(Output));

	initStringInfo(&result->stretches);
	merge->results = lappend(merge->results, result);
	MemoryContextSwitchTo(merge->batch_context);
	merge->batch = ced_store_new_batch(merge->table);
	MemoryContextSwitchTo(caller);
}

static void
note_stretches(Output *result, uint32 source, const CedRowReader *reader)
{
	Stretch stretch = {.source = source};

	ced_foreach_row(row, &reader->rows)
	{
		uint32 number = reader->page * CED_PAGE_ROWS + row;

		if (stretch.count > 0 && number != stretch.first_row + stretch.count)
		{
			CED_APPEND(&result->stretches, stretch);
			stretch.count = 0;
		}
		if (stretch.count++ == 0)
			stretch.first_row = number;
	}
	Assert(stretch.count > 0);
	CED_APPEND(&result->stretches, stretch);
}

static void
add_page(Merge *merge, uint32 source, CedRowReader *reader)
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
		begin_batch(merge);
	note_stretches(llast(merge->results), source, reader);
	ced_batch_reserve(merge->batch, count);
	for (int i = 0; i < merge->table->ncolumns; i++)
		ced_batch_copy_vector(merge->batch, i, reader->vectors[i], &reader->rows);
	merge->batch->nrows += count;
	merge->progress->done += count;
}

static void
add_segment(Merge *merge, uint32 number, const CedSegmentInfo *source, Snapshot snapshot)
{
	PG_TRY();
	{
		CedRowReader *reader = ced_row_reader_open(merge->table, source, snapshot);

		while (ced_row_reader_next(reader))
			add_page(merge, number, reader);
	}
	PG_CATCH();
	{
		ced_heat_note_error(&source->id);
		PG_RE_THROW();
	}
	PG_END_TRY();
}

static bool
is_claimed(List *claims, const CedSegmentInfo *segment)
{
	uint64 *rows = ced_claimed_rows(claims, segment);

	if (rows != NULL)
		pfree(rows);
	return rows != NULL;
}

CedSegmentList *
ced_compact_unclaimed(Oid relid, const CedSegmentList *list)
{
	CedSegmentList *rest = palloc0(sizeof(CedSegmentList));
	List *claims = ced_claims_read(relid, PG_INT64_MIN, PG_INT64_MAX, false);

	rest->snapshot = list->snapshot;
	ced_foreach_segment(segment, list)
		if (!is_claimed(claims, segment))
			*ced_segments_append(rest) = *segment;
	return rest;
}

/* Each source as it is now, or NULL if it is gone or has to stay. */
static const CedSegmentInfo **
find_replaceable(const Merge *merge, List *sources)
{
	Oid relid = merge->table->relid;
	const CedSegmentInfo **found = palloc(list_length(sources) * sizeof(CedSegmentInfo *));
	List *claims = NIL;
	CedSegmentList *current;
	int64 kept = 0;
	int64 deleted = 0;
	int staying = 0;
	ListCell *cell;

	/* Nobody can add a claim from now on, and one that ends before the listing shows there. */
	if (merge->occasion == BACKGROUND)
	{
		ced_lock_segments(relid);
		claims = ced_claims_read(relid, PG_INT64_MIN, PG_INT64_MAX, false);
	}
	current = ced_manifest_list(relid, SnapshotSelf);
	foreach(cell, sources)
	{
		const CedSegmentInfo *copied = lfirst(cell);
		const CedSegmentInfo *now = ced_manifest_find(current, copied);
		bool stays = now != NULL && (ced_is_cold(now) || is_claimed(claims, now));

		found[foreach_current_index(cell)] = stays ? NULL : now;
		staying += stays;
		if (now != NULL && !stays)
		{
			kept += ced_live_rows(now);
			deleted += now->ndeleted - copied->ndeleted;
		}
	}
	if (kept < (int64) merge->progress->done / 2)
		abandon_merge("most of its rows were locked or changed concurrently");
	if (staying > 0 || deleted > 0)
		ereport(DEBUG1,
				errmsg_internal("ced_fdw leaves %d sources and carries over " INT64_FORMAT
								" deletions in a merge of table \"%s\"",
								staying, deleted, RelationGetRelationName(merge->table->rel)));
	return found;
}

/* A row whose source stays, or that has been deleted since it was copied, is deleted here. */
static void
publish_result(Oid relid, const Output *result, const CedSegmentInfo **sources, CommandId cid)
{
	const CedSegmentInfo *segment = result->segment;
	const Stretch *stretches = (Stretch *) result->stretches.data;
	CedPredecessors *predecessors = ced_predecessors_create();
	const uint32 *place = result->places;
	uint64 *dead = NULL;

	for (size_t i = 0; i < result->stretches.len / sizeof(Stretch); i++)
	{
		const CedSegmentInfo *source = sources[stretches[i].source];
		uint32 end = stretches[i].first_row + stretches[i].count;

		for (uint32 row = stretches[i].first_row; row < end; row++, place++)
			if (source != NULL && (source->deleted == NULL || !ced_bit_test(source->deleted, row)))
				ced_predecessors_add(predecessors, source, row, *place);
			else
			{
				dead = dead != NULL ? dead : palloc0(CED_BITMAP_BYTES(segment->nrows));
				ced_bit_set(dead, *place);
			}
	}
	Assert(place == result->places + segment->nrows);
	ced_manifest_add(relid, segment, result->segment->bytes, cid);
	if (dead != NULL)
		ced_manifest_add_deletion(relid, segment, dead, cid);
	ced_predecessors_publish(predecessors, relid, segment, false);
}

/* Names the rows of a source by the stretches from "*next" on, and passes these. */
static Ced__MergeSource *
describe_source(const CedSegmentInfo *segment, const Stretch **next, const Stretch *end)
{
	Ced__MergeSource *source = ced_message_new(&ced__merge_source__descriptor);
	uint64 *omitted = palloc(CED_BITMAP_BYTES(segment->nrows));
	uint32 number = (*next)->source;

	for (int i = 0; i < (int) CED_PIECES(segment->nrows, 64); i++)
		omitted[i] = ced_word_mask(i, 0, (int) segment->nrows);
	source->id = ced_binary(&segment->id, UUID_LEN);
	source->omitted_rows = segment->nrows;
	for (; *next < end && (*next)->source == number; (*next)++)
	{
		for (uint32 i = 0; i < (*next)->count; i++)
			ced_bit_clear(omitted, (*next)->first_row + i);
		source->omitted_rows -= (*next)->count;
	}
	if (source->omitted_rows > 0)
		source->omitted = ced_message_compress(omitted, CED_BITMAP_BYTES(segment->nrows));
	return source;
}

/* Notes how the archive can make the result itself, if it has all that this takes. */
static void
note_for_archive(const CedTable *table, const CedStages *stages, const Output *result,
				 List *sources)
{
	const CedSegmentInfo *segment = result->segment;
	const Stretch *next = (Stretch *) result->stretches.data;
	const Stretch *end = next + result->stretches.len / sizeof(Stretch);
	Ced__Merge note = CED__MERGE__INIT;
	const CedSegment *written;

	note.sources = palloc(list_length(sources) * sizeof(Ced__MergeSource *));
	while (next < end)
	{
		const CedSegmentInfo *source = list_nth(sources, (int) next->source);

		if (ced_stage_of(stages, source) != CED_ARRIVED || source->ncolumns != segment->ncolumns ||
			memcmp(source->attnums, segment->attnums, segment->ncolumns * sizeof(int16)) != 0)
			return;
		note.sources[note.n_sources++] = describe_source(source, &next, end);
	}
	written = ced_store_open(table, segment, SnapshotSelf);
	note.time_column = table->layout.time_column;
	note.n_series_columns = table->layout.nseries_columns;
	note.series_columns = table->layout.series_columns;
	note.chunk_pages = written->footer->chunk_pages;
	note.is_tight = written->footer->tight;
	note.size = segment->size;
	note.checksum = segment->checksum;
	if (!written->source->is_expanded &&
		protobuf_c_message_get_packed_size(&note.base) + REQUEST_BYTES < segment->size)
		ced_outbox_put_merge(table->relid, &segment->id, &note);
}

/* They were all at one stage when they were chosen. */
static void
check_stages(const CedStages *stages, List *sources)
{
	ListCell *cell;

	for_each_from(cell, sources, 1)
		if (ced_stage_of(stages, lfirst(cell)) == CED_UNDER_WAY ||
			ced_stage_of(stages, lfirst(cell)) != ced_stage_of(stages, linitial(sources)))
			abandon_merge("some of its rows have left for the archive meanwhile");
}

static void
replace_sources(Merge *merge, List *sources)
{
	Oid relid = merge->table->relid;
	CommandId cid = GetCurrentCommandId(true);
	const CedSegmentInfo **replaced = find_replaceable(merge, sources);
	CedStages stages = merge->occasion != OWN ? ced_stages_read(merge->table) : (CedStages){0};
	uint32 scans = 0;
	ListCell *cell;

	if (merge->occasion == BACKGROUND)
		check_stages(&stages, sources);
	for (int i = 0; i < list_length(sources); i++)
		if (replaced[i] != NULL)
		{
			ced_manifest_remove(relid, replaced[i], cid);
			scans = Max(scans, ced_heat_get(&replaced[i]->id).scans);
		}
	foreach(cell, merge->results)
	{
		const Output *result = lfirst(cell);

		publish_result(relid, result, replaced, cid);
		note_for_archive(merge->table, &stages, result, sources);
		if (scans > 0)
			ced_heat_add(&result->segment->id, scans);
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
		add_segment(merge, foreach_current_index(cell), lfirst(cell), snapshot);
		MemoryContextReset(reading);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(reading);
	store_batch(merge);
}

static void
run(CedTable *table, CedRewrite rewrite, Snapshot snapshot, Occasion occasion)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced merge", ALLOCSET_DEFAULT_SIZES));
	Merge merge = {.table = table, .occasion = occasion, .result_context = CurrentMemoryContext};
	ListCell *cell;

	Assert(rewrite.sources != NIL);
	Assert(!rewrite.splits || list_length(rewrite.sources) == 1);
	merge.batch_context =
		AllocSetContextCreate(CurrentMemoryContext, "ced batch", ALLOCSET_DEFAULT_SIZES);
	merge.progress = ced_activity_begin(CED_JOB_MERGE, table->relid, 0);
	foreach(cell, rewrite.sources)
	{
		const CedSegmentInfo *source = lfirst(cell);

		merge.progress->total += ced_live_rows(source);
		table->copies_rows |= !ced_is_stamped(&source->id);
	}
	if (rewrite.splits)
		copy_times(&merge, rewrite.sources, snapshot, PG_INT64_MIN, rewrite.cut - 1);
	copy_times(&merge, rewrite.sources, snapshot, rewrite.splits ? rewrite.cut : PG_INT64_MIN,
			   PG_INT64_MAX);

	/* A few stray rows would only join the next merge, and be split off again. */
	foreach(cell, rewrite.splits ? merge.results : NIL)
		((Output *) lfirst(cell))->segment->full |=
			((Output *) lfirst(cell))->segment->nrows <= CED_PAGE_ROWS;
	table->copies_rows = false;
	replace_sources(&merge, rewrite.sources);
	ced_table_changed(table);
	ereport(DEBUG1,
			errmsg_internal("ced_fdw merged " INT64_FORMAT " rows of table \"%s\"",
							(int64) merge.progress->done, RelationGetRelationName(table->rel)));
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

void
ced_compact_in_background(CedTable *table, CedRewrite rewrite, Snapshot snapshot)
{
	/* The weakest lock whose waiters can be seen: weaker ones bypass the shared lock table. */
	LockRelation(table->rel, ShareUpdateExclusiveLock);
	run(table, rewrite, snapshot, BACKGROUND);
}

void
ced_compact_unsent(CedTable *table)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	const CedSegmentList *list =
		ced_choose_rewritable(table, ced_manifest_list(table->relid, snapshot));
	CedRewrite rewrite = ced_choose_unsent(table, ced_compact_unclaimed(table->relid, list));

	/* A merge that is running would give up if this one waited. */
	if (rewrite.sources != NIL && ConditionalLockRelation(table->rel, ShareUpdateExclusiveLock))
		run(table, rewrite, snapshot, BACKGROUND);
	UnregisterSnapshot(snapshot);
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
		ced_writer_count(table->relid) > 1)
		return;
	counts[slot].statements = 0;
	rewrite = ced_choose_own(table, ced_manifest_list(table->relid, SnapshotSelf));
	if (rewrite.sources != NIL)
		run(table, rewrite, SnapshotSelf, OWN);
}

/*
 * Starts a new command, and lists what it may rewrite.  A transaction's snapshot must go on
 * showing the segments that others have changed since.  Unregister the list's snapshot when done.
 */
static const CedSegmentList *
list_unchanged(const CedTable *table)
{
	CedSegmentList *rest = palloc0(sizeof(CedSegmentList));
	const CedSegmentList *list;
	const CedSegmentList *current;
	bool has_backlog = ced_job_is_working("archive", table->relid);
	CedStages stages = has_backlog ? ced_stages_read(table) : (CedStages){0};
	List *rewritten = IsolationUsesXactSnapshot() ? ced_claims_read_rewritten(table->relid) : NIL;

	CommandCounterIncrement();
	rest->snapshot = RegisterSnapshot(GetTransactionSnapshot());
	list = ced_choose_rewritable(table, ced_manifest_list(table->relid, rest->snapshot));
	current = ced_manifest_list(table->relid, SnapshotSelf);
	ced_foreach_segment(segment, list)
	{
		const CedSegmentInfo *now = ced_manifest_find(current, segment);

		/* Frequent calls would otherwise keep a backlog from ever arriving. */
		if (has_backlog && ced_stage_of(&stages, segment) != CED_ARRIVED)
			continue;
		if (now != NULL && now->ndeleted == segment->ndeleted &&
			now->file_xid == segment->file_xid && ced_claimed_rows(rewritten, segment) == NULL)
			*ced_segments_append(rest) = *segment;
	}
	return rest;
}

/* Splits segments until none has a wide gap. */
static void
split_all(CedTable *table)
{
	CedRewrite split;

	do
	{
		const CedSegmentList *list = list_unchanged(table);

		split = ced_choose_split(table, list, list->count);
		if (split.splits)
			run(table, split, list->snapshot, COMMAND);
		UnregisterSnapshot(list->snapshot);
	} while (split.splits);
}

static void
merge_all(CedTable *table)
{
	const CedSegmentList *list = list_unchanged(table);
	ListCell *cell;

	foreach(cell, ced_choose_all(list))
		run(table, (CedRewrite){.sources = lfirst(cell)}, list->snapshot, COMMAND);
	UnregisterSnapshot(list->snapshot);
}

static bool
is_packed_otherwise(const CedTable *table, const CedSegmentInfo *segment)
{
	return ced_store_open(table, segment, NULL)->footer->tight !=
		   (table->layout.packing == CED_TIGHT);
}

/* Rewrites each file that lacks the table's packing, on its own. */
static void
repack(CedTable *table)
{
	const CedSegmentList *list = list_unchanged(table);

	ced_foreach_segment(segment, list)
	{
		MemoryContext caller = MemoryContextSwitchTo(
			AllocSetContextCreate(CurrentMemoryContext, "ced repacking", ALLOCSET_DEFAULT_SIZES));

		if (ced_has_file(segment) && !ced_heat_get(&segment->id).damaged &&
			is_packed_otherwise(table, segment))
			run(table, (CedRewrite){.sources = list_make1(segment)}, list->snapshot, COMMAND);
		MemoryContextDelete(MemoryContextSwitchTo(caller));
	}
	UnregisterSnapshot(list->snapshot);
	CommandCounterIncrement();
}

/* What a split has freed may join its neighbours, and a merge may bring a gap to light. */
static void
compact_table(CedTable *table)
{
	bool repacks = table->options.compression != CED_COMPRESSION_AUTO;

	/* A partition is only a part of what a query reads, so it never counts as small. */
	if (!repacks && ced_count_rows(table->relid, SnapshotSelf) <= SMALL_TABLE_ROWS &&
		!table->rel->rd_rel->relispartition)
	{
		table->layout.packing = CED_TIGHT;
		repacks = true;
	}
	split_all(table);
	merge_all(table);
	split_all(table);
	if (repacks)
		repack(table);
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
		ced_lock_out_writers(table->relid);
		compact_table(table);
		ced_table_close(table);
	}
	CommandCounterIncrement();
	PG_RETURN_VOID();
}
