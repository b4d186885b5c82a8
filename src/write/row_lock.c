/*
 * row_lock.c
 *		Follows a row to where it is now, and looks there for the claims of others.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/procarray.h"
#include "utils/memutils.h"

#include "lock/lock.h"
#include "lock/successors.h"
#include "store/fill.h"
#include "store/row_reader.h"
#include "write/row_lock.h"

/* What a listing says of one of the writer's segments.  It has the memory of the pointers. */
typedef struct Standing
{
	uint32 listing;
	const CedSegmentInfo *now; /* NULL if it has been removed */
	const uint64 *claimed;
	const uint64 *rewritten;
} Standing;

typedef struct CedRowLocker
{
	CedWriter *writer;
	CedTable *table;
	MemoryContext statement;
	List *standings; /* by the writer's numbers */
	CedSuccessors *successors;

	List *rewritten; /* see ced_claims_read_rewritten() */
	uint32 rewritten_listing;

	MemoryContext reader_context;
	CedRowReader *reader;
	uint32 reader_number;
} CedRowLocker;

static CedRowLocker *
locker_of(CedWriter *writer)
{
	CedWriterState *state = ced_writer_state(writer);

	if (state->locker == NULL)
	{
		state->locker = MemoryContextAlloc(state->statement, sizeof(CedRowLocker));
		*state->locker = (CedRowLocker){
			.writer = writer, .table = ced_writer_table(writer), .statement = state->statement};
	}
	return state->locker;
}

static pg_noinline Standing *
look_up(CedRowLocker *locker, const CedView *view, uint32 number)
{
	const CedSegmentInfo *segment = ced_writer_segment(locker->writer, number);
	MemoryContext caller = MemoryContextSwitchTo(locker->statement);
	Standing *standing;

	while (list_length(locker->standings) <= (int) number)
		locker->standings = lappend(locker->standings, palloc0(sizeof(Standing)));
	standing = list_nth(locker->standings, (int) number);
	MemoryContextSwitchTo(view->context);
	if (locker->rewritten_listing != view->number)
		locker->rewritten =
			IsolationUsesXactSnapshot() ? ced_claims_read_rewritten(locker->table->relid) : NIL;
	locker->rewritten_listing = view->number;
	*standing = (Standing){.listing = view->number,
						   .now = ced_manifest_find(view->list, segment),
						   .claimed = ced_claimed_rows(view->claims, segment),
						   .rewritten = ced_claimed_rows(locker->rewritten, segment)};
	MemoryContextSwitchTo(caller);
	return standing;
}

/* Both are valid until the lookup's next use. */
static inline const Standing *
standing_of(CedRowLocker *locker, uint32 number, const CedView **view)
{
	const Standing *standing = (int) number < list_length(locker->standings)
								   ? list_nth(locker->standings, (int) number)
								   : NULL;

	*view = ced_key_lookup_view(ced_writer_lookup(locker->writer),
								ced_writer_segment(locker->writer, number));
	return standing != NULL && standing->listing == (*view)->number
			   ? standing
			   : look_up(locker, *view, number);
}

static inline bool
has_row(const uint64 *rows, uint32 row)
{
	return rows != NULL && ced_bit_test(rows, row);
}

/*
 * A segment gets its number when a listing shows it.  One that has been removed again is
 * in none, but its rows have successors; so it is numbered with all the rows that it could have.
 */
static CedRowId
number_successor(CedRowLocker *locker, CedSuccessor *next)
{
	const CedView *view = ced_key_lookup_view(ced_writer_lookup(locker->writer), &next->segment);
	const CedSegmentInfo *listed = ced_manifest_find(view->list, &next->segment);

	next->segment.nrows = CED_MAX_SEGMENT_ROWS;
	if (next->row >= (listed != NULL ? listed : &next->segment)->nrows)
		ced_damaged("table \"ced.successor\"", "A row lies outside its segment.");
	return (CedRowId){
		ced_writer_number_segment(locker->writer, listed != NULL ? listed : &next->segment),
		next->row};
}

static bool
is_deleted_by_us(const CedRowLocker *locker, CedRowId id)
{
	/* Only a later command can have deleted what the statement's snapshot still shows. */
	return GetCurrentCommandId(false) != ced_writer_state(locker->writer)->cid &&
		   ced_manifest_deleted_by_us(locker->table->relid,
									  ced_writer_segment(locker->writer, id.number), id.row);
}

/* Takes one step from a row that has been removed.  Returns CED_ROW_FREE if the trail goes on. */
static pg_noinline CedRowState
step_to_successor(CedRowLocker *locker, CedRowTrail *trail, uint32 listing)
{
	CedSuccessor next;
	bool found;

	if (locker->successors == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(locker->statement);

		locker->successors = ced_successors_create(locker->table->relid);
		MemoryContextSwitchTo(caller);
	}
	found = ced_successors_find(locker->successors,
								ced_writer_segment(locker->writer, trail->now.number),
								trail->now.row, listing, &next);
	if (found ? next.is_update && next.is_own : is_deleted_by_us(locker, trail->now))
		return CED_ROW_SELF_MODIFIED;
	if ((!found || next.is_update) && IsolationUsesXactSnapshot())
		ced_raise_concurrent_update();
	if (!found)
		return CED_ROW_DELETED;
	trail->updated |= next.is_update;
	trail->now = number_successor(locker, &next);
	return CED_ROW_FREE;
}

