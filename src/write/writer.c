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
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/predicate.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "lock/lock.h"
#include "lock/successors.h"
#include "server/catalog.h"
#include "server/trim.h"
#include "store/change_count.h"
#include "store/removal.h"
#include "store/segments.h"
#include "write/rollup_changes.h"
#include "write/rows.h"
#include "write/writer.h"

/* The rows of one segment that the statement deletes */
typedef struct Marks
{
	CedSegmentInfo segment;
	uint64 *marked;	   /* by this statement */
	uint64 *published; /* the part of "marked" that is in the manifest, or NULL */
	bool whole;		   /* every live row is marked, and "marked" is not kept */
	bool dirty;
	bool is_replaced;		   /* by a merge, so the marks are only for our own snapshot */
	uint64 *held[CED_DELETED]; /* locks that are not published yet, by their strength */
} Marks;

/* A row of the batch, and the one that it takes the place of */
typedef struct Succession
{
	CedRowId old;
	uint32 batch_row;
} Succession;

/* A new segment or some deleted rows, published from an inner subtransaction. */
typedef struct Change
{
	SubTransactionId published_in; /* invalid after a rollback */
	CedSegmentInfo *added;
	CedPredecessors *predecessors; /* of its rows, or NULL */
	Marks *marks;
	uint64 *rows;
} Change;

struct CedWriter
{
	CedWriter *next;
	MemoryContextCallback on_reset;
	bool modifies; /* or else it only locks, and has a subtransaction only while it has latches */
	SubTransactionId subtransaction;
	int trigger_depth;
	CedTable *table;

	MemoryContext batch_context;
	CedCells *cells; /* for the batches of a long load */
	StringInfo successions;

	CedDictionaryBuilder segment_numbers; /* by segment id */
	List *marks;
	bool has_dirty_marks;
	List *holding; /* the marks that have something in "held" */

	MemoryContext change_context;
	List *changes;

	uint64 disturbances; /* from before the last listing */
	CedLatches latches;
	CedKeyLookup *lookup;
	CedChangeCount change_count; /* that the lookup knows */
	bool has_new_latch;			 /* so what others have written since may matter */
	CedWriterState state;
};

/* Of the statements now running in this process, the newest first */
static CedWriter *writers = NULL;

#define foreach_writer(writer)                                                                     \
	for (CedWriter *writer = writers; (writer) != NULL; (writer) = (writer)->next)

static void
deactivate(void *arg)
{
	CedWriter **link = &writers;

	while (*link != NULL && *link != arg)
		link = &(*link)->next;
	if (*link != NULL)
		*link = (*link)->next;
}

/* A failed statement's memory may linger, but its rows must never be published. */
static void
at_subtransaction_event(SubXactEvent event, SubTransactionId ending, SubTransactionId parent,
						void *arg)
{
	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;
	foreach_writer(writer)
	{
		if (writer->subtransaction >= ending)
			deactivate(writer);
		else
			foreach_ptr(Change, change, writer->changes)
				if (change->published_in >= ending)
					change->published_in = InvalidSubTransactionId;
	}
}

static void
at_transaction_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_ABORT)
		writers = NULL;
}

static bool
in_own_subtransaction(const CedWriter *writer)
{
	return GetCurrentSubTransactionId() == writer->subtransaction;
}

static bool
holds_others_up(const CedWriter *writer)
{
	return writer->state.locked || ced_latch_is_held(&writer->latches);
}

void
ced_writers_yield(MemoryContext statement)
{
	foreach_writer(writer)
		if (writer->state.statement == statement && holds_others_up(writer))
			ced_writer_finish(writer);
}

/* The statements that have called ours yield too, unless a rollback could undo that alone. */
static void
yield_to_wait(const CedWriter *waiter)
{
	foreach_writer(writer)
		if (holds_others_up(writer) &&
			(writer->state.statement == waiter->state.statement || in_own_subtransaction(writer)))
			ced_writer_finish(writer);
}

static int
trigger_depth(void)
{
	return DatumGetInt32(OidFunctionCall0(F_PG_TRIGGER_DEPTH));
}

