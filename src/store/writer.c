/*
 * writer.c
 *		Buffers inserted rows and deletion marks, and publishes them.
 *
 * Changes are published when a batch fills, when the statement ends, and when
 * something that the statement has called reads the table.  That reader may be
 * in a subtransaction, whose rollback would take the statement's changes with
 * it; so changes published there are remembered, and published again if needed.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/predicate.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "server/catalog.h"
#include "server/trim.h"
#include "store/claims.h"
#include "store/followers.h"
#include "store/latch.h"
#include "store/lock.h"
#include "store/memo.h"
#include "store/rows.h"
#include "store/segments.h"
#include "store/writer.h"

/* The rows of one segment that the statement deletes */
typedef struct Marks
{
	CedSegmentInfo segment;
	uint64 *marked;	   /* by this statement */
	uint64 *published; /* the part of "marked" that is in the manifest, or NULL */
	bool whole;		   /* every live row is marked, and "marked" is not kept */
	bool dirty;
	uint64 *held; /* rows that stay as they are, but that others may not change */
	bool has_new_held;
} Marks;

/* A new segment or some deleted rows, published from an inner subtransaction. */
typedef struct Change
{
	SubTransactionId published_in; /* invalid after a rollback */
	CedNewSegment *added;
	Marks *marks;
	uint64 *rows;
} Change;

struct CedWriter
{
	dlist_node link;
	bool active;
	MemoryContextCallback on_reset;
	SubTransactionId subtransaction;
	int trigger_depth;
	CedTable *table;

	MemoryContext batch_context;
	CedCells *cells; /* for the batches of a long load */

	CedDictionaryBuilder segment_numbers; /* by segment id */
	List *marks;
	bool has_dirty_marks;

	MemoryContext change_context;
	List *changes;

	uint64 memo_mark; /* from before the last listing */
	CedLatches latches;
	bool has_yielded; /* so others may have changed the rows that it has seen */
	CedWriterState state;
};

/* Of the statements now running in this process */
static dlist_head writers = DLIST_STATIC_INIT(writers);

static ExecutorStart_hook_type next_start_hook;
static ExecutorFinish_hook_type next_finish_hook;

static void
deactivate(void *arg)
{
	CedWriter *writer = arg;

	if (writer->active)
		dlist_delete(&writer->link);
	writer->active = false;
}

/* A failed statement's memory may linger, but its rows must never be published. */
static void
at_subtransaction_event(SubXactEvent event, SubTransactionId ending, SubTransactionId parent,
						void *arg)
{
	dlist_mutable_iter iter;

	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;
	dlist_foreach_modify(iter, &writers)
	{
		CedWriter *writer = dlist_container(CedWriter, link, iter.cur);
		ListCell *cell;

		if (writer->subtransaction >= ending)
			deactivate(writer);
		else
			foreach(cell, writer->changes)
				if (((Change *) lfirst(cell))->published_in >= ending)
					((Change *) lfirst(cell))->published_in = InvalidSubTransactionId;
	}
}

static void
at_transaction_event(XactEvent event, void *arg)
{
	while (event == XACT_EVENT_ABORT && !dlist_is_empty(&writers))
		deactivate(dlist_head_element(CedWriter, link, &writers));
}

/* Publishes the changes of a statement's writers that hold latches, and releases those. */
static void
yield(MemoryContext statement)
{
	dlist_iter iter;

	dlist_foreach(iter, &writers)
	{
		CedWriter *writer = dlist_container(CedWriter, link, iter.cur);

		if (writer->state.statement == statement && ced_latch_is_held(&writer->latches))
			ced_writer_finish(writer);
	}
}

/* An AFTER trigger may wait for a transaction that is about to need our latches. */
static void
before_triggers(QueryDesc *query)
{
	yield(query->estate->es_query_cxt);
	(next_finish_hook != NULL ? next_finish_hook : standard_ExecutorFinish)(query);
}

static bool
in_own_subtransaction(const CedWriter *writer)
{
	return GetCurrentSubTransactionId() == writer->subtransaction;
}

static int
trigger_depth(void)
{
	return DatumGetInt32(OidFunctionCall0(F_PG_TRIGGER_DEPTH));
}

/* COPY has no executor to finish, so its triggers show only by the statements that they start. */
static void
before_statement(QueryDesc *query, int eflags)
{
	dlist_iter iter;

	dlist_foreach(iter, &writers)
	{
		CedWriter *writer = dlist_container(CedWriter, link, iter.cur);

		if (writer->state.copies && trigger_depth() > writer->trigger_depth &&
			in_own_subtransaction(writer) && ced_latch_is_held(&writer->latches))
			ced_writer_finish(writer);
	}
	(next_start_hook != NULL ? next_start_hook : standard_ExecutorStart)(query, eflags);
}

