/*
 * fold.c
 *		Turns rows into parts, and old folds into settled windows.
 *
 * Rows ahead of the clock came from a wrong one.  They are folded like any others, but close no
 * time and settle no window, since the true rows of their windows are yet to come.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "lock/lock.h"
#include "rollup/fold.h"
#include "rollup/queries.h"
#include "times/times.h"

/* What the whole folds of one rollup may take, and what each takes beside its parts */
#define BUDGET_BYTES (4 * 1024 * 1024)
#define ROW_BYTES 256

#define WINDOWS_PER_STATEMENT 64

typedef struct Folding
{
	CedRollupWork *work;
	CedSpans ahead; /* times */
	CedSpans kept;	/* labels of the windows that keep some of their times */
	CedSpans frozen;
	CedSpans settled;
	int64 turn;
	size_t used; /* of the budget, by this turn */
} Folding;

/* The times that no right clock has reached, in any zone */
static CedSpans
times_ahead(const CedTable *table)
{
	CedSpans ahead = {0};

	if (ced_times_have_unit(table))
		ced_spans_add(&ahead,
					  ced_saturate((int128) ced_time_at(table, ced_times_present(table)) + 1),
					  PG_INT64_MAX);
	return ahead;
}

CedSpans
ced_fold_allow(CedRollup *rollup, Snapshot snapshot, CedSpans *times, const CedSpans *open)
{
	CedSpans needed =
		ced_changes_read(rollup, snapshot, CED_KINDS(CED_PENDING, CED_HOLDS), false).times;
	CedSpans counted = ced_spans_subtract(times, &needed);
	CedRollupWork *work;

	if (counted.count == 0)
		return counted;
	work = ced_work_begin(rollup, snapshot);
	if (!work->shape.folds)
	{
		ced_spans_add_all(&needed, open);
		needed = ced_windows_widen(work->windows, &needed);
		counted = ced_spans_subtract(times, &needed);
	}
	ced_work_end(work);
	return counted;
}

static void
settle(Folding *f, const CedFold *fold)
{
	CedSpans times = ced_spans_of(fold->times);
	CedSpans past = ced_spans_subtract(&times, &f->ahead);

	ced_folds_remove(f->work->rollup->relid, (CedSpan){fold->label, fold->label});
	ced_spans_add_all(&f->work->rollup->settled, &past);
}

/* "windows" are those of the rows at "times", with the times of all that they will have lost. */
static void
fold_windows(Folding *f, List *windows, List *folds, const CedSpans *times, bool closes_times)
{
	CedSelection selection = {
		.labels = ced_folds_labels(windows, 0), .times = *times, .folds = folds};
	CedSpans theirs = {0};

	foreach_ptr(CedFold, fold, windows)
		ced_spans_add(&theirs, fold->times.low, fold->times.high);
	ced_spans_limit(&theirs, 1);
	selection.times = ced_spans_intersect(&selection.times, &theirs);
	selection.has_closed_rows = ced_query_closed_rows(f->work, &selection) != NIL;
	foreach_ptr(CedFold, merged, ced_query_fold(f->work, &selection, closes_times))
	{
		CedFold *fold = ced_folds_find(windows, merged->label);

		if (fold == NULL)
			elog(ERROR, "a rollup has folded a window that it was not asked to");
		fold->parts = merged->parts;
		f->used += strlen(fold->parts) + ROW_BYTES;
		ced_fold_store(f->work->rollup->relid, fold);
	}
}

/* Some of the windows that ced_query_rows() has found */
static void
fold_or_settle(Folding *f, List *found, const CedSpans *times, bool closes_times)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext own = AllocSetContextCreate(caller, "ced fold", ALLOCSET_DEFAULT_SIZES);
	List *windows = NIL;
	List *folds = NIL;

	foreach_ptr(CedFold, window, found)
	{
		List *before;

		MemoryContextSwitchTo(own);
		before = ced_folds_read(f->work->rollup->relid, SnapshotSelf,
								(CedSpan){window->label, window->label}, true);
		MemoryContextSwitchTo(caller);
		if (ced_spans_have(&f->frozen, window->label) ||
			(before == NIL && ced_spans_have(&f->settled, window->label)))
			continue;
		if (before != NIL)
			window->times =
				(CedSpan){Min(window->times.low, ((CedFold *) linitial(before))->times.low),
						  Max(window->times.high, ((CedFold *) linitial(before))->times.high)};
		window->turn = f->turn;
		window->is_whole = !ced_spans_have(&f->kept, window->label);
		if (!f->work->shape.folds || (window->is_whole && f->used > BUDGET_BYTES))
			settle(f, window);
		else
		{
			windows = lappend(windows, window);
			folds = list_concat(folds, before);
		}
	}
	MemoryContextSwitchTo(own);
	if (windows != NIL)
		fold_windows(f, windows, folds, times, closes_times);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

