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

struct CedKeeper
{
	CedWriter *writer;
	CedWriterState *state;
	CedTable *table;
	CedFinder *finder;
	CedFinder *snapshot_finder;
	CedEdition edition; /* that the finder knows */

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
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("could not serialize access due to concurrent update"));
}

static void
replace(CedKeeper *keeper, const CedHolder *holder, TupleTableSlot *slot)
{
	CedBatch *batch = keeper->state->batch;
	const CedFound *stored = &holder->stored;

	if (stored->segment == NULL)
	{
		ced_batch_reserve(batch, 1);
		ced_row_set(keeper->table, slot, batch);
		ced_batch_move_row(batch, batch->nrows, stored->row);
	}
	else if (!ced_row_is_same(keeper->table, slot, ced_key_index_page(stored->index, stored->row),
							  stored->row % CED_PAGE_ROWS))
	{
		ced_keeper_check_visible(keeper, holder, true);
		ced_writer_delete(keeper->writer, holder->number, stored->row);
		ced_keeper_add(keeper, slot);
	}
}

static bool
replaces(const CedKeeper *keeper)
{
	return keeper->table->options.duplicates == CED_DUPLICATES_REPLACE;
}

/* Returns false if the stored row wins. */
static bool
may_write(const CedKeeper *keeper, const CedHolder *holder, TupleTableSlot *slot)
{
	if (holder->exists && keeper->table->options.duplicates == CED_DUPLICATES_ERROR)
		ced_key_report_duplicate(keeper->table, slot, NULL);
	return !holder->exists || replaces(keeper);
}

static void
write_row(CedKeeper *keeper, const CedHolder *holder, TupleTableSlot *slot)
{
	if (holder->exists)
		replace(keeper, holder, slot);
	else
		ced_keeper_add(keeper, slot);
}

bool
ced_keeper_insert(CedWriter *writer, TupleTableSlot *slot)
{
	CedKeeper *keeper = ced_keeper_get(writer);
	CedHolder holder;

	if (keeper == NULL)
	{
		ced_writer_insert(writer, slot);
		return true;
	}
	holder = ced_keeper_find(keeper, slot, replaces(keeper));
	if (!may_write(keeper, &holder, slot))
		return false;
	write_row(keeper, &holder, slot);
	return true;
}

bool
ced_keeper_update(CedWriter *writer, uint32 number, uint32 row, TupleTableSlot *slot)
{
	CedKeeper *keeper = ced_keeper_get(writer);
	CedHolder holder;

	if (keeper == NULL)
		return ced_writer_delete(writer, number, row) && ced_keeper_insert(writer, slot);
	holder = ced_keeper_find(keeper, slot, true);
	if (holder.stored.segment != NULL && holder.number == number && holder.stored.row == row)
		holder = (CedHolder){0};
	if (!may_write(keeper, &holder, slot))
		return false;
	ced_writer_delete(writer, number, row);
	write_row(keeper, &holder, slot);
	return true;
}