void
ced_writer_init(void)
{
	RegisterSubXactCallback(at_subtransaction_event, NULL);
	RegisterXactCallback(at_transaction_event, NULL);
	next_start_hook = ExecutorStart_hook;
	ExecutorStart_hook = before_statement;
	next_finish_hook = ExecutorFinish_hook;
	ExecutorFinish_hook = before_triggers;
}

CedWriter *
ced_writer_get(Relation rel, MemoryContext statement, CommandId cid)
{
	MemoryContext caller;
	CedWriter *writer;
	dlist_iter iter;

	dlist_foreach(iter, &writers)
	{
		writer = dlist_container(CedWriter, link, iter.cur);
		if (writer->state.statement == statement && writer->table->relid == RelationGetRelid(rel))
			return writer;
	}

	caller = MemoryContextSwitchTo(statement);
	writer = palloc0(sizeof(CedWriter));
	writer->state.statement = statement;
	writer->state.cid = cid;
	writer->latches = (CedLatches){.relid = RelationGetRelid(rel), .owner = CurrentResourceOwner};
	writer->subtransaction = GetCurrentSubTransactionId();
	writer->trigger_depth = trigger_depth();
	writer->table = ced_table_describe(rel);
	ced_table_check_own_rows(writer->table);
	writer->batch_context = AllocSetContextCreate(statement, "ced batch", ALLOCSET_DEFAULT_SIZES);
	writer->change_context = AllocSetContextCreate(statement, "ced changes", ALLOCSET_SMALL_SIZES);
	ced_dictionary_init(&writer->segment_numbers);
	writer->on_reset = (MemoryContextCallback){.func = deactivate, .arg = writer};
	MemoryContextRegisterResetCallback(statement, &writer->on_reset);
	dlist_push_head(&writers, &writer->link);
	writer->active = true;
	ced_trim_at_commit();
	MemoryContextSwitchTo(caller);
	return writer;
}

CedTable *
ced_writer_table(CedWriter *writer)
{
	return writer->table;
}

static void raise_conflict(const CedWriter *writer, const CedSegmentInfo *segment)
	__attribute__((noreturn));

static void
raise_conflict(const CedWriter *writer, const CedSegmentInfo *segment)
{
	if (writer->has_yielded)
		ced_raise_concurrent_update();

	/* What the transaction's snapshot still shows, another transaction has changed. */
	if (IsolationUsesXactSnapshot())
	{
		CedSegmentList *seen = ced_manifest_list(writer->table->relid, GetTransactionSnapshot());
		const CedSegmentInfo *same = ced_manifest_find(seen, segment);

		if (same != NULL)
			ced_raise_concurrent_update();
	}
	ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
			errmsg("tuple to be updated was already modified by an operation triggered by the "
				   "current command"),
			errhint("Consider using an AFTER trigger instead of a BEFORE trigger to propagate "
					"changes to other rows."));
}

static bool
overlap(const uint64 *a, const uint64 *b, uint32 nrows)
{
	for (size_t i = 0; a != NULL && i < CED_PIECES(nrows, 64); i++)
		if ((a[i] & b[i]) != 0)
			return true;
	return false;
}

static void
remember(const CedWriter *writer, const CedSegmentInfo *segment, const uint64 *rows)
{
	size_t bytes = CED_BITMAP_BYTES(segment->nrows);
	CedMemo memo = {.segment = segment->id,
					.deleted = palloc(bytes),
					.ndeleted = segment->ndeleted + pg_popcount((const char *) rows, (int) bytes),
					.ndeletions = segment->ndeletions + 1,
					.command = GetCurrentCommandId(false)};

	for (size_t i = 0; i < bytes / sizeof(uint64); i++)
		memo.deleted[i] = rows[i] | (segment->deleted != NULL ? segment->deleted[i] : 0);
	ced_memo_keep(&memo, bytes, writer->memo_mark);
	pfree(memo.deleted);
}

