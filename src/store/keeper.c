/*
 * keeper.c
 *		Latches a row's series, and looks for its key in the batch and in the segments.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/predicate.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "server/catalog.h"
#include "store/keeper.h"
#include "store/latch.h"
#include "store/row_lock.h"
#include "store/rows.h"

typedef struct Series
{
	uint32 latched_in; /* the writer's count of releases then, plus 1 */
	bool in_batch;
	int64 latest; /* of its rows there */
} Series;

/* A key within the batch */
typedef struct Place
{
	int64 time;
	int64 series;
} Place;

/* What the statement has done to a stored row */
typedef struct Event
{
	CedRowId id;
	enum
	{
		COLLIDED, /* an UPDATE has given another row its key */
		UPDATED,  /* after that, or to what it was */
	} kind;
} Event;

struct CedKeeper
{
	CedWriter *writer;
	CedWriterState *state;
	CedTable *table;
	CedFinder *snapshot_finder;
	const char *why_not_replace;
	CedDictionaryBuilder events;

	/* Of the last search */
	CedKey key;
	uint32 key_series;

	/* What follows is about the writer's batch of this number. */
	uint32 batch_number;
	MemoryContext batch_context;
	CedDictionaryBuilder series_numbers;
	StringInfoData series;	   /* a Series for each */
	StringInfoData row_series; /* a uint32 for each row */
	CedDictionaryBuilder
		rows; /* by Place.  Rows that come in order of time are added late, or never. */
};

static void
begin_batch(CedKeeper *keeper)
{
	MemoryContext caller = MemoryContextSwitchTo(keeper->batch_context);

	MemoryContextReset(keeper->batch_context);
	keeper->batch_number = keeper->state->batches;
	ced_dictionary_init(&keeper->series_numbers);
	ced_dictionary_init(&keeper->rows);
	initStringInfo(&keeper->series);
	initStringInfo(&keeper->row_series);
	MemoryContextSwitchTo(caller);
}

CedKeeper *
ced_keeper_get(CedWriter *writer)
{
	CedWriterState *state = ced_writer_state(writer);
	CedTable *table = ced_writer_table(writer);
	MemoryContext caller;
	CedKeeper *keeper;

	if (state->keeper != NULL || table->options.duplicates == CED_DUPLICATES_KEEP)
		return state->keeper;
	caller = MemoryContextSwitchTo(state->statement);
	keeper = palloc(sizeof(CedKeeper));
	*keeper = (CedKeeper){.writer = writer,
						  .state = state,
						  .table = table,
						  .batch_context = AllocSetContextCreate(state->statement, "ced keys",
																 ALLOCSET_DEFAULT_SIZES)};
	initStringInfo(&keeper->key.series);
	ced_dictionary_init(&keeper->events);
	begin_batch(keeper);
	MemoryContextSwitchTo(caller);
	return state->keeper = keeper;
}

void
ced_keeper_forbid_replacing(CedKeeper *keeper, const char *hint)
{
	keeper->why_not_replace = hint;
}

static inline Series *
current_series(const CedKeeper *keeper)
{
	return (Series *) keeper->series.data + keeper->key_series;
}

/* Returns false if the writer has flushed in the meantime. */
static bool
latch_series(CedKeeper *keeper)
{
	const StringInfoData *series = &keeper->key.series;
	Series unknown = {0};

	if (keeper->batch_number != keeper->state->batches)
		begin_batch(keeper);
	keeper->key_series = ced_dictionary_add(&keeper->series_numbers, series->data, series->len);
	if (keeper->key_series * sizeof(Series) == (size_t) keeper->series.len)
		CED_APPEND(&keeper->series, unknown);
	if (current_series(keeper)->latched_in != keeper->state->releases + 1)
		ced_writer_latch(
			keeper->writer,
			Max(hash_bytes((unsigned char *) series->data, series->len), CED_WHOLE_TABLE + 1));
	current_series(keeper)->latched_in = keeper->state->releases + 1;
	return keeper->batch_number == keeper->state->batches;
}