/* The latest windows come first, so that they get the budget. */
static void
fold_times(Folding *f, CedSpans times, bool closes_times)
{
	CedSelection selection = {.labels = ced_spans_of(CED_ALL_TIMES)};

	ced_foreach_batch(selection.times, &times)
	{
		List *found = ced_query_rows(f->work, &selection);

		while (found != NIL)
		{
			int rest = Max(list_length(found) - WINDOWS_PER_STATEMENT, 0);

			fold_or_settle(f, list_copy_tail(found, rest), &selection.times, closes_times);
			found = list_truncate(found, rest);
		}
	}
}

static int
by_latest_turn(const ListCell *a, const ListCell *b)
{
	const CedFold *left = lfirst(a);
	const CedFold *right = lfirst(b);

	if (left->turn != right->turn)
		return left->turn > right->turn ? -1 : 1;
	return (left->label < right->label) - (left->label > right->label);
}

/* A window that still has some of its times keeps its fold, whatever that takes. */
static void
keep_to_budget(Folding *f)
{
	Oid relid = f->work->rollup->relid;
	List *folds = ced_folds_read(relid, SnapshotSelf, CED_ALL_TIMES, false);
	size_t used = 0;

	list_sort(folds, by_latest_turn);
	foreach_ptr(CedFold, fold, folds)
	{
		if (!fold->is_whole && !ced_spans_have(&f->kept, fold->label))
		{
			fold = linitial(
				ced_folds_read(relid, SnapshotSelf, (CedSpan){fold->label, fold->label}, true));
			fold->is_whole = true;
			ced_fold_store(relid, fold);
		}
		if (fold->is_whole && (used += fold->size + ROW_BYTES) > BUDGET_BYTES)
			settle(f, fold);
	}
}

void
ced_fold_rows(CedRollup *rollup, Snapshot snapshot, CedSpans *times)
{
	CedRollupWork *work = ced_work_begin(rollup, snapshot);
	CedSpans all = ced_spans_of(CED_ALL_TIMES);
	CedSpans kept = ced_spans_subtract(&all, times);
	CedSpans unfrozen = ced_spans_subtract(times, &rollup->frozen);
	Datum settled = ced_spans_datum(&rollup->settled);
	Folding f = {.work = work,
				 .ahead = times_ahead(work->definition.source),
				 .kept = ced_windows_labels(work->windows, &kept),
				 .frozen = ced_windows_labels(work->windows, &rollup->frozen),
				 .settled = ced_windows_labels(work->windows, &rollup->settled),
				 .turn = ced_folds_next_turn(rollup->relid)};

	fold_times(&f, ced_spans_subtract(&unfrozen, &f.ahead), true);
	fold_times(&f, ced_spans_intersect(&unfrozen, &f.ahead), false);
	keep_to_budget(&f);
	ced_work_end(work);
	if (!datumIsEqual(settled, ced_spans_datum(&rollup->settled), false, -1))
		ced_rollup_store(rollup);

	/* A restore is over once rows are dropped. */
	if (ced_changes_read(rollup, snapshot, CED_KINDS(CED_RESTORED), false).count == 0)
		ced_changes_read(rollup, snapshot, CED_KINDS(CED_DUMPED), true);
}

/* Returns whether the rollup has anything to forget, and does so if "apply". */
static bool
open_times(CedRollup *rollup, CedSpans *times, bool apply)
{
	bool found = ced_spans_intersect(&rollup->settled, times).count > 0;

	foreach_ptr(CedFold, fold, ced_folds_read(rollup->relid, SnapshotSelf, CED_ALL_TIMES, false))
	{
		if (!ced_spans_have(times, fold->times.high))
			continue;
		fold = linitial(
			ced_folds_read(rollup->relid, SnapshotSelf, (CedSpan){fold->label, fold->label}, true));
		if (!ced_parts_close_times(fold->parts))
			continue;
		if (!apply)
			return true;
		fold->parts = ced_query_open_times(fold->parts);
		ced_fold_store(rollup->relid, fold);
	}
	if (found && apply)
	{
		rollup->settled = ced_spans_subtract(&rollup->settled, times);
		ced_rollup_store(rollup);
	}
	return found;
}

void
ced_fold_expect_again(CedRollup *rollup, CedSpans *times)
{
	if (!open_times(rollup, times, false))
		return;
	ced_lock_out_writers(rollup->relid);
	if ((rollup = ced_rollup_find(rollup->relid, NULL)) != NULL)
		open_times(rollup, times, true);
}

void
ced_fold_forget_series(Oid relid)
{
	CedRollup *rollup;

	if (ced_folds_read(relid, SnapshotSelf, CED_ALL_TIMES, false) == NIL)
		return;
	ced_lock_out_writers(relid);
	if ((rollup = ced_rollup_find(relid, NULL)) == NULL)
		return;
	foreach_ptr(CedFold, fold, ced_folds_read(relid, SnapshotSelf, CED_ALL_TIMES, true))
		if (ced_parts_close_times(fold->parts))
		{
			ced_folds_remove(relid, (CedSpan){fold->label, fold->label});
			ced_spans_add(&rollup->settled, fold->times.low, fold->times.high);
		}
	ced_rollup_store(rollup);
}
