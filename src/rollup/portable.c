/*
 * portable.c
 *		Packs and unpacks a rollup's definition and history.
 *
 * A rollup and its source are archived one after the other, so retention may have got further in
 * one archive than in the other.  The bytes therefore mark the source's rows that are the next to
 * go: its oldest, and since that may be one that stays, the first after all that have gone.  If the
 * recovered source lacks a marked row, the windows up to its next one freeze.
 */
#include "postgres.h"

#include "access/xact.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "lock/lock.h"
#include "rollup/bytes.h"
#include "rollup/create.h"
#include "rollup/history.h"
#include "rollup/portable.h"
#include "rollup/refresh.h"
#include "store/heat.h"
#include "store/row_reader.h"
#include "times/times.h"

#define FORMAT 1

typedef struct Mark
{
	CedSpan times;	 /* one time, or those of a segment that is not read */
	int64 rows_near; /* then: if that number stays the same, no row has gone */
} Mark;

typedef struct State
{
	RangeVar *view;
	char *query;
	CedRollup rollup;
	Mark oldest;
	Mark next;
	Datum history;
} State;

static int64
oldest_in_segment(const CedTable *table, const CedSegmentInfo *segment, Snapshot snapshot,
				  CedKeyRanges among)
{
	CedTimeReader times = ced_time_reader_open(table, segment, snapshot);
	int64 oldest = PG_INT64_MAX;

	for (int page = 0; page < times.npages; page++)
	{
		const int64 *keys;
		CedRows rows;

		ced_page_live_rows(segment->nrows, page, segment->deleted, &rows);
		if (ced_rows_empty(&rows) || ced_column_page_stats(times.column, page)->min >= oldest)
			continue;
		keys = ced_time_reader_page(&times, page);
		ced_filter_ranges(times.vector, among, &rows);
		ced_foreach_row(row, &rows)
			oldest = Min(oldest, keys[row]);
	}
	return oldest;
}

/* The live rows of the segments that have times in this span */
static int64
rows_near(Oid source, Snapshot snapshot, CedSpan times)
{
	const CedSegmentList *list = ced_manifest_list_range(source, snapshot, times.low, times.high);
	int64 rows = 0;

	ced_foreach_segment(segment, list)
		rows += ced_live_rows(segment);
	return rows;
}

/* Where the oldest of the rows at these times lies: at one time, or in a segment that is not read.
 */
static CedSpan
find_oldest(Oid source, Snapshot snapshot, CedSpans among, bool reads_cold)
{
	CedTable *table = ced_table_open(source, AccessShareLock);
	const CedSegmentList *list = ced_manifest_list(source, snapshot);
	CedSpan oldest = {PG_INT64_MAX, PG_INT64_MAX};

	if (table == NULL)
		return oldest;
	ced_foreach_segment(segment, list)
	{
		CedKeyRanges within =
			ced_key_ranges_within(ced_spans_ranges(&among), segment->min_time, segment->max_time);
		CedSpan found;

		if (within.count == 0)
			continue;
		found = (CedSpan){Max(within.bounds[0], segment->min_time), segment->max_time};
		if (found.low >= oldest.low)
			continue;
		if (segment->ndeleted == 0 && found.low == segment->min_time)
			found.high = found.low;
		else if ((reads_cold || !ced_is_cold(segment)) && !ced_heat_get(&segment->id).damaged)
			found.low = found.high = oldest_in_segment(table, segment, snapshot, within);
		if (found.low < oldest.low)
			oldest = found;
	}
	ced_table_close(table);
	return oldest;
}

/* Rows that a rollup holds do not go, and so show nothing. */
static Mark
mark_from(Oid source, Snapshot snapshot, int64 time)
{
	CedSpans among = ced_spans_of((CedSpan){time, PG_INT64_MAX});
	CedSpan times;

	foreach_ptr(CedRollup, rollup, ced_rollups_of(source, snapshot))
	{
		CedSpans held = ced_changes_read(rollup, snapshot, CED_KINDS(CED_HOLDS), false).times;

		among = ced_spans_subtract(&among, &held);
	}
	times = find_oldest(source, snapshot, among, false);
	return (Mark){times, times.low < times.high ? rows_near(source, snapshot, times) : 0};
}

static void
put_name(StringInfo out, Oid relid)
{
	ced_put_string(out, get_namespace_name(get_rel_namespace(relid)));
	ced_put_string(out, get_rel_name(relid));
}

static RangeVar *
take_name(CedCursor *in)
{
	char *schema = ced_take_string(in);

	return makeRangeVar(schema, ced_take_string(in), -1);
}