static int
find_in_batch(CedKeeper *keeper)
{
	const CedBatch *batch = keeper->state->batch;
	Place wanted = {keeper->key.time, keeper->key_series};

	if (!current_series(keeper)->in_batch || current_series(keeper)->latest < wanted.time)
		return -1;
	for (uint32 row = keeper->rows.dictionary.count; row < batch->nrows; row++)
	{
		Place place = {batch->columns[keeper->table->layout.time_column].numbers[row],
					   ((uint32 *) keeper->row_series.data)[row]};

		ced_dictionary_add(&keeper->rows, &place, sizeof(place));
	}
	Assert(keeper->rows.dictionary.count == batch->nrows);
	return ced_dictionary_find(&keeper->rows, &wanted, sizeof(wanted));
}

static void
note(CedKeeper *keeper, Event event)
{
	ced_dictionary_add(&keeper->events, &event, sizeof(event));
}

static bool
has_noted(const CedKeeper *keeper, Event event)
{
	return keeper != NULL && ced_dictionary_find(&keeper->events, &event, sizeof(event)) >= 0;
}

CedHolder
ced_keeper_find(CedKeeper *keeper, TupleTableSlot *slot)
{
	ced_row_check(keeper->table, slot);
	ced_key_of_slot(keeper->table, slot, &keeper->key);
	ced_writer_catch_up(keeper->writer);
	for (;;)
	{
		CedFound stored;
		CommandId command;
		int row;

		CHECK_FOR_INTERRUPTS();
		if (!latch_series(keeper))
			continue;
		if ((row = find_in_batch(keeper)) >= 0)
			return (CedHolder){.exists = true, .is_new = true, .stored.row = row};
		stored = ced_finder_find(ced_writer_finder(keeper->writer), &keeper->key);
		if (TransactionIdIsValid(stored.claimant))
		{
			/* The claim may be a merge's, which is better waited for by its lock. */
			if (stored.segment != NULL && ced_writer_lock(keeper->writer))
				ced_finder_forget(ced_writer_finder(keeper->writer));
			else
				ced_writer_wait(keeper->writer, stored.claimant);
			continue;
		}
		if (stored.segment == NULL ||
			ced_writer_has_deleted(keeper->writer, stored.segment, stored.row))
			return (CedHolder){0};
		PredicateLockRelation(keeper->table->rel, GetActiveSnapshot());
		command = stored.segment->own_command;
		return (CedHolder){.exists = true,
						   .is_new = command != InvalidCommandId && command >= keeper->state->cid,
						   .stored = stored};
	}
}

void
ced_keeper_add(CedKeeper *keeper, TupleTableSlot *slot)
{
	Series *series = current_series(keeper);

	Assert(keeper->batch_number == keeper->state->batches);
	series->latest = series->in_batch ? Max(series->latest, keeper->key.time) : keeper->key.time;
	series->in_batch = true;
	CED_APPEND(&keeper->row_series, keeper->key_series);
	ced_writer_insert(keeper->writer, slot);

	/* A long load lets others have their turn after each segment. */
	if (keeper->batch_number != keeper->state->batches)
		ced_writer_finish(keeper->writer);
}

static CedRowId
id_of(const CedKeeper *keeper, const CedFound *found)
{
	return (CedRowId){ced_writer_number_segment(keeper->writer, found->segment), found->row};
}

static bool
is_same_row(CedRowId a, CedRowId b)
{
	return a.number == b.number && a.row == b.row;
}

/* Where the transaction's snapshot, if it has one, shows the key that was just found. */
static CedRowId
find_seen(CedKeeper *keeper, const CedHolder *holder)
{
	CedFound seen;

	if (!IsolationUsesXactSnapshot() || holder->stored.segment->own_command != InvalidCommandId)
		return id_of(keeper, &holder->stored);
	if (keeper->snapshot_finder == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(keeper->state->statement);

		keeper->snapshot_finder = ced_finder_create(keeper->table, GetActiveSnapshot());
		MemoryContextSwitchTo(caller);
	}
	seen = ced_finder_find(keeper->snapshot_finder, &keeper->key);
	if (seen.segment == NULL)
		ced_raise_concurrent_update();
	return id_of(keeper, &seen);
}

