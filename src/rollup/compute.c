/*
 * compute.c
 *		Sorts windows by their state, and narrows an error down to the window that has caused it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "rollup/compute.h"
#include "rollup/queries.h"
#include "server/subtransaction.h"
#include "times/times.h"

typedef struct Computation
{
	const CedRollupWork *work;
	CedDue *due;
	CedSpans frozen; /* labels */
	CedSpans settled;
	CedSpans labels; /* of the attempt in hand */
	uint64 rows;	 /* that it has written */
} Computation;

static void
hold(const Computation *c, CedChangeKind kind, int64 label, CedSpans *times, const char *reason)
{
	Oid type = c->work->windows->type;
	Oid output;
	bool is_varlena;

	getTypeOutputInfo(type, &output, &is_varlena);
	ced_changes_add(
		c->work->rollup,
		&(CedChange){.kind = kind,
					 .times = *times,
					 .since = c->due->since,
					 .reason = psprintf("window %s: %s",
										OidOutputFunctionCall(output, ced_time_datum(type, label)),
										reason)},
		GetCurrentCommandId(true));
}

static void
hold_rows(const Computation *c, const CedFold *rows, const char *reason)
{
	CedSpans times = ced_spans_of(rows->times);

	hold(c, CED_HELD, rows->label, &times, reason);
}

static CedSelection
only_uncounted(const Computation *c, CedSelection selection)
{
	selection.times = ced_spans_intersect(&selection.times, &c->due->uncounted);
	return selection;
}

/* The windows among these that have rows which may be new */
static List *
new_rows(const Computation *c, const CedSpans *labels)
{
	List *found = NIL;
	CedSpans batch;

	ced_foreach_batch(batch, labels)
	{
		CedSelection selection = only_uncounted(c, ced_select_windows(c->work, &batch));

		found = list_concat(found, ced_query_rows(c->work, &selection));
	}
	return found;
}

static List *
folds_within(const Computation *c, const CedSpans *labels, bool with_parts)
{
	List *folds = NIL;

	for (int i = 0; i < labels->count; i++)
		folds = list_concat(folds, ced_folds_read(c->work->rollup->relid, SnapshotSelf,
												  labels->items[i], with_parts));
	return folds;
}

/* Gives settled windows that have new rows a fold, so that they can gain groups. */
static void
reopen(const Computation *c, List *windows)
{
	CedSpans labels = ced_folds_labels(windows, c->work->windows->label_gap);
	int64 turn = ced_folds_next_turn(c->work->rollup->relid);
	List *closed = NIL;
	CedSpans batch;

	ced_foreach_batch(batch, &labels)
		closed = list_concat(closed, ced_query_close_groups(c->work, &batch));
	foreach_ptr(CedFold, fold, windows)
	{
		const CedFold *groups = ced_folds_find(closed, fold->label);

		fold->parts = groups != NULL ? groups->parts : "[]";
		fold->is_whole = true;
		fold->turn = turn;
		ced_fold_store(c->work->rollup->relid, fold);
	}
}

static void
compute_windows(Computation *c, const CedSpans *labels, bool are_folded)
{
	CedSpans batch;

	ced_foreach_batch(batch, labels)
	{
		CedSelection selection = ced_select_windows(c->work, &batch);

		selection.folds = are_folded ? folds_within(c, &batch, true) : NIL;
		if (ced_query_closed_rows(c->work, &selection) != NIL)
		{
			CedSelection fresh = only_uncounted(c, selection);

			selection.has_closed_rows = true;
			foreach_ptr(CedFold, rows, ced_query_closed_rows(c->work, &fresh))
				hold_rows(c, rows, "new rows cannot be added to those that have been dropped");
		}
		c->rows += ced_query_compute(c->work, &selection);
	}
}

/* Neighbours are joined, but never across a window that is not among "labels". */
static CedSpans
folded_among(const Computation *c, CedSpans *labels)
{
	CedSpans folded = ced_folds_labels(folds_within(c, labels, false), c->work->windows->label_gap);

	return ced_spans_intersect(&folded, labels);
}

static void
compute_labels(void *arg)
{
	Computation *c = arg;
	CedSpans frozen = ced_spans_intersect(&c->labels, &c->frozen);
	CedSpans rest = ced_spans_subtract(&c->labels, &frozen);
	CedSpans folded = folded_among(c, &rest);
	CedSpans unfolded = ced_spans_subtract(&rest, &folded);
	CedSpans settled = ced_spans_intersect(&unfolded, &c->settled);
	CedSpans open = ced_spans_subtract(&unfolded, &settled);
	List *refused = new_rows(c, &frozen);
	List *late = new_rows(c, &settled);

	c->rows = 0;
	if (!c->work->shape.shows_groups)
		refused = list_concat(refused, late);
	else if (late != NIL)
	{
		reopen(c, late);
		folded = folded_among(c, &rest);
	}
	foreach_ptr(CedFold, rows, refused)
		hold_rows(c, rows, "it is frozen, and has new rows");
	compute_windows(c, &folded, true);
	compute_windows(c, &open, false);
}

