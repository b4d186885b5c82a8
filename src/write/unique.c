/*
 * unique.c
 *		Latches a row's series, and looks for its key in the batch and in the segments.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/predicate.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "lock/lock.h"
#include "server/catalog.h"
#include "write/row_lock.h"
#include "write/rows.h"
#include "write/unique.h"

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

struct CedUnique
{
	CedWriter *writer;
	CedWriterState *state;
	CedTable *table;
	CedKeyLookup *snapshot_lookup;
	const char *why_not_replace;
	CedDictionaryBuilder events;

	/* Of the last search */
	CedKey key;
	uint32 key_series;
	bool awaited_locker; /* of the row that it found, so the next search is for the same key */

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
begin_batch(CedUnique *unique)
{
	MemoryContext caller = MemoryContextSwitchTo(unique->batch_context);

	MemoryContextReset(unique->batch_context);
	unique->batch_number = unique->state->batches;
	ced_dictionary_init(&unique->series_numbers);
	ced_dictionary_init(&unique->rows);
	initStringInfo(&unique->series);
	initStringInfo(&unique->row_series);
	MemoryContextSwitchTo(caller);
}

CedUnique *
ced_unique_get(CedWriter *writer)
{
	CedWriterState *state = ced_writer_state(writer);
	CedTable *table = ced_writer_table(writer);
	MemoryContext caller;
	CedUnique *unique;

	if (state->unique != NULL || table->options.duplicates == CED_DUPLICATES_KEEP)
		return state->unique;
	caller = MemoryContextSwitchTo(state->statement);
	unique = palloc(sizeof(CedUnique));
	*unique = (CedUnique){.writer = writer,
						  .state = state,
						  .table = table,
						  .batch_context = AllocSetContextCreate(state->statement, "ced keys",
																 ALLOCSET_DEFAULT_SIZES)};
	initStringInfo(&unique->key.series);
	ced_dictionary_init(&unique->events);
	begin_batch(unique);
	MemoryContextSwitchTo(caller);
	return state->unique = unique;
}

void
ced_unique_forbid_replacing(CedUnique *unique, const char *hint)
{
	unique->why_not_replace = hint;
}

static inline Series *
current_series(const CedUnique *unique)
{
	return (Series *) unique->series.data + unique->key_series;
}

/* Returns false if the writer has flushed in the meantime. */
static bool
latch_series(CedUnique *unique)
{
	const StringInfoData *series = &unique->key.series;
	Series unknown = {0};

	if (unique->batch_number != unique->state->batches)
		begin_batch(unique);
	unique->key_series = ced_dictionary_add(&unique->series_numbers, series->data, series->len);
	if (unique->key_series * sizeof(Series) == (size_t) unique->series.len)
		CED_APPEND(&unique->series, unknown);
	if (current_series(unique)->latched_in != unique->state->releases + 1)
		ced_writer_latch(
			unique->writer,
			Max(hash_bytes((unsigned char *) series->data, series->len), CED_WHOLE_TABLE + 1));
	current_series(unique)->latched_in = unique->state->releases + 1;
	return unique->batch_number == unique->state->batches;
}

static int
find_in_batch(CedUnique *unique)
{
	const CedBatch *batch = unique->state->batch;
	Place wanted = {unique->key.time, unique->key_series};

	if (!current_series(unique)->in_batch || current_series(unique)->latest < wanted.time)
		return -1;
	for (uint32 row = unique->rows.dictionary.count; row < batch->nrows; row++)
	{
		Place place = {batch->columns[unique->table->layout.time_column].numbers[row],
					   ((uint32 *) unique->row_series.data)[row]};

		ced_dictionary_add(&unique->rows, &place, sizeof(place));
	}
	Assert(unique->rows.dictionary.count == batch->nrows);
	return ced_dictionary_find(&unique->rows, &wanted, sizeof(wanted));
}

static void
note(CedUnique *unique, Event event)
{
	ced_dictionary_add(&unique->events, &event, sizeof(event));
}

static bool
has_noted(const CedUnique *unique, Event event)
{
	return unique != NULL && ced_dictionary_find(&unique->events, &event, sizeof(event)) >= 0;
}

CedHolder
ced_unique_find(CedUnique *unique, TupleTableSlot *slot)
{
	bool awaited_locker = unique->awaited_locker;

	unique->awaited_locker = false;
	ced_row_check(unique->table, slot);
	ced_key_of_slot(unique->table, slot, &unique->key);
	ced_writer_catch_up(unique->writer);
	for (;;)
	{
		CedFound stored;
		CommandId command;
		int row;

		CHECK_FOR_INTERRUPTS();
		if (!latch_series(unique))
			continue;
		if ((row = find_in_batch(unique)) >= 0)
			return (CedHolder){.exists = true, .is_new = true, .stored.row = row};
		stored = ced_key_lookup_find(ced_writer_lookup(unique->writer), &unique->key);
		if (TransactionIdIsValid(stored.claimant))
		{
			/* The claim may be a merge's, which is better waited for by its lock. */
			if (stored.segment != NULL && ced_writer_lock(unique->writer))
				ced_key_lookup_forget(ced_writer_lookup(unique->writer));
			else
				ced_writer_wait(unique->writer, stored.claimant);
			continue;
		}
		if (stored.segment == NULL ||
			ced_writer_has_deleted(unique->writer, stored.segment, stored.row))
		{
			/* The locker has deleted the row, or given it another key. */
			if (awaited_locker && IsolationUsesXactSnapshot())
				ced_raise_concurrent_update();
			return (CedHolder){0};
		}
		PredicateLockRelation(unique->table->rel, GetActiveSnapshot());
		command = stored.segment->own_command;
		return (CedHolder){.exists = true,
						   .is_new = command != InvalidCommandId && command >= unique->state->cid,
						   .stored = stored};
	}
}

