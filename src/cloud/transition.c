/*
 * transition.c
 *		Pairs the rows that leave with those that enter; the rest have died or been born.
 *
 * Segments are read only where the two overlap in time.  fleet/README.md has an example.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "cloud/gather.h"
#include "cloud/transition.h"
#include "fleet/history.h"
#include "link/message.h"
#include "store/row_index.h"

typedef struct Step
{
	CedSegmentChange change;

	/* Either may be NULL.  Paired rows are taken out, and then replaced ones. */
	CedRowSet *leaving;
	CedRowSet *entering;

	bool has_moved; /* some of its rows live on in another segment */
	uint64 *dead;	/* those of "leaving" that do not */
	uint64 *fresh;	/* those of "entering" that are new */

	/* The births of the others that enter; as an array only while the index has them */
	ProtobufCBinaryData inherited;
	int64 *births;
} Step;

typedef struct Transition
{
	CedArchive *archive;
	const Ced__Description *before;
	const Ced__Description *after;
	List *steps;
	List *leaving; /* CedRowSets */
	List *entering;
	TimestampTz now;   /* the mark, if any row dies */
	TimestampTz until; /* marks up to this one are too old */
	CedGatherer *gatherer;
} Transition;

static inline bool
is_live_in(const CedSegmentInfo *segment, uint32 row)
{
	return segment != NULL && (segment->deleted == NULL || !ced_bit_test(segment->deleted, row));
}

static const CedSegmentInfo *
live_before(const Step *step)
{
	const CedArchived *held = step->change.held;

	return held != NULL && held->expires == 0 ? &held->info : NULL;
}

/* The rows that are live in one state of a segment and not in the other, or NULL. */
static CedRowSet *
only_in(const CedSegmentInfo *segment, const CedSegmentInfo *other, Step *step)
{
	CedRowSet *set = segment != NULL ? ced_row_set_create(segment, NULL, step) : NULL;

	if (set == NULL || other == NULL)
		return set;
	for (size_t i = 0; i < CED_PIECES(segment->nrows, 64); i++)
		set->rows[i] &= other->deleted != NULL ? other->deleted[i] : 0;
	set->count = pg_popcount((char *) set->rows, (int) CED_BITMAP_BYTES(segment->nrows));
	return set->count > 0 ? set : NULL;
}

static void
add_step(Transition *t, const CedSegmentChange *change)
{
	Step *step = palloc0(sizeof(Step));

	step->change = *change;
	t->steps = lappend(t->steps, step);
	if ((step->leaving = only_in(live_before(step), change->next, step)) != NULL)
	{
		step->leaving->description = ced_past_translate(&step->leaving->info, t->before, t->after);
		t->leaving = lappend(t->leaving, step->leaving);
	}
	if ((step->entering = only_in(change->next, live_before(step), step)) != NULL)
	{
		step->entering->description = t->after;
		t->entering = lappend(t->entering, step->entering);
	}
}

static void
follow_rows(CedRowIndex *index, CedRowSet *leaving)
{
	Step *source = leaving->owner;
	const Ced__Past *past = source->change.held->past;
	int32 *codes = ced_row_index_look_up(index, leaving);
	int64 *born;

	if (codes == NULL)
		return;
	born =
		ced_marks_unpack(past != NULL ? past->born : (ProtobufCBinaryData){0}, leaving->info.nrows);
	for (uint32 row = 0; row < leaving->info.nrows; row++)
	{
		const CedIndexedRow *twin = ced_row_index_take(index, codes[row]);

		if (twin == NULL)
			continue;
		((Step *) twin->set->owner)->births[twin->row] = born[row];
		ced_row_set_remove(leaving, row);
		source->has_moved = true;
	}
	pfree(born);
	pfree(codes);
}

/* A row that a merge has moved takes its birth along. */
static void
pair_equal_rows(const Transition *t)
{
	List *rest = ced_row_sets_near(t->entering, t->leaving);
	List *attnums = ced_compared_columns(t->after, true);
	MemoryContext lasting = CurrentMemoryContext;
	MemoryContext indexing = AllocSetContextCreate(lasting, "ced pairs", ALLOCSET_DEFAULT_SIZES);
	ListCell *cell;

	for (; rest != NIL; MemoryContextReset(indexing))
	{
		CedRowIndex *index;

		MemoryContextSwitchTo(indexing);
		index = ced_row_index_build(&rest, attnums);
		foreach(cell, index->sets)
			((Step *) ((CedRowSet *) lfirst(cell))->owner)->births =
				palloc0(((CedRowSet *) lfirst(cell))->info.nrows * sizeof(int64));
		foreach(cell, t->leaving)
			follow_rows(index, lfirst(cell));
		MemoryContextSwitchTo(lasting);
		foreach(cell, index->sets)
		{
			Step *step = ((CedRowSet *) lfirst(cell))->owner;

			step->inherited = ced_marks_pack(step->births, step->entering->info.nrows);
			step->births = NULL;
		}
	}
	MemoryContextDelete(indexing);
}

static uint64 *
copy_rows(const CedRowSet *set)
{
	size_t size = set != NULL && set->count > 0 ? CED_BITMAP_BYTES(set->info.nrows) : 0;

	return size > 0 ? memcpy(palloc(size), set->rows, size) : NULL;
}