/* "current" is the manifest as it is now, which the writer lock keeps still. */
static void
publish_deletion(CedWriter *writer, const CedSegmentList *current, const Marks *marks,
				 const uint64 *rows)
{
	const CedSegmentInfo *segment = ced_manifest_find(current, &marks->segment);
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a deletion has marks */
	size_t bytes = CED_BITMAP_BYTES(marks->segment.nrows);
	bool all;

	if (segment == NULL)
		raise_conflict(writer, &marks->segment);
	if (overlap(segment->deleted, rows, segment->nrows))
		raise_conflict(writer, segment);

	/* A command cannot remove a manifest row that it has added. */
	all = segment->ndeleted + pg_popcount((const char *) rows, (int) bytes) == segment->nrows &&
		  (segment->own_command == InvalidCommandId || segment->own_command < writer->state.cid);
	if (!writer->state.expires)
		ced_followers_note(writer->table, segment, all && segment->ndeleted == 0 ? NULL : rows,
						   writer->state.cid);
	if (all)
		ced_manifest_remove(writer->table->relid, segment, writer->state.cid);

	/* A serializable reader from before a merge learns of us only by meeting this row. */
	if (!all || IsolationIsSerializable())
		ced_manifest_add_deletion(writer->table->relid, segment, rows, writer->state.cid);
	remember(writer, segment, rows);
}

static CedSegmentList *
list_current(CedWriter *writer, int64 low, int64 high)
{
	writer->memo_mark = ced_memo_begin(writer->table->relid);
	return ced_manifest_list_range(writer->table->relid, SnapshotSelf, low, high);
}

static void
publish(CedWriter *writer, Change *change, const CedSegmentList *current)
{
	/* Locks on manifest rows do not survive compaction, so readers lock the table too. */
	CheckForSerializableConflictIn(writer->table->rel, NULL, InvalidBlockNumber);
	if (change->added != NULL)
	{
		ced_manifest_add(writer->table->relid, &change->added->info, change->added->inline_bytes,
						 writer->state.cid);
		ced_followers_note(writer->table, &change->added->info, NULL, writer->state.cid);
	}
	else
		publish_deletion(writer, current, change->marks, change->rows);
	change->published_in = GetCurrentSubTransactionId();
	ced_table_changed(writer->table);
}

static void
publish_new(CedWriter *writer, Change change, const CedSegmentList *current)
{
	publish(writer, &change, current);
	if (!in_own_subtransaction(writer))
		writer->changes =
			lappend(writer->changes, memcpy(palloc(sizeof(Change)), &change, sizeof(Change)));
}

static void
republish_rolled_back(CedWriter *writer)
{
	ListCell *cell;

	foreach(cell, writer->changes)
	{
		Change *change = lfirst(cell);
		const CedSegmentInfo *segment = change->marks != NULL ? &change->marks->segment : NULL;

		if (change->published_in == InvalidSubTransactionId)
			publish(writer, change,
					segment != NULL ? list_current(writer, segment->max_time, segment->max_time)
									: NULL);
	}
}

/* The marks that are not published yet. */
static uint64 *
pending_rows(const Marks *marks)
{
	const CedSegmentInfo *segment = &marks->segment;
	int nwords = (int) CED_PIECES(segment->nrows, 64);
	uint64 *rows = palloc(nwords * sizeof(uint64));

	for (int i = 0; i < nwords; i++)
	{
		rows[i] = marks->whole ? ced_word_mask(i, 0, (int) segment->nrows) : marks->marked[i];
		if (segment->deleted != NULL)
			rows[i] &= ~segment->deleted[i];
		if (marks->published != NULL)
			rows[i] &= ~marks->published[i];
	}
	return rows;
}

static void
publish_marks(CedWriter *writer)
{
	int64 low = PG_INT64_MAX;
	int64 high = PG_INT64_MIN;
	CedSegmentList *current;
	List *claims = NIL;
	ListCell *cell;

	foreach(cell, writer->marks)
		if (((Marks *) lfirst(cell))->dirty)
		{
			low = Min(low, ((Marks *) lfirst(cell))->segment.max_time);
			high = Max(high, ((Marks *) lfirst(cell))->segment.max_time);
		}
	if (writer->has_yielded)
		claims = ced_manifest_claims(writer->table->relid, low, high, false);
	current = list_current(writer, low, high);

	foreach(cell, writer->marks)
	{
		Marks *marks = lfirst(cell);
		size_t bytes = CED_BITMAP_BYTES(marks->segment.nrows);
		uint64 *rows;

		if (!marks->dirty)
			continue;
		rows = pending_rows(marks);
		if (overlap(ced_claimed_rows(claims, &marks->segment), rows, marks->segment.nrows))
			ced_raise_concurrent_update();
		publish_new(writer, (Change){.marks = marks, .rows = rows}, current);
		marks->dirty = false;
		if (!marks->whole)
		{
			if (marks->published == NULL)
				marks->published = MemoryContextAlloc(writer->state.statement, bytes);
			memcpy(marks->published, marks->marked, bytes);
		}
		if (in_own_subtransaction(writer))
			pfree(rows);
	}
	writer->has_dirty_marks = false;
}