bytea *
ced_rollup_export(Oid relid, Snapshot snapshot)
{
	const CedRollup *rollup = ced_rollup_find(relid, snapshot);
	StringInfoData out;
	CedSpans gone;
	Mark oldest;
	Mark next;
	int level;

	if (rollup == NULL || rollup->relid != relid)
		return NULL;
	LockRelationOid(rollup->source, AccessShareLock);
	LockRelationOid(rollup->view, AccessShareLock);
	if (get_rel_name(rollup->source) == NULL || get_rel_name(rollup->view) == NULL)
		return NULL;
	gone = ced_history_times(rollup, snapshot);
	next = oldest = mark_from(rollup->source, snapshot, PG_INT64_MIN);
	if (gone.count > 0 && gone.items[gone.count - 1].high >= oldest.times.low)
		next = mark_from(rollup->source, snapshot,
						 ced_saturate((int128) gone.items[gone.count - 1].high + 1));

	initStringInfo(&out);
	appendStringInfoChar(&out, FORMAT);
	put_name(&out, rollup->view);
	level = ced_fix_settings("UTC", NULL);
	ced_put_string(&out, TextDatumGetCString(
							 DirectFunctionCall1(pg_get_viewdef, ObjectIdGetDatum(rollup->view))));
	AtEOXact_GUC(false, level);
	ced_put_string(&out, rollup->zone);
	ced_put_string(&out, rollup->search_path);
	CED_APPEND(&out, rollup->shortest);
	CED_APPEND(&out, rollup->longest);
	CED_APPEND(&out, oldest);
	CED_APPEND(&out, next);
	ced_put_datum(&out, ced_history_pack(rollup, snapshot, CED_CUT_FOLDS));
	return (bytea *) cstring_to_text_with_len(out.data, out.len);
}

static State
unpack(const bytea *bytes)
{
	CedCursor in = {VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes), "the state of a rollup"};
	State state = {0};

	if (*ced_cursor_take(&in, 1) != FORMAT)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the rollup was archived by a newer release of ced_fdw"));
	state.view = take_name(&in);
	state.query = ced_take_string(&in);
	state.rollup.zone = ced_take_string(&in);
	state.rollup.search_path = ced_take_string(&in);
	CED_READ(&in, state.rollup.shortest);
	CED_READ(&in, state.rollup.longest);
	CED_READ(&in, state.oldest);
	CED_READ(&in, state.next);
	state.history = ced_take_datum(&in);
	if (state.rollup.shortest < 0 || state.rollup.longest < state.rollup.shortest)
		ced_damaged(in.name, "Its windows have no length.");
	return state;
}

CedExportedRollup
ced_rollup_exported(const bytea *bytes)
{
	State state = unpack(bytes);

	return (CedExportedRollup){state.view, state.query, state.rollup.zone,
							   state.rollup.search_path};
}

void
ced_rollup_define(Oid relid, const bytea *bytes)
{
	State state = unpack(bytes);
	int level = ced_fix_settings("UTC", NULL);

	state.rollup.relid = relid;
	ced_rollup_restore(&state.rollup, state.view, state.query);
	AtEOXact_GUC(false, level);
	CommandCounterIncrement();
	ced_changes_recount(&state.rollup);
}

static int64
oldest_from(const CedRollup *rollup, int64 time)
{
	return find_oldest(rollup->source, SnapshotSelf, ced_spans_of((CedSpan){time, PG_INT64_MAX}),
					   true)
		.low;
}

/* The source lacks rows that the history does not count as gone. */
static void
freeze_lacking(CedRollup *rollup, Mark mark)
{
	int64 next;

	if (mark.times.low < mark.times.high &&
		rows_near(rollup->source, SnapshotSelf, mark.times) == mark.rows_near)
		return;
	if ((next = oldest_from(rollup, mark.times.low)) > mark.times.low)
	{
		CedSpans counted = ced_rollup_counted_times(rollup);
		CedSpans lacking = ced_spans_of((CedSpan){mark.times.low, next - 1});

		lacking = ced_spans_intersect(&lacking, &counted);
		ced_spans_add_all(&rollup->frozen, &lacking);
	}
}

/* It has rows that the history does count as gone, and the folds may not know them again. */
static void
freeze_returned(CedRollup *rollup, int64 oldest_then)
{
	const CedRollupWork *work = ced_work_begin(rollup, NULL);
	int64 oldest;

	ced_work_end(work);
	if (!work->shape.closes_times && (oldest = oldest_from(rollup, PG_INT64_MIN)) < oldest_then)
	{
		CedSpans gone = ced_history_times(rollup, SnapshotSelf);
		CedSpans returned = ced_spans_of((CedSpan){oldest, oldest_then - 1});

		returned = ced_spans_intersect(&returned, &gone);
		ced_spans_add_all(&rollup->frozen, &returned);
	}
}

void
ced_rollup_import(Oid relid, const bytea *bytes)
{
	State state = unpack(bytes);
	CedRollup *rollup;

	CommandCounterIncrement();
	ced_lock_out_writers(relid);
	rollup = ced_owned_rollup(relid);
	ced_history_merge(rollup, state.history);
	freeze_returned(rollup, state.oldest.times.low);
	freeze_lacking(rollup, state.oldest);
	freeze_lacking(rollup, state.next);
	ced_rollup_store(rollup);
	ced_changes_recount(rollup);
	CommandCounterIncrement();
}