/*
 * The row that was seen must lead to the one that has the key.  Even under our latch that one may
 * have gone since the search, if its deleter had locked it earlier; it then counts as deleted.
 */
static CedRowState
follow(CedKeeper *keeper, CedHolder *holder, CedStrength least, TransactionId *claimant)
{
	CedRowId stored = id_of(keeper, &holder->stored);
	CedRowState state;

	holder->trail.seen = find_seen(keeper, holder);
	state = ced_row_follow(keeper->writer, &holder->trail, least, claimant);
	if (state == CED_ROW_BUSY ||
		(state == CED_ROW_FREE &&
		 (!keeper->state->locked || is_same_row(holder->trail.now, stored))))
		return state;
	if (IsolationUsesXactSnapshot())
		ced_raise_concurrent_update();
	return CED_ROW_DELETED;
}

bool
ced_keeper_lock(CedKeeper *keeper, CedHolder *holder)
{
	TransactionId claimant;
	CedRowState state;

	Assert(holder->stored.segment != NULL);
	if (ced_writer_lock(keeper->writer))
		return false;
	state = follow(keeper, holder, CED_SHARED, &claimant);
	if (state == CED_ROW_BUSY)
		ced_writer_wait(keeper->writer, claimant);
	else if (state == CED_ROW_FREE)
		ced_writer_hold(keeper->writer, holder->trail.now, CED_EXCLUSIVE);
	return state == CED_ROW_FREE;
}

void
ced_keeper_check_visible(CedKeeper *keeper, const CedHolder *holder)
{
	CedHolder copy = *holder;
	TransactionId claimant;

	if (IsolationUsesXactSnapshot() && holder->stored.segment != NULL)
		follow(keeper, &copy, CED_ADDED, &claimant);
}

bool
ced_keeper_has_updated(CedWriter *writer, CedRowId id)
{
	const CedKeeper *keeper = ced_writer_state(writer)->keeper;

	return has_noted(keeper, (Event){id, UPDATED}) ||
		   (ced_writer_has_marked(writer, id) && !has_noted(keeper, (Event){id, COLLIDED}));
}

void
ced_keeper_leave_unchanged(CedKeeper *keeper, CedRowId id)
{
	note(keeper, (Event){id, UPDATED});
	ced_writer_hold(keeper->writer, id, CED_REWRITTEN);
}

/* Returns false if the row that has the key wins. */
static bool
may_write(const CedKeeper *keeper, const CedHolder *holder, TupleTableSlot *slot,
		  CedDuplicates duplicates)
{
	if (!holder->exists)
		return true;
	if (duplicates == CED_DUPLICATES_ERROR)
		ced_key_report_duplicate(keeper->table, slot, NULL);
	if (duplicates == CED_DUPLICATES_REPLACE && keeper->why_not_replace != NULL)
		ced_key_report_duplicate(keeper->table, slot, keeper->why_not_replace);
	return duplicates == CED_DUPLICATES_REPLACE;
}

/* A stored row that has the key is locked.  "old" is the row that this one succeeds, or NULL. */
static void
write_row(CedKeeper *keeper, const CedHolder *holder, const CedRowTrail *old, TupleTableSlot *slot)
{
	CedBatch *batch = keeper->state->batch;
	bool is_in_batch = holder->exists && holder->stored.segment == NULL;

	if (holder->stored.segment != NULL)
		ced_writer_delete_locked(keeper->writer, &holder->trail);
	if (old != NULL)
	{
		ced_writer_delete_locked(keeper->writer, old);
		ced_writer_succeed(keeper->writer, old->now,
						   is_in_batch ? holder->stored.row : CED_NEXT_ROW);
	}
	if (!is_in_batch)
	{
		ced_keeper_add(keeper, slot);
		return;
	}
	ced_batch_reserve(batch, 1);
	ced_row_set(keeper->table, slot, batch);
	ced_batch_move_row(batch, batch->nrows, holder->stored.row);
}