static void
publish_held(CedWriter *writer)
{
	ListCell *cell;

	foreach(cell, writer->marks)
	{
		Marks *marks = lfirst(cell);

		if (marks->has_new_held)
			ced_manifest_claim(writer->table->relid, &marks->segment, marks->held);
		marks->has_new_held &= !in_own_subtransaction(writer);
	}
}

/* Whether the batch is large, mostly numbers, and has the memory for batches to itself. */
static bool
is_long_load(const CedBatch *batch)
{
	return batch->nrows >= batch->max_rows / 16 &&
		   batch->string_bytes < ced_batch_memory(batch) / 4 &&
		   dlist_head_node(&writers) == dlist_tail_node(&writers);
}

static void
drop_batch(CedWriter *writer)
{
	const CedBatch *batch = writer->state.batch;

	if (writer->cells != NULL && !(ced_batch_full(batch) && is_long_load(batch)))
	{
		pfree(writer->cells);
		writer->cells = NULL;
	}
	writer->state.batch = NULL;
	writer->state.batches++;
	MemoryContextReset(writer->batch_context);
}

/* An error at any point leaves the unpublished changes as they were. */
void
ced_writer_flush(CedWriter *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->change_context);

	republish_rolled_back(writer);
	if (writer->has_dirty_marks && writer->has_yielded && !ced_latch_is_held(&writer->latches))
		ced_latch_take(&writer->latches, CED_WHOLE_TABLE, true);
	if (writer->has_dirty_marks)
		publish_marks(writer);
	if (writer->state.batch != NULL && writer->state.batch->nrows > 0)
	{
		publish_new(writer,
					(Change){.added = ced_store_batch(writer->table, writer->state.batch, false)},
					NULL);
		drop_batch(writer);
	}
	MemoryContextSwitchTo(caller);
	if (in_own_subtransaction(writer))
	{
		writer->changes = NIL;
		MemoryContextReset(writer->change_context);
	}
}

void
ced_writer_catch_up(CedWriter *writer)
{
	if (writer->changes != NIL)
		ced_writer_flush(writer);
}

void
ced_writer_finish(CedWriter *writer)
{
	ced_writer_flush(writer);
	publish_held(writer);
	writer->has_yielded |= ced_latch_is_held(&writer->latches);
	writer->state.releases++;
	ced_latch_release(&writer->latches);
}

void
ced_writer_latch(CedWriter *writer, uint32 series)
{
	if (ced_latch_take(&writer->latches, series, false))
		return;
	yield(writer->state.statement);
	ced_latch_take(&writer->latches, series, true);
}

bool
ced_writer_lock(CedWriter *writer)
{
	if (writer->state.locked)
		return false;
	if (!ced_lock_writers(writer->table->relid, RowExclusiveLock, false))
	{
		yield(writer->state.statement);
		ced_lock_writers(writer->table->relid, RowExclusiveLock, true);
	}
	return writer->state.locked = true;
}

void
ced_writer_wait(CedWriter *writer, TransactionId xid)
{
	yield(writer->state.statement);
	XactLockTableWait(xid, NULL, NULL, XLTW_None);
}

CedWriterState *
ced_writer_state(CedWriter *writer)
{
	return &writer->state;
}

void
ced_writer_flush_for_reader(Oid relid, Snapshot snapshot)
{
	dlist_iter iter;

	dlist_foreach(iter, &writers)
	{
		CedWriter *writer = dlist_container(CedWriter, link, iter.cur);

		if (writer->table->relid == relid && writer->state.cid < snapshot->curcid)
			ced_writer_flush(writer);
	}
}

int
ced_writer_count(Oid relid)
{
	int count = 0;
	dlist_iter iter;

	dlist_foreach(iter, &writers)
		count += dlist_container(CedWriter, link, iter.cur)->table->relid == relid;
	return count;
}

void
ced_writer_check_idle(Relation rel, const char *action)
{
	if (ced_writer_count(RelationGetRelid(rel)) > 0)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot run %s on \"%s\" while a statement is changing it", action,
					   RelationGetRelationName(rel)));
}

/* A COPY into many partitions has many writers, which share the memory of one. */
static void
flush_largest_if_crowded(const CedWriter *current)
{
	CedWriter *largest = NULL;
	size_t most = 0;
	size_t total = 0;
	dlist_iter iter;

	dlist_foreach(iter, &writers)
	{
		CedWriter *writer = dlist_container(CedWriter, link, iter.cur);
		size_t memory;

		if (writer->state.batch == NULL || writer->state.statement != current->state.statement)
			continue;
		memory = writer->cells != NULL ? CED_BATCH_BYTES : ced_batch_memory(writer->state.batch);
		total += memory;
		if (memory > most)
		{
			most = memory;
			largest = writer;
		}
	}
	if (total > CED_BATCH_BYTES)
		ced_writer_flush(largest);
}