CedRowState
ced_row_follow(CedWriter *writer, CedRowTrail *trail, CedStrength least, TransactionId *claimant)
{
	CedRowLocker *locker = locker_of(writer);

	trail->now = trail->seen;
	trail->updated = false;
	while (!ced_writer_has_marked(writer, trail->now))
	{
		const CedView *view;
		const Standing *standing = standing_of(locker, trail->now.number, &view);
		uint32 row = trail->now.row;

		CHECK_FOR_INTERRUPTS();
		if (has_row(standing->rewritten, row))
			ced_raise_concurrent_update();
		if (standing->now == NULL || has_row(standing->now->deleted, row))
		{
			CedRowState state = step_to_successor(locker, trail, view->number);

			if (state != CED_ROW_FREE)
				return state;
			continue;
		}
		*claimant = has_row(standing->claimed, row)
						? ced_claimant(view->claims, standing->now, row, least)
						: InvalidTransactionId;
		if (!TransactionIdIsValid(*claimant))
			return CED_ROW_FREE;
		if (TransactionIdIsInProgress(*claimant))
			return CED_ROW_BUSY;
		ced_key_lookup_forget(ced_writer_lookup(writer));
	}
	return CED_ROW_MARKED;
}

static void
latch_table(CedWriter *writer)
{
	/* Waiting for either lets go of the other. */
	do
		ced_writer_latch(writer, CED_WHOLE_TABLE);
	while (ced_writer_lock(writer));
}

CedRowState
ced_row_lock(CedWriter *writer, CedRowTrail *trail, CedStrength strength, LockWaitPolicy policy)
{
	for (;;)
	{
		TransactionId claimant;
		CedRowState state;

		latch_table(writer);
		state = ced_row_follow(writer, trail, strength == CED_SHARED ? CED_EXCLUSIVE : CED_SHARED,
							   &claimant);
		if (state == CED_ROW_FREE)
			ced_writer_hold(writer, trail->now, strength);
		if (state != CED_ROW_BUSY || policy == LockWaitSkip)
			return state;
		if (policy == LockWaitError)
			ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
					errmsg("could not obtain lock on row in relation \"%s\"",
						   RelationGetRelationName(ced_writer_table(writer)->rel)));
		ced_writer_wait(writer, claimant);
	}
}

CedRowState
ced_row_lock_to_change(CedWriter *writer, CedRowTrail *trail)
{
	CedRowState state = ced_row_lock(writer, trail, CED_EXCLUSIVE, LockWaitBlock);

	if (state == CED_ROW_SELF_MODIFIED)
		ced_raise_triggered_change();
	return state;
}

bool
ced_row_lock_all(CedWriter *writer, const CedSegmentInfo *listed)
{
	uint32 number = ced_writer_number_segment(writer, listed);
	const Standing *standing;
	const CedView *view;

	latch_table(writer);
	standing = standing_of(locker_of(writer), number, &view);
	return standing->now != NULL && standing->now->ndeleted == listed->ndeleted &&
		   ced_writer_segment(writer, number)->ndeleted == listed->ndeleted &&
		   standing->claimed == NULL && standing->rewritten == NULL;
}

static void
open_reader(CedRowLocker *locker, uint32 number, Snapshot snapshot)
{
	const CedSegmentInfo *wanted = ced_writer_segment(locker->writer, number);
	const CedSegmentList *list =
		snapshot != NULL ? ced_manifest_list_range(locker->table->relid, snapshot, wanted->max_time,
												   wanted->max_time)
						 : ced_key_lookup_view(ced_writer_lookup(locker->writer), wanted)->list;
	const CedSegmentInfo *listed = ced_manifest_find(list, wanted);
	MemoryContext caller = MemoryContextSwitchTo(locker->statement);
	CedSegmentInfo segment;

	if (listed == NULL)
		elog(ERROR, "the segment of a locked row has been removed");
	segment = *listed;
	segment.deleted = NULL;
	ced_fill_load(locker->table);
	if (locker->reader_context == NULL)
		locker->reader_context =
			AllocSetContextCreate(locker->statement, "ced locked rows", ALLOCSET_DEFAULT_SIZES);
	locker->reader = NULL;
	MemoryContextReset(locker->reader_context);
	MemoryContextSwitchTo(locker->reader_context);
	locker->reader = ced_row_reader_open(locker->table, &segment, list->snapshot);
	locker->reader_number = number;
	MemoryContextSwitchTo(caller);
}

void
ced_row_fetch(CedWriter *writer, CedRowId id, Snapshot snapshot, TupleTableSlot *slot)
{
	CedRowLocker *locker = locker_of(writer);
	int page = (int) (id.row / CED_PAGE_ROWS);
	MemoryContext caller;

	if (locker->reader == NULL || locker->reader_number != id.number)
		open_reader(locker, id.number, snapshot);
	caller = MemoryContextSwitchTo(locker->reader_context);
	if (locker->reader->page != page)
		ced_row_reader_load(locker->reader, page);
	MemoryContextSwitchTo(caller);
	ced_row_reader_store(locker->reader, (int) (id.row % CED_PAGE_ROWS), slot);
	ExecMaterializeSlot(slot);
}
