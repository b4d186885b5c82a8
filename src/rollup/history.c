/*
 * history.c
 *		Reads and writes ced.fold, and packs a rollup's history for dumps and archives.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "rollup/bytes.h"
#include "rollup/history.h"
#include "server/catalog.h"

/* Positions of the columns of ced.fold */
enum
{
	FOLD_ROLLUP,
	FOLD_LABEL,
	FOLD_FIRST,
	FOLD_LAST,
	FOLD_TURN,
	FOLD_IS_WHOLE,
	FOLD_PARTS,
	FOLD_COLUMNS
};

typedef struct History
{
	CedSpans frozen;
	CedSpans settled;
	CedSpans written; /* labels that have yet to freeze */
	List *folds;
} History;

static void
begin_folds(CedCatalogScan *scan, Oid rollup, LOCKMODE lockmode, Snapshot snapshot, CedSpan labels)
{
	ScanKeyData keys[2];

	ScanKeyInit(&keys[0], FOLD_LABEL + 1, BTGreaterEqualStrategyNumber, F_INT8GE,
				Int64GetDatum(labels.low));
	ScanKeyInit(&keys[1], FOLD_LABEL + 1, BTLessEqualStrategyNumber, F_INT8LE,
				Int64GetDatum(labels.high));
	ced_catalog_begin(scan, "fold", lockmode, snapshot, rollup, lengthof(keys), keys);
}

static int
by_label(const ListCell *a, const ListCell *b)
{
	int64 left = ((const CedFold *) lfirst(a))->label;
	int64 right = ((const CedFold *) lfirst(b))->label;

	return (left > right) - (left < right);
}

List *
ced_folds_read(Oid rollup, Snapshot snapshot, CedSpan labels, bool with_parts)
{
	List *folds = NIL;

	CED_FOREACH_CATALOG_ROW(scan, begin_folds, rollup, AccessShareLock, snapshot, labels)
	{
		CedFold *fold = palloc(sizeof(CedFold));

		*fold =
			(CedFold){.label = DatumGetInt64(scan.values[FOLD_LABEL]),
					  .times = {DatumGetInt64(scan.values[FOLD_FIRST]),
								DatumGetInt64(scan.values[FOLD_LAST])},
					  .turn = DatumGetInt64(scan.values[FOLD_TURN]),
					  .is_whole = DatumGetBool(scan.values[FOLD_IS_WHOLE]),
					  .size = toast_raw_datum_size(scan.values[FOLD_PARTS]),
					  .parts = with_parts ? TextDatumGetCString(scan.values[FOLD_PARTS]) : NULL};
		folds = lappend(folds, fold);
	}
	list_sort(folds, by_label);
	return folds;
}

void
ced_folds_remove(Oid rollup, CedSpan labels)
{
	CommandCounterIncrement();
	CED_FOREACH_CATALOG_ROW(scan, begin_folds, rollup, RowExclusiveLock, SnapshotSelf, labels)
		ced_catalog_delete(&scan, GetCurrentCommandId(true));
}

void
ced_fold_store(Oid rollup, const CedFold *fold)
{
	Assert(fold->times.low <= fold->times.high && fold->parts != NULL);
	ced_folds_remove(rollup, (CedSpan){fold->label, fold->label});
	ced_catalog_insert("fold",
					   (Datum[]){ObjectIdGetDatum(rollup), Int64GetDatum(fold->label),
								 Int64GetDatum(fold->times.low), Int64GetDatum(fold->times.high),
								 Int64GetDatum(fold->turn), BoolGetDatum(fold->is_whole),
								 CStringGetTextDatum(fold->parts)},
					   (bool[FOLD_COLUMNS]){false}, GetCurrentCommandId(true));
}

int64
ced_folds_next_turn(Oid rollup)
{
	int64 turn = 0;

	foreach_ptr(CedFold, fold, ced_folds_read(rollup, SnapshotSelf, CED_ALL_TIMES, false))
		turn = Max(turn, fold->turn);
	return turn + (turn < PG_INT64_MAX);
}

CedSpans
ced_folds_labels(List *folds, uint64 gap)
{
	CedSpans labels = {.gap = gap};

	foreach_ptr(CedFold, fold, folds)
		ced_spans_add(&labels, fold->label, fold->label);
	ced_spans_pack(&labels);
	return labels;
}

CedFold *
ced_folds_find(List *folds, int64 label)
{
	const ListCell key = {.ptr_value = &(CedFold){.label = label}};
	const ListCell *found = folds == NIL
								? NULL
								: bsearch(&key, folds->elements, folds->length, sizeof(ListCell),
										  (int (*)(const void *, const void *)) by_label);

	return found != NULL ? lfirst(found) : NULL;
}