/* Returns whether any row dies. */
static bool
sort_out_rows(const Transition *t)
{
	bool has_deaths = false;
	ListCell *cell;

	pair_equal_rows(t);
	foreach(cell, t->steps)
	{
		Step *step = lfirst(cell);

		step->dead = copy_rows(step->leaving);
		step->fresh = copy_rows(step->entering);
		has_deaths |= step->dead != NULL;
	}
	ced_row_sets_cancel(t->entering, t->leaving, ced_compared_columns(t->after, false));
	return has_deaths;
}

static bool
has_deaths(const CedLives *lives)
{
	for (uint32 row = 0; row < lives->nrows; row++)
		if (lives->died[row] != 0)
			return true;
	return false;
}

static void
forget_old_marks(const Transition *t, CedLives *lives)
{
	TimestampTz forgotten = ced_lives_forget(lives, t->until);

	t->archive->lost_mark = Max(t->archive->lost_mark, forgotten);
}

/* With the deaths of this commit */
static CedLives
lives_of(const Transition *t, const Step *step, uint32 nrows)
{
	const CedArchived *held = step->change.held;
	CedLives lives = ced_lives_read(held != NULL ? held->past : NULL, nrows);

	forget_old_marks(t, &lives);
	for (uint32 row = 0; step->dead != NULL && row < nrows; row++)
		if (ced_bit_test(step->dead, row))
			lives.died[row] = t->now + (ced_bit_test(step->leaving->rows, row) ? 0 : CED_REPLACED);
	return lives;
}

/* Backups know a cold segment by its id, so only one that a merge has replaced may be cut down. */
static void
retire(const Transition *t, const Step *step)
{
	const CedArchived *held = step->change.held;
	CedLives lives = lives_of(t, step, held->info.nrows);
	CedArchived kept = {.expires = CED_KEPT};

	if (!step->change.was_cold && (step->has_moved || !has_deaths(&lives)))
	{
		if (has_deaths(&lives))
			ced_gatherer_add(t->gatherer, &held->info, t->before, &lives);
		ced_archived_remove(t->archive, held);
		return;
	}
	if ((kept.past = ced_lives_write(&lives)) == NULL)
		kept.past = ced_message_new(&ced__past__descriptor);
	kept.past->latest = t->now;
	kept.past->description = ced_past_description(t->before);
	kept.past->was_cold = step->change.was_cold;
	kept.info = ced_archived_take_out(t->archive, held);
	kept.info.deleted = NULL;
	kept.info.ndeleted = 0;
	ced_archived_add(t->archive, &kept, kept.info.bytes);
}

/* A recovery can bring a kept row back in its old place, which has room for only one life. */
static void
gather_revived(const Transition *t, const Step *step, CedLives *lives)
{
	const CedArchived *held = step->change.held;
	CedLives revived = {lives->nrows, lives->born, palloc0(lives->nrows * sizeof(int64))};
	bool keeps_meaning = held->expires == 0;

	for (uint32 row = 0; row < lives->nrows; row++)
		if (!keeps_meaning || (is_live_in(step->change.next, row) && lives->died[row] != 0))
		{
			revived.died[row] = lives->died[row];
			lives->died[row] = 0;
		}
	if (has_deaths(&revived))
		ced_gatherer_add(t->gatherer, &held->info,
						 keeps_meaning ? t->before : held->past->description, &revived);
}

static void
make_live(const Transition *t, const Step *step)
{
	const CedArchived *held = step->change.held;
	CedArchived live = {.info = *step->change.next};
	CedLives lives = lives_of(t, step, live.info.nrows);
	TimestampTz birth = t->archive->last_mark > t->archive->lost_mark ? t->archive->last_mark : 0;

	if (step->entering != NULL)
	{
		const int64 *inherited = ced_marks_unpack(step->inherited, lives.nrows);

		if (held != NULL && held->past != NULL)
			gather_revived(t, step, &lives);
		for (uint32 row = 0; row < lives.nrows; row++)
			if (step->fresh != NULL && ced_bit_test(step->fresh, row))
				lives.born[row] = birth;
			else if (is_live_in(&live.info, row) && !is_live_in(live_before(step), row))
				lives.born[row] = inherited[row];
	}
	live.past = ced_lives_write(&lives);
	if (held != NULL)
		live.info.bytes = ced_archived_take_out(t->archive, held).bytes;
	ced_archived_add(t->archive, &live, live.info.bytes);
}

void
ced_transition_run(CedArchive *archive, List *changes, const Ced__Description *before,
				   const Ced__Description *after, TimestampTz edge_time, TimestampTz until)
{
	Transition t = {.archive = archive,
					.before = before,
					.after = after,
					.now = ced_history_next_mark(archive, edge_time),
					.until = until};
	MemoryContext caller;
	ListCell *cell;

	foreach(cell, changes)
		add_step(&t, lfirst(cell));
	if (sort_out_rows(&t))
		ced_history_note_mark(archive, t.now);

	t.gatherer = ced_gatherer_create(archive, until,
									 ced_compared_columns(before != NULL ? before : after, false));
	caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced step", ALLOCSET_DEFAULT_SIZES));
	foreach(cell, t.steps)
	{
		const Step *step = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (step->change.next != NULL)
			make_live(&t, step);
		else
			retire(&t, step);
		MemoryContextReset(CurrentMemoryContext);
	}
	ced_gatherer_finish(t.gatherer);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}
