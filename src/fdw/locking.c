/*
 * locking.c
 *		Lists the segments for UPDATE, DELETE and FOR UPDATE, once others are out of the way.
 *
 * A changed row has no link to its new version.  So instead of following rows, a
 * scan waits beforehand for everyone who has changed one that passes its filter,
 * and then reads the table as it is.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "engine/scan.h"
#include "fdw/executor.h"
#include "server/catalog.h"
#include "store/claims.h"
#include "store/latch.h"
#include "store/lock.h"

#define NO_ROW PG_UINT32_MAX

/* Returns false if SKIP LOCKED applies. */
static bool
lock_table(CedScanState *state)
{
	const CedPlan *plan = state->plan;

	if (plan->is_target)
	{
		ced_writer_state(state->writer)->scans = true;
		state->table->yielder = state->writer;
		ced_writer_lock(state->writer);
		ced_writer_latch(state->writer, CED_WHOLE_TABLE);
		return true;
	}
	if (!state->locked)
		state->locked =
			ced_lock_writers(plan->relid, plan->writer_lock, plan->wait_policy == LockWaitBlock);
	if (!state->locked && plan->wait_policy == LockWaitError)
		ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
				errmsg("could not obtain lock on row in relation \"%s\"",
					   RelationGetRelationName(state->table->rel)));
	return state->locked;
}

/* One of "rows", or of all if that is NULL, that is live and passes the scan's filter. */
static uint32
find_wanted(CedScanState *state, const CedPart *part, const uint64 *rows)
{
	MemoryContext reading =
		AllocSetContextCreate(CurrentMemoryContext, "ced segment", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(reading);
	CedSegment *segment = ced_segment_open(state->host.open(&state->host, part), part->checksum);
	CedScan *scan = ced_scan_create(state->pass.query->spec);
	uint64 *ignored = palloc(CED_BITMAP_BYTES(part->nrows));
	uint32 found = NO_ROW;

	for (uint32 i = 0; i < CED_PIECES(part->nrows, 64); i++)
		ignored[i] = (rows != NULL ? ~rows[i] : 0) | (part->deleted != NULL ? part->deleted[i] : 0);
	ced_segment_expect_shape(segment, part->nrows, part->chunk_rows);
	ced_scan_bind(scan, segment, part->column_map, ignored);
	for (int step = 0; found == NO_ROW && step < segment->nchunks; step++)
		if (ced_scan_enter_chunk(scan, step) && ced_scan_next_page(scan))
			found = scan->first_row + ced_rows_next(&scan->keep, 0);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(reading);
	return found;
}

static void
refuse_changed_rows(CedScanState *state, const CedSegmentList *current)
{
	CedPartRange parts = ced_part_set_all(state->listing.parts);

	for (const CedPart *part = parts.first; part < parts.end; part++)
	{
		const CedSegmentInfo *seen = &state->listing.segments->items[part->number];
		const CedSegmentInfo *now = ced_manifest_find(current, seen);

		if ((now == NULL || now->ndeleted != seen->ndeleted) &&
			find_wanted(state, part, now != NULL ? now->deleted : NULL) != NO_ROW)
			ced_raise_concurrent_update();
	}
}

/* Whether no transaction has ended between the two. */
static bool
see_the_same(Snapshot a, Snapshot b)
{
	return a->xmax == b->xmax && a->xcnt == b->xcnt &&
		   (a->xcnt == 0 || memcmp(a->xip, b->xip, a->xcnt * sizeof(TransactionId)) == 0);
}

/* The scan must see what others have done, or it would undo that; but not what it has done itself.
 */
static void
catch_up(CedScanState *state, int64 low, int64 high)
{
	Snapshot latest = RegisterSnapshot(GetLatestSnapshot());
	const CedSegmentList *current = state->listing.segments;

	latest->curcid = state->snapshot->curcid;
	if (!see_the_same(state->snapshot, latest))
		current = ced_manifest_list_range(state->plan->relid, latest, low, high);
	if (IsolationUsesXactSnapshot())
		refuse_changed_rows(state, current);
	if (IsolationUsesXactSnapshot() || ced_manifest_unchanged(state->listing.segments, current))
	{
		UnregisterSnapshot(latest);
		return;
	}
	if (state->snapshot != state->estate->es_snapshot)
		UnregisterSnapshot(state->snapshot);
	state->snapshot = latest;
	ced_parts_make_listing(state, low, high);
}

static TransactionId
find_claimant(CedScanState *state, List *claims)
{
	CedPartRange parts = ced_part_set_all(state->listing.parts);

	for (const CedPart *part = parts.first; claims != NIL && part < parts.end; part++)
	{
		const CedSegmentInfo *segment = &state->listing.segments->items[part->number];
		const uint64 *claimed = ced_claimed_rows(claims, segment);
		uint32 row = claimed != NULL ? find_wanted(state, part, claimed) : NO_ROW;

		if (row != NO_ROW)
			return ced_claimant(claims, segment, row);
	}
	return InvalidTransactionId;
}

void
ced_locking_list(CedScanState *state)
{
	int64 low;
	int64 high;

	ced_spec_time_bounds(state->pass.query->spec, &low, &high);
	while (lock_table(state))
	{
		List *claims = ced_manifest_claims(state->plan->relid, low, high, false);
		TransactionId claimant;

		ced_parts_make_listing(state, low, high);
		catch_up(state, low, high);
		claimant = find_claimant(state, claims);
		if (!TransactionIdIsValid(claimant))
			return;
		Assert(state->plan->is_target);
		ced_writer_wait(state->writer, claimant);
	}
	ced_parts_make_listing(state, PG_INT64_MAX, PG_INT64_MIN);
}

bool
ced_locking_row_is_gone(CedScanState *state, const CedPart *part, uint32 row)
{
	CedListing *listing = &state->listing;
	CommandId command = GetCurrentCommandId(false);
	const CedSegmentInfo *segment;

	if (command == state->snapshot->curcid)
		return false;
	if (listing->current == NULL || listing->current_command != command ||
		listing->current_savepoint != GetCurrentSubTransactionId())
	{
		MemoryContext caller;
		SnapshotData later = *state->snapshot;

		if (listing->current != NULL)
			MemoryContextDelete(GetMemoryChunkContext(listing->current));
		caller = MemoryContextSwitchTo(
			AllocSetContextCreate(listing->context, "ced current segments", ALLOCSET_SMALL_SIZES));
		listing->current_savepoint = GetCurrentSubTransactionId();
		later.curcid = listing->current_command = command;
		listing->current =
			ced_manifest_list_range(state->plan->relid, &later, listing->low, listing->high);
		listing->current->snapshot = NULL;
		MemoryContextSwitchTo(caller);
	}
	segment = ced_manifest_find(listing->current, &listing->segments->items[part->number]);
	return segment == NULL || (segment->deleted != NULL && ced_bit_test(segment->deleted, row));
}