static bool
is_resent(const CedKeeper *keeper, const CedHolder *holder, TupleTableSlot *slot)
{
	uint32 row = holder->stored.row;

	if (!holder->exists)
		return false;
	if (holder->stored.segment == NULL)
		return ced_row_is_same(keeper->table, slot, keeper->state->batch, row);
	return ced_row_is_same(keeper->table, slot, ced_key_index_page(holder->stored.index, row),
						   row % CED_PAGE_ROWS);
}

bool
ced_keeper_insert(CedWriter *writer, TupleTableSlot *slot, CedDuplicates duplicates)
{
	CedKeeper *keeper = ced_keeper_get(writer);
	CedHolder holder;

	if (keeper == NULL)
	{
		ced_writer_insert(writer, slot);
		return true;
	}
	do
	{
		bool resent;

		holder = ced_keeper_find(keeper, slot);
		resent = duplicates == CED_DUPLICATES_REPLACE && is_resent(keeper, &holder, slot);
		if (resent || !may_write(keeper, &holder, slot, duplicates))
		{
			ced_keeper_check_visible(keeper, &holder);
			return resent;
		}
	} while (holder.stored.segment != NULL && !ced_keeper_lock(keeper, &holder));
	write_row(keeper, &holder, holder.stored.segment != NULL ? &holder.trail : NULL, slot);
	return true;
}

/* Finds the row that has the new key, unless that is the updated one.  False asks for a retry. */
static bool
find_other(CedKeeper *keeper, const CedRowTrail *old, TupleTableSlot *slot, CedHolder *holder)
{
	ced_writer_lock(keeper->writer);
	*holder = ced_keeper_find(keeper, slot);
	if (holder->stored.segment != NULL && is_same_row(id_of(keeper, &holder->stored), old->now))
		*holder = (CedHolder){0};
	return keeper->state->locked;
}

/*
 * When times are shifted, a row collides with one whose turn is yet to come.  If it
 * has replaced that one, nothing is lost: the other is written under its new key all
 * the same.  If it has given way, it would stay behind for no lasting reason.
 */
bool
ced_keeper_update(CedWriter *writer, const CedRowTrail *old, TupleTableSlot *slot,
				  CedDuplicates duplicates)
{
	CedKeeper *keeper = ced_keeper_get(writer);
	CedHolder holder;
	bool writes;

	if (keeper == NULL)
	{
		ced_writer_delete_locked(writer, old);
		ced_writer_succeed(writer, old->now, CED_NEXT_ROW);
		ced_writer_insert(writer, slot);
		return true;
	}
	for (;;)
	{
		if (!find_other(keeper, old, slot, &holder))
			continue;
		writes = may_write(keeper, &holder, slot, duplicates);
		if (!writes || holder.stored.segment == NULL || ced_keeper_lock(keeper, &holder))
			break;
	}
	if (has_noted(keeper, (Event){old->now, COLLIDED}))
	{
		if (duplicates == CED_DUPLICATES_IGNORE && !holder.exists)
			ereport(ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
					errmsg("UPDATE gives a row of table \"%s\" the key of one that it also moves",
						   RelationGetRelationName(keeper->table->rel)),
					errhint("Delete the rows with RETURNING, and insert the new ones."));
		note(keeper, (Event){old->now, UPDATED});
	}
	if (holder.stored.segment != NULL)
		note(keeper, (Event){writes ? holder.trail.now : id_of(keeper, &holder.stored), COLLIDED});
	if (writes)
		write_row(keeper, &holder, old, slot);
	else
		ced_keeper_check_visible(keeper, &holder);
	return writes;
}