static CedSpans
times_of(const History *history)
{
	CedSpans times = {0};

	ced_spans_add_all(&times, &history->frozen);
	ced_spans_add_all(&times, &history->settled);
	foreach_ptr(CedFold, fold, history->folds)
		ced_spans_add(&times, fold->times.low, fold->times.high);
	ced_spans_pack(&times);
	return times;
}

CedSpans
ced_history_times(const CedRollup *rollup, Snapshot snapshot)
{
	return times_of(
		&(History){.frozen = rollup->frozen,
				   .settled = rollup->settled,
				   .folds = ced_folds_read(rollup->relid, snapshot, CED_ALL_TIMES, false)});
}

CedSpans
ced_uncounted_times(const CedRollup *rollup, Snapshot snapshot)
{
	return ced_changes_read(rollup, snapshot, CED_KINDS(CED_CHANGED, CED_RESTORED, CED_HOLDS),
							false)
		.times;
}

Datum
ced_history_pack(const CedRollup *rollup, Snapshot snapshot, CedFoldChoice choice)
{
	History history = {.frozen.gap = rollup->shortest, .settled.gap = rollup->shortest};
	StringInfoData out;

	history.written = ced_changes_read(rollup, snapshot, CED_KINDS(CED_WRITTEN), false).times;
	ced_spans_add_all(&history.frozen, &rollup->frozen);
	ced_spans_add_all(&history.settled, &rollup->settled);
	foreach_ptr(const CedFold, fold, ced_folds_read(rollup->relid, snapshot, CED_ALL_TIMES, false))
	{
		if (choice == CED_NO_FOLDS || (choice == CED_CUT_FOLDS && fold->is_whole))
			ced_spans_add(&history.settled, fold->times.low, fold->times.high);
		else
			history.folds = list_concat(
				history.folds,
				ced_folds_read(rollup->relid, snapshot, (CedSpan){fold->label, fold->label}, true));
	}

	initStringInfo(&out);
	ced_put_datum(&out, ced_spans_datum(&history.frozen));
	ced_put_datum(&out, ced_spans_datum(&history.settled));
	ced_put_datum(&out, ced_spans_datum(&history.written));
	foreach_ptr(const CedFold, fold, history.folds)
	{
		CED_APPEND(&out, fold->label);
		CED_APPEND(&out, fold->times);
		CED_APPEND(&out, fold->turn);
		appendStringInfoChar(&out, (char) fold->is_whole);
		ced_put_string(&out, fold->parts);
	}
	return PointerGetDatum(cstring_to_text_with_len(out.data, out.len));
}

static History
unpack(Datum bytes)
{
	const bytea *packed = DatumGetByteaPP(bytes);
	CedCursor in = {VARDATA_ANY(packed), VARSIZE_ANY_EXHDR(packed), "the history of a rollup"};
	History history = {0};

	ced_spans_read(&history.frozen, ced_take_datum(&in));
	ced_spans_read(&history.settled, ced_take_datum(&in));
	ced_spans_read(&history.written, ced_take_datum(&in));
	while (in.left > 0)
	{
		CedFold *fold = palloc0(sizeof(CedFold));

		CED_READ(&in, fold->label);
		CED_READ(&in, fold->times);
		CED_READ(&in, fold->turn);
		fold->is_whole = *ced_cursor_take(&in, 1) != 0;
		fold->parts = ced_take_string(&in);
		if (fold->times.low > fold->times.high)
			ced_damaged(in.name, "A range of times ends before it starts.");
		history.folds = lappend(history.folds, fold);
	}
	return history;
}

bool
ced_history_has_news(const CedRollup *rollup, Datum bytes)
{
	History history = unpack(bytes);
	CedSpans told = times_of(&history);
	CedSpans known = ced_history_times(rollup, SnapshotSelf);

	return ced_spans_subtract(&told, &known).count > 0;
}

void
ced_history_merge(CedRollup *rollup, Datum bytes)
{
	History history = unpack(bytes);
	CedSpans told = times_of(&history);
	List *own = ced_folds_read(rollup->relid, SnapshotSelf, CED_ALL_TIMES, false);

	ced_spans_add_all(&rollup->frozen, &history.frozen);
	ced_spans_add_all(&rollup->settled, &history.settled);
	ced_changes_add_now(rollup, CED_WRITTEN, &history.written);
	ced_folds_remove(rollup->relid, CED_ALL_TIMES);
	foreach_ptr(CedFold, fold, history.folds)
		ced_fold_store(rollup->relid, fold);

	/* Where rows have gone here that those bytes do not know of, neither fold has all. */
	foreach_ptr(const CedFold, fold, own)
	{
		if (ced_key_ranges_cover(
				ced_key_ranges_within(ced_spans_ranges(&told), fold->times.low, fold->times.high),
				fold->times.low, fold->times.high))
			continue;
		ced_folds_remove(rollup->relid, (CedSpan){fold->label, fold->label});
		ced_spans_add(&rollup->settled, fold->times.low, fold->times.high);
	}
	ced_rollup_store(rollup);
}