void
ced_writer_insert(CedWriter *writer, TupleTableSlot *slot)
{
	/* Writers are compared whenever one has grown by this much. */
	const size_t growth_step = (size_t) 64 * 1024;
	CedTable *table = writer->table;
	size_t before;
	CedBatch *batch;

	ced_row_check(table, slot);
	ced_writer_catch_up(writer);
	if (writer->state.batch == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(writer->batch_context);

		writer->state.batch = ced_store_new_batch(table);
		if (writer->cells != NULL)
			ced_batch_move_to_cells(writer->state.batch, writer->cells);
		MemoryContextSwitchTo(caller);
	}
	batch = writer->state.batch;
	before = ced_batch_memory(batch);

	if (unlikely(batch->nrows == batch->capacity))
		ced_batch_reserve(batch, 1);
	ced_row_set(table, slot, batch);
	batch->nrows++;

	if (ced_batch_full(batch))
		ced_writer_flush(writer);
	else if (ced_batch_memory(batch) / growth_step != before / growth_step)
	{
		if (writer->cells == NULL && is_long_load(batch))
		{
			writer->cells = ced_batch_allocate_cells(batch, writer->state.statement);
			ced_batch_move_to_cells(batch, writer->cells);
		}
		flush_largest_if_crowded(writer);
	}
}

uint32
ced_writer_number_segment(CedWriter *writer, const CedSegmentInfo *segment)
{
	uint32 number = ced_dictionary_add(&writer->segment_numbers, &segment->id, sizeof(segment->id));

	if (number == (uint32) list_length(writer->marks))
	{
		MemoryContext caller = MemoryContextSwitchTo(writer->state.statement);
		Marks *marks = palloc0(sizeof(Marks));
		size_t bytes = CED_BITMAP_BYTES(segment->nrows);

		marks->segment = *segment;
		if (segment->deleted != NULL)
			marks->segment.deleted = memcpy(palloc(bytes), segment->deleted, bytes);
		writer->marks = lappend(writer->marks, marks);
		MemoryContextSwitchTo(caller);
	}
	return number;
}

bool
ced_writer_has_marked(const CedWriter *writer, uint32 number, uint32 row)
{
	const Marks *marks;

	if (number >= (uint32) list_length(writer->marks))
		elog(ERROR, "row identifier of an unknown segment");
	marks = list_nth(writer->marks, (int) number);
	return marks->whole || (marks->marked != NULL && ced_bit_test(marks->marked, row));
}

bool
ced_writer_delete(CedWriter *writer, uint32 number, uint32 row)
{
	Marks *marks;

	if (ced_writer_has_marked(writer, number, row))
		return false;
	marks = list_nth(writer->marks, (int) number);
	if (marks->marked == NULL)
		marks->marked =
			MemoryContextAllocZero(writer->state.statement, CED_BITMAP_BYTES(marks->segment.nrows));
	ced_bit_set(marks->marked, row);
	marks->dirty = writer->has_dirty_marks = true;
	return true;
}

void
ced_writer_hold(CedWriter *writer, uint32 number, uint32 row)
{
	Marks *marks = list_nth(writer->marks, (int) number);

	if (marks->held == NULL)
		marks->held =
			MemoryContextAllocZero(writer->state.statement, CED_BITMAP_BYTES(marks->segment.nrows));
	ced_bit_set(marks->held, row);
	marks->has_new_held = true;
}

bool
ced_writer_has_deleted(const CedWriter *writer, const CedSegmentInfo *segment, uint32 row)
{
	int number = ced_dictionary_find(&writer->segment_numbers, &segment->id, sizeof(segment->id));

	return number >= 0 && ced_writer_has_marked(writer, number, row);
}

uint32
ced_writer_delete_all(CedWriter *writer, uint32 number)
{
	Marks *marks = list_nth(writer->marks, (int) number);
	uint32 count = marks->segment.nrows - marks->segment.ndeleted;

	if (marks->whole)
		return 0;
	if (marks->marked != NULL)
		count -= pg_popcount((const char *) marks->marked, CED_BITMAP_BYTES(marks->segment.nrows));
	if (count > 0)
		marks->whole = marks->dirty = writer->has_dirty_marks = true;
	return count;
}
