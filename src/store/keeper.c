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
#include "store/edition.h"
#include "store/keeper.h"
#include "store/latch.h"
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
	uint32 number;
	uint32 row;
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
	CedFinder *finder;
	CedFinder *snapshot_finder;
	CedEdition edition; /* that the finder knows */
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
						  .finder = ced_finder_create(table, NULL),
						  .batch_context = AllocSetContextCreate(state->statement, "ced keys",
																 ALLOCSET_DEFAULT_SIZES)};
	initStringInfo(&keeper->key.series);
	ced_dictionary_init(&keeper->events);
	begin_batch(keeper);
	MemoryContextSwitchTo(caller);
	return state->keeper = keeper;
}

void
ced_keeper_end(CedKeeper *keeper)
{
	if (keeper != NULL)
		ced_finder_forget(keeper->finder);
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
	bool is_latched;
	CedEdition now;

	if (keeper->batch_number != keeper->state->batches)
		begin_batch(keeper);
	keeper->key_series = ced_dictionary_add(&keeper->series_numbers, series->data, series->len);
	if (keeper->key_series * sizeof(Series) == (size_t) keeper->series.len)
		CED_APPEND(&keeper->series, unknown);
	is_latched = current_series(keeper)->latched_in == keeper->state->releases + 1;
	if (!is_latched)
		ced_writer_latch(
			keeper->writer,
			Max(hash_bytes((unsigned char *) series->data, series->len), CED_WHOLE_TABLE + 1));
	current_series(keeper)->latched_in = keeper->state->releases + 1;

	/* What others have written since we have had the latch is of other series. */
	now = ced_edition(keeper->table->relid);
	now.others = is_latched ? keeper->edition.others : now.others;
	if (memcmp(&now, &keeper->edition, sizeof(now)) != 0)
		ced_finder_forget(keeper->finder);
	keeper->edition = now;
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
ced_keeper_find(CedKeeper *keeper, TupleTableSlot *slot, bool to_change)
{
	ced_row_check(keeper->table, slot);
	ced_key_of_slot(keeper->table, slot, &keeper->key);
	ced_writer_catch_up(keeper->writer);
	for (;;)
	{
		CedHolder holder = {0};
		int row;

		CHECK_FOR_INTERRUPTS();
		if (!latch_series(keeper))
			continue;
		if ((row = find_in_batch(keeper)) >= 0)
			return (CedHolder){.exists = true, .is_new = true, .stored.row = row};
		holder.stored = ced_finder_find(keeper->finder, &keeper->key);
		if (TransactionIdIsValid(holder.stored.claimant))
			ced_writer_wait(keeper->writer, holder.stored.claimant);
		else if (holder.stored.segment == NULL ||
				 ced_writer_has_deleted(keeper->writer, holder.stored.segment, holder.stored.row))
			return (CedHolder){0};
		else if (!to_change || !ced_writer_lock(keeper->writer))
		{
			CommandId command = holder.stored.segment->own_command;

			PredicateLockRelation(keeper->table->rel, GetActiveSnapshot());
			holder.exists = true;
			holder.is_new = command != InvalidCommandId && command >= keeper->state->cid;
			if (to_change)
				holder.number = ced_writer_number_segment(keeper->writer, holder.stored.segment);
			return holder;
		}
		ced_finder_forget(keeper->finder);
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
	if (keeper->batch_number != keeper->state->batches && !keeper->state->scans)
		ced_writer_finish(keeper->writer);
}

/*
 * A merge moves a row into a segment that the snapshot lacks.  Such a row may be left
 * alone; but if we deleted it there, the snapshot would still show it.
 */
void
ced_keeper_check_visible(CedKeeper *keeper, const CedHolder *holder, bool to_change)
{
	const CedSegmentInfo *segment = holder->stored.segment;
	CedFound seen;

	if (!IsolationUsesXactSnapshot() || segment == NULL || segment->own_command != InvalidCommandId)
		return;
	if (keeper->snapshot_finder == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(keeper->state->statement);

		keeper->snapshot_finder = ced_finder_create(keeper->table, GetActiveSnapshot());
		MemoryContextSwitchTo(caller);
	}
	seen = ced_finder_find(keeper->snapshot_finder, &keeper->key);
	if (seen.segment == NULL ||
		(to_change && memcmp(&seen.segment->id, &segment->id, sizeof(pg_uuid_t)) != 0))
		ced_raise_concurrent_update();
}

bool
ced_keeper_has_updated(CedWriter *writer, uint32 number, uint32 row)
{
	const CedKeeper *keeper = ced_writer_state(writer)->keeper;

	return has_noted(keeper, (Event){number, row, UPDATED}) ||
		   (ced_writer_has_marked(writer, number, row) &&
			!has_noted(keeper, (Event){number, row, COLLIDED}));
}

void
ced_keeper_leave_unchanged(CedKeeper *keeper, uint32 number, uint32 row)
{
	note(keeper, (Event){number, row, UPDATED});
}

/* Returns false if the stored row wins. */
static bool
may_write(const CedKeeper *keeper, const CedHolder *holder, TupleTableSlot *slot,
		  CedDuplicates duplicates)
{
	if (holder->exists && duplicates == CED_DUPLICATES_ERROR)
		ced_key_report_duplicate(keeper->table, slot, NULL);
	return !holder->exists || duplicates == CED_DUPLICATES_REPLACE;
}

static void
write_row(CedKeeper *keeper, const CedHolder *holder, TupleTableSlot *slot)
{
	CedBatch *batch = keeper->state->batch;

	if (holder->exists && holder->stored.segment == NULL)
	{
		ced_batch_reserve(batch, 1);
		ced_row_set(keeper->table, slot, batch);
		ced_batch_move_row(batch, batch->nrows, holder->stored.row);
		return;
	}
	if (holder->exists)
	{
		ced_keeper_check_visible(keeper, holder, true);
		ced_writer_delete(keeper->writer, holder->number, holder->stored.row);
	}
	ced_keeper_add(keeper, slot);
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
	holder = ced_keeper_find(keeper, slot, duplicates == CED_DUPLICATES_REPLACE);
	if (!may_write(keeper, &holder, slot, duplicates))
		return false;
	if (holder.stored.segment == NULL ||
		!ced_row_is_same(keeper->table, slot,
						 ced_key_index_page(holder.stored.index, holder.stored.row),
						 holder.stored.row % CED_PAGE_ROWS))
		write_row(keeper, &holder, slot);
	return true;
}

/*
 * When times are shifted, a row collides with one whose turn is yet to come.  If it
 * has replaced that one, nothing is lost: the other is written under its new key all
 * the same.  If it has given way, it would stay behind for no lasting reason.
 */
bool
ced_keeper_update(CedWriter *writer, uint32 number, uint32 row, TupleTableSlot *slot,
				  CedDuplicates duplicates)
{
	CedKeeper *keeper = ced_keeper_get(writer);
	CedHolder holder;

	if (keeper == NULL)
		return ced_writer_delete(writer, number, row) &&
			   ced_keeper_insert(writer, slot, duplicates);
	holder = ced_keeper_find(keeper, slot, true);
	if (holder.stored.segment != NULL && holder.number == number && holder.stored.row == row)
		holder = (CedHolder){0};
	else if (duplicates == CED_DUPLICATES_IGNORE && !holder.exists &&
			 has_noted(keeper, (Event){number, row, COLLIDED}))
		ereport(ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
				errmsg("UPDATE gives a row of table \"%s\" the key of one that it also moves",
					   RelationGetRelationName(keeper->table->rel)),
				errhint("Delete the rows with RETURNING, and insert the new ones."));
	if (has_noted(keeper, (Event){number, row, COLLIDED}))
		note(keeper, (Event){number, row, UPDATED});
	if (holder.stored.segment != NULL)
		note(keeper, (Event){holder.number, holder.stored.row, COLLIDED});
	if (!may_write(keeper, &holder, slot, duplicates))
		return false;
	ced_writer_delete(writer, number, row);
	write_row(keeper, &holder, slot);
	return true;
}