void
ced_unique_add(CedUnique *unique, TupleTableSlot *slot)
{
	Series *series = current_series(unique);

	Assert(unique->batch_number == unique->state->batches);
	series->latest = series->in_batch ? Max(series->latest, unique->key.time) : unique->key.time;
	series->in_batch = true;
	CED_APPEND(&unique->row_series, unique->key_series);
	ced_writer_insert(unique->writer, slot);

	/* A long load lets others have their turn after each segment. */
	if (unique->batch_number != unique->state->batches)
		ced_writer_finish(unique->writer);
}

static CedRowId
id_of(const CedUnique *unique, const CedFound *found)
{
	return (CedRowId){ced_writer_number_segment(unique->writer, found->segment), found->row};
}

static bool
is_same_row(CedRowId a, CedRowId b)
{
	return a.number == b.number && a.row == b.row;
}

/* Where the transaction's snapshot, if it has one, shows the key that was just found. */
static CedRowId
find_seen(CedUnique *unique, const CedHolder *holder)
{
	CedFound seen;

	if (!IsolationUsesXactSnapshot() || holder->stored.segment->own_command != InvalidCommandId)
		return id_of(unique, &holder->stored);
	if (unique->snapshot_lookup == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(unique->state->statement);

		unique->snapshot_lookup = ced_key_lookup_create(unique->table, GetActiveSnapshot());
		MemoryContextSwitchTo(caller);
	}
	seen = ced_key_lookup_find(unique->snapshot_lookup, &unique->key);
	if (seen.segment == NULL)
		ced_raise_concurrent_update();
	return id_of(unique, &seen);
}

/*
 * The row that was seen must lead to the one that has the key.  Even under our latch that one may
 * have gone since the search, if its deleter had locked it earlier; it then counts as deleted.
 */
static CedRowState
follow(CedUnique *unique, CedHolder *holder, CedStrength least, TransactionId *claimant)
{
	CedRowId stored = id_of(unique, &holder->stored);
	CedRowState state;

	holder->trail.seen = find_seen(unique, holder);
	state = ced_row_follow(unique->writer, &holder->trail, least, claimant);
	if (state == CED_ROW_BUSY ||
		(state == CED_ROW_FREE &&
		 (!unique->state->locked || is_same_row(holder->trail.now, stored))))
		return state;
	if (IsolationUsesXactSnapshot())
		ced_raise_concurrent_update();
	return CED_ROW_DELETED;
}

/* As in a heap, the row that has the key is waited for even if the snapshot does not show it. */
bool
ced_unique_lock(CedUnique *unique, CedHolder *holder)
{
	TransactionId claimant = holder->stored.locker;
	CedRowState state;

	Assert(holder->stored.segment != NULL);
	if (ced_writer_lock(unique->writer))
		return false;
	state = TransactionIdIsValid(claimant) ? CED_ROW_BUSY
										   : follow(unique, holder, CED_SHARED, &claimant);
	unique->awaited_locker = state == CED_ROW_BUSY;
	if (state == CED_ROW_BUSY)
		ced_writer_wait(unique->writer, claimant);
	else if (state == CED_ROW_FREE)
		ced_writer_hold(unique->writer, holder->trail.now, CED_EXCLUSIVE);
	return state == CED_ROW_FREE;
}

void
ced_unique_check_visible(CedUnique *unique, const CedHolder *holder)
{
	CedHolder copy = *holder;
	TransactionId claimant;

	if (IsolationUsesXactSnapshot() && holder->stored.segment != NULL)
		follow(unique, &copy, CED_ADDED, &claimant);
}

bool
ced_unique_has_updated(CedWriter *writer, CedRowId id)
{
	const CedUnique *unique = ced_writer_state(writer)->unique;

	return has_noted(unique, (Event){id, UPDATED}) ||
		   (ced_writer_has_marked(writer, id) && !has_noted(unique, (Event){id, COLLIDED}));
}

void
ced_unique_leave_unchanged(CedUnique *unique, CedRowId id)
{
	note(unique, (Event){id, UPDATED});
	ced_writer_hold(unique->writer, id, CED_REWRITTEN);
}