static bool
is_out_of_reach(int sqlstate)
{
	return sqlstate == ERRCODE_CANNOT_CONNECT_NOW ||
		   ERRCODE_TO_CATEGORY(sqlstate) == ERRCODE_CONNECTION_EXCEPTION;
}

/* Whether other windows would meet the same error, or this one might not meet it again. */
static bool
is_general(int sqlstate)
{
	switch (ERRCODE_TO_CATEGORY(sqlstate))
	{
		case ERRCODE_INVALID_TRANSACTION_STATE:
		case ERRCODE_TRANSACTION_ROLLBACK:
		case ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION:
		case ERRCODE_INSUFFICIENT_RESOURCES:
		case ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE:
		case ERRCODE_OPERATOR_INTERVENTION:
		case ERRCODE_SYSTEM_ERROR:
			return !is_out_of_reach(sqlstate);
		default:
			return false;
	}
}

/* The changed times in these windows, as far as the source has any */
static CedSpans
times_in(const Computation *c, const CedSpans *labels)
{
	CedSelection selection = ced_select_windows(c->work, labels);
	CedSpans range = ced_spans_of(ced_table_range(c->work->rollup->source, c->work->snapshot));
	CedSpans changed = ced_spans_intersect(&selection.times, &c->due->times);
	CedSpans times = ced_spans_intersect(&changed, &range);

	return times.count > 0 ? times : changed;
}

/* From the first label that "times" have among "labels" to the last; may be empty. */
static CedSpan
extent(const Computation *c, CedSpans *labels, const CedSpans *times)
{
	CedSpans theirs = ced_windows_labels(c->work->windows, times);
	CedSpans both = ced_spans_intersect(&theirs, labels);

	return both.count > 0 ? (CedSpan){both.items[0].low, both.items[both.count - 1].high}
						  : (CedSpan){labels->items[0].low, labels->items[0].low};
}

static CedSpans
cold_labels(const Computation *c)
{
	const CedSegmentList *list = ced_manifest_list(c->work->rollup->source, c->work->snapshot);
	CedSpans times = {.gap = c->work->rollup->shortest};

	ced_foreach_segment(segment, list)
		if (ced_is_cold(segment))
			ced_spans_add(&times, segment->min_time, segment->max_time);
	return ced_windows_labels(c->work->windows, &times);
}

static uint64 attempt(Computation *c, CedSpans labels);

/* Each attempt at a cold window would wait for the link, so they are all put off together. */
static uint64
go_round_cold_rows(Computation *c, CedSpans *labels, const char *reason)
{
	CedSpans cold = cold_labels(c);
	CedSpans far = ced_spans_intersect(labels, &cold);
	CedSpans times;

	if (far.count == 0)
		far = *labels;
	times = times_in(c, &far);
	hold(c, CED_STALLED, extent(c, &far, &times).low, &times, reason);
	return attempt(c, ced_spans_subtract(labels, &far));
}

static uint64
halve(Computation *c, CedSpans *labels, const char *reason)
{
	CedSpans times = times_in(c, labels);
	CedSpan span = extent(c, labels, &times);
	CedSpans early;

	if (span.low == span.high)
	{
		hold(c, CED_HELD, span.low, &times, reason);
		return 0;
	}
	early = ced_spans_of(
		(CedSpan){PG_INT64_MIN, span.low + (int64) (((uint64) span.high - (uint64) span.low) / 2)});
	return attempt(c, ced_spans_intersect(labels, &early)) +
		   attempt(c, ced_spans_subtract(labels, &early));
}

static uint64
attempt(Computation *c, CedSpans labels)
{
	MemoryContext caller = CurrentMemoryContext;
	ErrorData *error = NULL;
	uint64 rows;

	CHECK_FOR_INTERRUPTS();
	check_stack_depth();
	if (labels.count == 0)
		return 0;
	MemoryContextSwitchTo(AllocSetContextCreate(caller, "ced rollup", ALLOCSET_DEFAULT_SIZES));
	c->labels = labels;
	if (c->due->is_strict)
		compute_labels(c);
	else
		error = ced_attempt(compute_labels, c);
	if (error == NULL)
		rows = c->rows;
	else if (is_general(error->sqlerrcode))
		ReThrowError(error);
	else if (is_out_of_reach(error->sqlerrcode))
		rows = go_round_cold_rows(c, &labels, error->message);
	else
		rows = halve(c, &labels, error->message);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	return rows;
}

uint64
ced_compute(const CedRollupWork *work, CedDue *due)
{
	Computation c = {.work = work,
					 .due = due,
					 .frozen = ced_windows_labels(work->windows, &work->rollup->frozen),
					 .settled = ced_windows_labels(work->windows, &work->rollup->settled)};
	CedSpans labels = ced_windows_labels(work->windows, &due->times);
	CedSpans batch;
	uint64 rows = 0;

	ced_foreach_batch(batch, &labels)
		rows += attempt(&c, batch);
	return rows;
}