void
ced_writers_before_statement(void)
{
	foreach_writer(writer)
		if (writer->state.copies && trigger_depth() > writer->trigger_depth &&
			in_own_subtransaction(writer) && holds_others_up(writer))
			ced_writer_finish(writer);
}

void
ced_writer_init(void)
{
	RegisterSubXactCallback(at_subtransaction_event, NULL);
	RegisterXactCallback(at_transaction_event, NULL);
}

CedWriter *
ced_writer_get_for_locks(Relation rel, MemoryContext statement, CommandId cid)
{
	MemoryContext caller;
	CedWriter *writer;

	foreach_writer(known)
		if (known->state.statement == statement && known->table->relid == RelationGetRelid(rel))
			return known;

	caller = MemoryContextSwitchTo(statement);
	writer = palloc0(sizeof(CedWriter));
	writer->state.statement = statement;
	writer->state.cid = cid;
	writer->latches = (CedLatches){.relid = RelationGetRelid(rel), .owner = CurrentResourceOwner};
	writer->trigger_depth = trigger_depth();
	writer->table = ced_table_describe(rel);
	ced_table_check_own_rows(writer->table);
	writer->batch_context = AllocSetContextCreate(statement, "ced batch", ALLOCSET_DEFAULT_SIZES);
	writer->change_context = AllocSetContextCreate(statement, "ced changes", ALLOCSET_SMALL_SIZES);
	ced_dictionary_init(&writer->segment_numbers);
	writer->on_reset = (MemoryContextCallback){.func = deactivate, .arg = writer};
	MemoryContextRegisterResetCallback(statement, &writer->on_reset);
	writer->next = writers;
	writers = writer;
	ced_trim_at_commit();
	MemoryContextSwitchTo(caller);
	return writer;
}

CedWriter *
ced_writer_get(Relation rel, MemoryContext statement, CommandId cid)
{
	CedWriter *writer = ced_writer_get_for_locks(rel, statement, cid);

	if (!writer->modifies)
		writer->subtransaction = GetCurrentSubTransactionId();
	writer->modifies = true;
	return writer;
}

CedTable *
ced_writer_table(CedWriter *writer)
{
	return writer->table;
}