/* Returns false if the row that has the key wins. */
static bool
may_write(const CedUnique *unique, const CedHolder *holder, TupleTableSlot *slot,
		  CedDuplicates duplicates)
{
	if (!holder->exists)
		return true;
	if (duplicates == CED_DUPLICATES_ERROR)
		ced_key_report_duplicate(unique->table, slot, NULL);
	if (duplicates == CED_DUPLICATES_REPLACE && unique->why_not_replace != NULL)
		ced_key_report_duplicate(unique->table, slot, unique->why_not_replace);
	return duplicates == CED_DUPLICATES_REPLACE;
}

/* A stored row that has the key is locked.  "old" is the row that this one succeeds, or NULL. */
static void
write_row(CedUnique *unique, const CedHolder *holder, const CedRowTrail *old, TupleTableSlot *slot)
{
	CedBatch *batch = unique->state->batch;
	bool is_in_batch = holder->exists && holder->stored.segment == NULL;

	if (holder->stored.segment != NULL)
		ced_writer_delete_locked(unique->writer, &holder->trail);
	if (old != NULL)
	{
		ced_writer_delete_locked(unique->writer, old);
		ced_writer_succeed(unique->writer, old->now,
						   is_in_batch ? holder->stored.row : CED_NEXT_ROW);
	}
	if (!is_in_batch)
	{
		ced_unique_add(unique, slot);
		return;
	}
	ced_batch_reserve(batch, 1);
	ced_row_set(unique->table, slot, batch);
	ced_batch_move_row(batch, batch->nrows, holder->stored.row);
}

static bool
is_resent(const CedUnique *unique, const CedHolder *holder, TupleTableSlot *slot)
{
	uint32 row = holder->stored.row;

	if (!holder->exists)
		return false;
	if (holder->stored.segment == NULL)
		return ced_row_find_difference(unique->table, slot, unique->state->batch, row) < 0;
	return ced_row_find_difference(unique->table, slot,
								   ced_key_index_page(holder->stored.index, row),
								   row % CED_PAGE_ROWS) < 0;
}

bool
ced_unique_insert(CedWriter *writer, TupleTableSlot *slot, CedDuplicates duplicates)
{
	CedUnique *unique = ced_unique_get(writer);
	CedHolder holder;

	if (unique == NULL)
	{
		ced_writer_insert(writer, slot);
		return true;
	}
	do
	{
		bool resent;

		holder = ced_unique_find(unique, slot);
		resent = duplicates == CED_DUPLICATES_REPLACE && is_resent(unique, &holder, slot);
		if (resent || !may_write(unique, &holder, slot, duplicates))
		{
			ced_unique_check_visible(unique, &holder);
			return resent;
		}
	} while (holder.stored.segment != NULL && !ced_unique_lock(unique, &holder));
	write_row(unique, &holder, holder.stored.segment != NULL ? &holder.trail : NULL, slot);
	return true;
}

/* Finds the row that has the new key, unless that is the updated one.  False asks for a retry. */
static bool
find_other(CedUnique *unique, const CedRowTrail *old, TupleTableSlot *slot, CedHolder *holder)
{
	ced_writer_lock(unique->writer);
	*holder = ced_unique_find(unique, slot);
	if (holder->stored.segment != NULL && is_same_row(id_of(unique, &holder->stored), old->now))
		*holder = (CedHolder){0};
	return unique->state->locked;
}

/*
 * When times are shifted, a row collides with one whose turn is yet to come.  If it
 * has replaced that one, nothing is lost: the other is written under its new key all
 * the same.  If it has given way, it would stay behind for no lasting reason.
 */
bool
ced_unique_update(CedWriter *writer, const CedRowTrail *old, TupleTableSlot *slot,
				  CedDuplicates duplicates)
{
	CedUnique *unique = ced_unique_get(writer);
	CedHolder holder;
	bool writes;

	if (unique == NULL)
	{
		ced_writer_delete_locked(writer, old);
		ced_writer_succeed(writer, old->now, CED_NEXT_ROW);
		ced_writer_insert(writer, slot);
		return true;
	}

	/* While this waits for the new key, whoever wants the old one waits in turn, as in a heap. */
	if (duplicates != CED_DUPLICATES_IGNORE)
		ced_writer_hold(writer, old->now, CED_REWRITTEN);
	for (;;)
	{
		if (!find_other(unique, old, slot, &holder))
			continue;
		writes = may_write(unique, &holder, slot, duplicates);
		if (!writes || holder.stored.segment == NULL || ced_unique_lock(unique, &holder))
			break;
	}
	if (has_noted(unique, (Event){old->now, COLLIDED}))
	{
		if (duplicates == CED_DUPLICATES_IGNORE && !holder.exists)
			ereport(ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
					errmsg("UPDATE gives a row of table \"%s\" the key of one that it also moves",
						   RelationGetRelationName(unique->table->rel)),
					errhint("Delete the rows with RETURNING, and insert the new ones."));
		note(unique, (Event){old->now, UPDATED});
	}
	if (holder.stored.segment != NULL)
		note(unique, (Event){writes ? holder.trail.now : id_of(unique, &holder.stored), COLLIDED});
	if (writes)
		write_row(unique, &holder, old, slot);
	else
		ced_unique_check_visible(unique, &holder);
	return writes;
}