void
ced_raise_triggered_change(void)
{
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

/* "current" is the manifest as it is now, which the writer lock keeps still. */
static void
publish_deletion(CedWriter *writer, const CedSegmentList *current, const Marks *marks,
				 const uint64 *rows)
{
	const CedSegmentInfo *segment = ced_manifest_find(current, &marks->segment);
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a deletion has marks */
	size_t bytes = CED_BITMAP_BYTES(marks->segment.nrows);
	uint64 gone = pg_popcount((const char *) rows, (int) bytes);
	bool all;

	if (!writer->state.expires)
		ced_removal_note(writer->table, &marks->segment);
	if (marks->is_replaced)
	{
		ced_manifest_add_deletion(writer->table->relid, &marks->segment, rows, writer->state.cid);
		return;
	}
	if (segment == NULL || overlap(segment->deleted, rows, segment->nrows))
	{
		if (writer->state.expires)
			ced_raise_concurrent_update();
		ced_raise_triggered_change();
	}

	/*
	 * A transaction's snapshot may still show what others have deleted.  And a command cannot
	 * remove a manifest row that it has added.
	 */
	all = gone + (IsolationUsesXactSnapshot() ? 0 : segment->ndeleted) == segment->nrows &&
		  (segment->own_command == InvalidCommandId || segment->own_command < writer->state.cid);
	if (!writer->state.expires)
		ced_changes_note(writer->table, segment, all && segment->ndeleted == 0 ? NULL : rows,
						 writer->state.cid);
	if (all)
		ced_manifest_remove(writer->table->relid, segment, writer->state.cid);

	/*
	 * Our snapshot may see the manifest row from before the segment went cold, and a
	 * serializable reader from before a merge learns of us only by meeting this row.
	 */
	if (!all || IsolationUsesXactSnapshot())
		ced_manifest_add_deletion(writer->table->relid, segment, rows, writer->state.cid);
	ced_manifest_cache_deletions(segment, rows, writer->disturbances);
}

static CedSegmentList *
list_current(CedWriter *writer, int64 low, int64 high)
{
	writer->disturbances = ced_change_count_disturbances(writer->table->relid);

	/* Another writer's commit would change what is deleted, and be no disturbance. */
	if (IsolationUsesXactSnapshot() || ced_has_other_writers(writer->table->relid))
		writer->disturbances = CED_UNCACHED;
	return ced_manifest_list_range(writer->table->relid, SnapshotSelf, low, high);
}

static void
publish(CedWriter *writer, Change *change, const CedSegmentList *current)
{
	/* Locks on manifest rows do not survive compaction, so readers lock the table too. */
	CheckForSerializableConflictIn(writer->table->rel, NULL, InvalidBlockNumber);
	if (change->added != NULL)
	{
		ced_manifest_add(writer->table->relid, change->added, change->added->bytes,
						 writer->state.cid);
		ced_changes_note(writer->table, change->added, NULL, writer->state.cid);
		ced_changes_note_written(writer->table, change->added, writer->state.cid);
		if (change->predecessors != NULL)
			ced_predecessors_publish(change->predecessors, writer->table->relid, change->added,
									 true);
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
	foreach_ptr(Change, change, writer->changes)
	{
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

	foreach_ptr(Marks, marks, writer->marks)
		if (marks->dirty)
		{
			low = Min(low, marks->segment.max_time);
			high = Max(high, marks->segment.max_time);
		}
	if (writer->state.expires)
		claims = ced_claims_read(writer->table->relid, low, high, false);
	current = list_current(writer, low, high);

	foreach_ptr(Marks, marks, writer->marks)
	{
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

/* A row that the statement has deleted needs no other lock. */
static void
publish_held(CedWriter *writer, Marks *marks, CedStrength strength)
{
	uint64 *rows = marks->held[strength];
	uint64 any = 0;

	for (size_t i = 0; !marks->whole && i < CED_PIECES(marks->segment.nrows, 64); i++)
		any |= rows[i] &= marks->marked != NULL ? ~marks->marked[i] : PG_UINT64_MAX;
	if (any != 0)
		ced_claims_add(writer->table->relid, &marks->segment, rows, strength);
	marks->held[strength] = NULL;
	pfree(rows);
}

static Change
store_batch(CedWriter *writer)
{
	const StringInfoData *successions = writer->successions;
	CedBatch *batch = writer->state.batch;
	uint32 *places = successions != NULL
						 ? MemoryContextAlloc(writer->batch_context, batch->nrows * sizeof(uint32))
						 : NULL;
	Change change = {.added = ced_store_batch(writer->table, batch, false, places)};

	if (successions == NULL)
		return change;
	change.predecessors = ced_predecessors_create();
	for (const Succession *next = (Succession *) successions->data;
		 (char *) next < successions->data + successions->len; next++)
	{
		Assert(next->batch_row < batch->nrows);
		ced_predecessors_add(change.predecessors, ced_writer_segment(writer, next->old.number),
							 next->old.row, places[next->batch_row]);
	}
	return change;
}

/* Whether the batch is large, mostly numbers, and has the memory for batches to itself. */
static bool
is_long_load(const CedBatch *batch)
{
	return batch->nrows >= batch->max_rows / 16 &&
		   batch->string_bytes < ced_batch_memory(batch) / 4 && writers != NULL &&
		   writers->next == NULL;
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
	writer->successions = NULL;
	writer->state.batches++;
	MemoryContextReset(writer->batch_context);
}

/* An error at any point leaves the unpublished changes as they were. */
void
ced_writer_flush(CedWriter *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->change_context);

	republish_rolled_back(writer);
	if (writer->has_dirty_marks)
		publish_marks(writer);
	if (writer->state.batch != NULL && writer->state.batch->nrows > 0)
	{
		publish_new(writer, store_batch(writer), NULL);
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
	foreach_ptr(Marks, marks, writer->holding)
		for (CedStrength strength = CED_SHARED; strength < CED_DELETED; strength++)
			if (marks->held[strength] != NULL)
				publish_held(writer, marks, strength);
	list_free(writer->holding);
	writer->holding = NIL;

	writer->state.releases++;
	ced_latch_release(&writer->latches);
	if (writer->state.locked)
		ced_unlock_for_rows(writer->table->relid, writer->latches.owner);
	writer->state.locked = false;
	if (!writer->modifies)
		writer->subtransaction = InvalidSubTransactionId;
}

bool
ced_writer_end(CedWriter *writer)
{
	ced_writer_finish(writer);
	if (writer->lookup != NULL)
		ced_key_lookup_forget(writer->lookup);
	return writer->lookup != NULL;
}

/* If the subtransaction fails, the latches go with it. */
static void
note_latch(CedWriter *writer)
{
	writer->has_new_latch = true;
	if (!writer->modifies)
		writer->subtransaction = GetCurrentSubTransactionId();
}

static int
count_series_latches(void)
{
	int count = 0;

	foreach_writer(writer)
		count += writer->latches.nseries;
	return count;
}

void
ced_writer_latch(CedWriter *writer, uint32 series)
{
	if (writer->latches.whole)
		return;
	if (series != CED_WHOLE_TABLE && count_series_latches() >= CED_MAX_SERIES_LATCHES)
		series = CED_WHOLE_TABLE;
	if (!ced_latch_take(&writer->latches, series, false))
	{
		yield_to_wait(writer);
		ced_latch_take(&writer->latches, series, true);
	}
	note_latch(writer);
}

bool
ced_writer_lock(CedWriter *writer)
{
	if (writer->state.locked)
		return false;
	if (!ced_lock_for_rows(writer->table->relid, writer->latches.owner, false))
	{
		yield_to_wait(writer);
		ced_lock_for_rows(writer->table->relid, writer->latches.owner, true);
	}
	note_latch(writer);
	return writer->state.locked = true;
}

void
ced_writer_wait(CedWriter *writer, TransactionId xid)
{
	yield_to_wait(writer);
	XactLockTableWait(xid, NULL, NULL, XLTW_None);
	ced_key_lookup_forget(writer->lookup);
}

/* A trigger or a function meets the rows that its statement has written so far. */
static void
flush_others(const CedWriter *current)
{
	foreach_writer(writer)
		if (writer != current && writer->modifies && writer->table->relid == current->table->relid)
			ced_writer_flush(writer);
}

CedKeyLookup *
ced_writer_lookup(CedWriter *writer)
{
	CedChangeCount now;

	if (writer->lookup == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(writer->state.statement);

		writer->lookup = ced_key_lookup_create(writer->table, NULL);
		MemoryContextSwitchTo(caller);
	}
	if (writer->has_new_latch)
		flush_others(writer);

	/* What others have written since our last latch is about other rows. */
	now = ced_change_count(writer->table->relid);
	now.others = writer->has_new_latch ? now.others : writer->change_count.others;
	if (memcmp(&now, &writer->change_count, sizeof(now)) != 0)
		ced_key_lookup_forget(writer->lookup);
	writer->change_count = now;
	writer->has_new_latch = false;
	return writer->lookup;
}

CedWriterState *
ced_writer_state(CedWriter *writer)
{
	return &writer->state;
}

void
ced_writer_flush_for_reader(Oid relid, Snapshot snapshot)
{
	foreach_writer(writer)
		if (writer->table->relid == relid && writer->state.cid < snapshot->curcid)
			ced_writer_flush(writer);
}

int
ced_writer_count(Oid relid)
{
	int count = 0;

	foreach_writer(writer)
		count += writer->modifies && writer->table->relid == relid;
	return count;
}

bool
ced_writer_is_alone(const CedWriter *writer)
{
	foreach_writer(other)
		if (other != writer && other->table->relid == writer->table->relid)
			return false;
	return true;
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

	foreach_writer(writer)
	{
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
		marks->segment.attnums = NULL;
		marks->segment.bytes = NULL;
		if (segment->deleted != NULL)
			marks->segment.deleted = memcpy(palloc(bytes), segment->deleted, bytes);
		writer->marks = lappend(writer->marks, marks);
		MemoryContextSwitchTo(caller);
	}
	return number;
}

static Marks *
marks_of(const CedWriter *writer, uint32 number)
{
	if (number >= (uint32) list_length(writer->marks))
		elog(ERROR, "row identifier of an unknown segment");
	return list_nth(writer->marks, (int) number);
}

const CedSegmentInfo *
ced_writer_segment(const CedWriter *writer, uint32 number)
{
	return &marks_of(writer, number)->segment;
}

static bool
is_marked(const Marks *marks, uint32 row)
{
	return marks->whole || (marks->marked != NULL && ced_bit_test(marks->marked, row));
}

bool
ced_writer_has_marked(const CedWriter *writer, CedRowId id)
{
	const Marks *marks = marks_of(writer, id.number);

	return !marks->is_replaced && is_marked(marks, id.row);
}

static void
set_row(const CedWriter *writer, const Marks *marks, uint64 **rows, uint32 row)
{
	Assert(row < marks->segment.nrows);
	if (*rows == NULL)
		*rows =
			MemoryContextAllocZero(writer->state.statement, CED_BITMAP_BYTES(marks->segment.nrows));
	ced_bit_set(*rows, row);
}

bool
ced_writer_delete(CedWriter *writer, uint32 number, uint32 row)
{
	Marks *marks = marks_of(writer, number);

	Assert(writer->modifies);
	if (is_marked(marks, row))
		return false;
	set_row(writer, marks, &marks->marked, row);
	marks->dirty = writer->has_dirty_marks = true;
	return true;
}

bool
ced_writer_delete_locked(CedWriter *writer, const CedRowTrail *trail)
{
	/* A trigger may have made the writer yield since it locked the row. */
	ced_writer_lock(writer);

	/* The transaction's later statements will still look where the row was. */
	if (IsolationUsesXactSnapshot() && trail->seen.number != trail->now.number)
	{
		Assert(!trail->updated);
		marks_of(writer, trail->seen.number)->is_replaced = true;
		ced_writer_delete(writer, trail->seen.number, trail->seen.row);
	}
	return ced_writer_delete(writer, trail->now.number, trail->now.row);
}

void
ced_writer_succeed(CedWriter *writer, CedRowId old, uint32 batch_row)
{
	Succession succession = {old, batch_row};

	Assert(ced_writer_has_marked(writer, old));
	if (batch_row == CED_NEXT_ROW)
	{
		ced_writer_catch_up(writer);
		succession.batch_row = writer->state.batch != NULL ? writer->state.batch->nrows : 0;
	}
	if (writer->successions == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(writer->batch_context);

		writer->successions = makeStringInfo();
		MemoryContextSwitchTo(caller);
	}
	CED_APPEND(writer->successions, succession);
}

void
ced_writer_hold(CedWriter *writer, CedRowId id, CedStrength strength)
{
	Marks *marks = marks_of(writer, id.number);

	/* Others get at our own segment only after the commit, but then older snapshots do too. */
	Assert(strength < CED_DELETED);
	if (marks->segment.own_command != InvalidCommandId && strength != CED_REWRITTEN)
		return;
	if (marks->held[strength] == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(writer->state.statement);

		writer->holding = lappend(writer->holding, marks);
		MemoryContextSwitchTo(caller);
	}
	set_row(writer, marks, &marks->held[strength], id.row);
}

bool
ced_writer_has_deleted(const CedWriter *writer, const CedSegmentInfo *segment, uint32 row)
{
	int number = ced_dictionary_find(&writer->segment_numbers, &segment->id, sizeof(segment->id));

	return number >= 0 && ced_writer_has_marked(writer, (CedRowId){number, row});
}

uint32
ced_writer_delete_all(CedWriter *writer, uint32 number)
{
	Marks *marks = list_nth(writer->marks, (int) number);
	uint32 count = ced_live_rows(&marks->segment);

	if (marks->whole)
		return 0;
	if (marks->marked != NULL)
		count -= pg_popcount((const char *) marks->marked, CED_BITMAP_BYTES(marks->segment.nrows));
	if (count > 0)
		marks->whole = marks->dirty = writer->has_dirty_marks = true;
	return count;
}
