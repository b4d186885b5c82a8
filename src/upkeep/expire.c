/*
 * expire.c
 *		Deletes rows by their times, freezes their windows, and keeps count in ced.dropped.
 */
#include "postgres.h"

#include "access/xact.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "lock/lock.h"
#include "rollup/refresh.h"
#include "server/background.h"
#include "server/catalog.h"
#include "server/jobs.h"
#include "server/result.h"
#include "store/heat.h"
#include "store/row_reader.h"
#include "times/times.h"
#include "upkeep/expire.h"
#include "upkeep/offload.h"
#include "upkeep/overdue.h"
#include "write/rollup_changes.h"
#include "write/writer.h"

/* For this share of the retention after its end, a window is kept whole for late rows. */
#define GRACE_SHARE 10

#define HELD_MS 10000

/* Positions of the columns of ced.dropped.  The counts are in the order of CedCause. */
enum
{
	DROPPED_RELID,
	DROPPED_ROWS,
	DROPPED_UNTIL = DROPPED_ROWS + 2,
	DROPPED_TIME_TYPE,
	DROPPED_COLUMNS
};

typedef struct Expiry
{
	CedWriter *writer;
	CedKeyRanges wanted;
	CedSpans dropped;
	int64 rows;
} Expiry;

/*
 * The times that may go: not those in the open window of a rollup, or in one that it has yet
 * to count.  Its query is asked for their bounds only if that matters, and if the query works.
 */
static CedSpans
spare_windows(CedSpans *times, CedRollup *rollup, Snapshot snapshot, const CedSpans *open)
{
	CedChanges changes = ced_changes_read(rollup, snapshot, false);
	CedSpans busy = ced_spans_subtract(&changes.times, &rollup->frozen);
	CedSpans needed = {0};
	CedSpans rest;

	ced_spans_add_all(&busy, open);
	for (int i = 0; i < busy.count; i++)
		ced_spans_add(&needed, ced_saturate((int128) busy.items[i].low - rollup->longest),
					  ced_saturate((int128) busy.items[i].high + rollup->longest));
	rest = ced_spans_subtract(times, &needed);
	if (ced_spans_subtract(times, &rest).count == 0 ||
		ced_job_is_troubled(CED_REFRESH_JOB, rollup->relid))
		return rest;
	needed = ced_whole_windows(rollup, &busy);
	return ced_spans_subtract(times, &needed);
}

static void
expire_some(Expiry *expiry, const CedSegmentInfo *segment, uint32 number, MemoryContext outer)
{
	CedTimeReader times =
		ced_time_reader_open(ced_writer_table(expiry->writer), segment, SnapshotSelf);
	CedSpans dropped = {.gap = expiry->dropped.gap};

	for (int page = 0; page < times.npages; page++)
	{
		const CedStats *stats = ced_column_page_stats(times.column, page);
		const int64 *keys;
		CedRows rows;

		ced_page_live_rows(segment->nrows, page, segment->deleted, &rows);
		if (ced_rows_empty(&rows) ||
			ced_key_ranges_within(expiry->wanted, stats->min, stats->max).count == 0)
			continue;
		keys = ced_time_reader_page(&times, page);
		ced_filter_ranges(times.vector, expiry->wanted, &rows);
		ced_foreach_row(row, &rows)
		{
			expiry->rows += ced_writer_delete(expiry->writer, number, page * CED_PAGE_ROWS + row);
			ced_spans_add(&dropped, keys[row], keys[row]);
		}
	}
	outer = MemoryContextSwitchTo(outer);
	ced_spans_add_all(&expiry->dropped, &dropped);
	MemoryContextSwitchTo(outer);
}

/* A segment that may skip a window is read even if all of it goes, to leave that one unfrozen. */
static void
expire_segment(Expiry *expiry, const CedSegmentInfo *segment)
{
	MemoryContext caller = CurrentMemoryContext;
	CedKeyRanges within =
		ced_key_ranges_within(expiry->wanted, segment->min_time, segment->max_time);
	uint32 number = ced_writer_number_segment(expiry->writer, segment);
	int64 before = expiry->rows;

	if (ced_key_ranges_cover(within, segment->min_time, segment->max_time) &&
		ced_counts_as_one_span(segment, expiry->dropped.gap))
	{
		expiry->rows += ced_writer_delete_all(expiry->writer, number);
		ced_spans_add(&expiry->dropped, segment->min_time, segment->max_time);
		return;
	}
	if (within.count == 0 || ced_heat_get(&segment->id).damaged ||
		ced_cut_can_wait(ced_writer_table(expiry->writer), segment, within) ||
		(ced_is_cold(segment) && !ced_cold_seems_near(ced_writer_table(expiry->writer))))
		return;
	MemoryContextSwitchTo(AllocSetContextCreate(caller, "ced expiry", ALLOCSET_DEFAULT_SIZES));
	PG_TRY();
	{
		expire_some(expiry, segment, number, caller);
	}
	PG_CATCH();
	{
		ced_heat_note_error(&segment->id);
		PG_RE_THROW();
	}
	PG_END_TRY();
	ced_note_cut(segment, within, (uint32) (expiry->rows - before));
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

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

/* Rows ahead of the clock came from a wrong one: the true rows of their windows are yet to come. */
static void
freeze(const CedTable *table, List *rollups, CedSpans *dropped)
{
	CedSpans ahead = times_ahead(table);
	CedSpans past = ced_spans_subtract(dropped, &ahead);
	ListCell *cell;

	foreach(cell, rollups)
	{
		ced_spans_add_all(&((CedRollup *) lfirst(cell))->frozen, &past);
		ced_rollup_store(lfirst(cell));
	}
}

/* Likewise for windows that froze while the machine's own clock was ahead. */
static void
thaw_early_windows(const CedTable *table)
{
	CedSpans instants = ced_instants_shown_early();
	CedSpans early = {0};
	ListCell *cell;

	for (const CedSpan *span = instants.items; span < instants.items + instants.count; span++)
	{
		TimestampTz low = Max(span->low, ced_times_present(table));
		TimestampTz high = span->high + ced_times_doubt(table);

		if (low < high && ced_times_have_unit(table))
			ced_spans_add(&early, ced_time_at(table, low), ced_time_at(table, high));
	}
	foreach(cell, early.count > 0 ? ced_rollups_of(table->relid, NULL) : NIL)
	{
		CedRollup *rollup = lfirst(cell);
		CedSpans rest = ced_spans_subtract(&rollup->frozen, &early);

		if (ced_spans_subtract(&rollup->frozen, &rest).count == 0)
			continue;
		ced_lock_segments(table->relid);
		if ((rollup = ced_rollup_find(rollup->relid, NULL)) == NULL)
			continue;
		rollup->frozen = ced_spans_subtract(&rollup->frozen, &early);
		ced_rollup_store(rollup);
	}
}

/* Zeros if nothing has been dropped. */
static void
read_tally(Oid relid, Snapshot snapshot, Datum values[DROPPED_COLUMNS])
{
	CedCatalogScan scan;

	memset(values, 0, DROPPED_COLUMNS * sizeof(Datum));
	ced_catalog_begin(&scan, "dropped", AccessShareLock, snapshot, relid, 0, NULL);
	if (ced_catalog_next(&scan))
		memcpy(values, scan.values, DROPPED_COLUMNS * sizeof(Datum));
	ced_catalog_end(&scan);
}

/* The tally's time means nothing once the time column has taken another kind of type. */
static bool
has_time(const CedTable *table, const Datum tally[DROPPED_COLUMNS])
{
	return ced_type_fits(DatumGetObjectId(tally[DROPPED_TIME_TYPE]),
						 ced_table_time_column(table)->codec.type);
}

static void
tell(const CedTable *table, int64 rows, int64 until, CedCause cause)
{
	bool nulls[DROPPED_COLUMNS] = {false};
	Datum values[DROPPED_COLUMNS];

	ereport(LOG,
			errmsg("ced_fdw dropped %lld rows of table \"%s\", up to %s, for option \"%s\"",
				   (long long) rows, RelationGetRelationName(table->rel),
				   ced_time_text(table, until), cause == CED_BY_CAP ? "max_size" : "retention"));
	read_tally(table->relid, SnapshotSelf, values);
	if (has_time(table, values))
		until = Max(until, DatumGetInt64(values[DROPPED_UNTIL]));
	values[DROPPED_RELID] = ObjectIdGetDatum(table->relid);
	values[DROPPED_ROWS + cause] =
		Int64GetDatum(DatumGetInt64(values[DROPPED_ROWS + cause]) + rows);
	values[DROPPED_UNTIL] = Int64GetDatum(until);
	values[DROPPED_TIME_TYPE] = ObjectIdGetDatum(ced_table_time_column(table)->codec.type);
	ced_catalog_delete_all("dropped", table->relid);
	ced_catalog_insert("dropped", values, nulls, GetCurrentCommandId(true));
}

bool
ced_expire(CedTable *table, CedSpans *times, const CedSpans *open, CedCause cause)
{
	Expiry expiry = {.dropped = {.gap = PG_UINT64_MAX}};
	Snapshot snapshot;
	List *rollups;
	CedSpans wanted = ced_spans_copy(times);
	CedSpans spared;
	CedSegmentList *list;
	ListCell *cell;

	Assert(times->count > 0);
	if (!ced_rollups_may_freeze(table->relid))
	{
		ced_background_request(CED_TASK_MAINTAIN, HELD_MS);
		return true;
	}

	/* One snapshot shows each segment together with its change. */
	ced_lock_segments(table->relid);
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	rollups = ced_rollups_of(table->relid, snapshot);
	foreach(cell, rollups)
	{
		wanted = spare_windows(&wanted, lfirst(cell), snapshot, open);
		expiry.dropped.gap =
			Min(expiry.dropped.gap, (uint64) ((CedRollup *) lfirst(cell))->shortest);
	}
	spared = ced_spans_subtract(times, &wanted);
	list = ced_manifest_list_range(table->relid, snapshot, times->items[0].low,
								   times->items[times->count - 1].high);

	expiry.wanted = ced_spans_ranges(&wanted);
	expiry.writer = ced_writer_get(table->rel, CurrentMemoryContext, GetCurrentCommandId(true));
	ced_writer_state(expiry.writer)->expires = true;
	for (int i = 0; i < list->count; i++)
		expire_segment(&expiry, &list->items[i]);
	ced_writer_flush(expiry.writer);
	UnregisterSnapshot(snapshot);

	ced_spans_pack(&expiry.dropped);
	if (expiry.dropped.count > 0)
	{
		freeze(table, rollups, &expiry.dropped);
		tell(table, expiry.rows, expiry.dropped.items[expiry.dropped.count - 1].high, cause);
	}
	CommandCounterIncrement();
	if (spared.count > 0)
		ced_background_request(CED_TASK_MAINTAIN, HELD_MS);
	return spared.count > 0;
}

static CedSpans
times_older(const CedTable *table, int64 microseconds)
{
	return ced_times_within(table, ced_instants_older(&(Interval){.time = microseconds}));
}

static bool
has_rows_in(const CedTable *table, const CedSpans *times)
{
	for (const CedSpan *span = times->items; span < times->items + times->count; span++)
		if (ced_manifest_list_range(table->relid, GetActiveSnapshot(), span->low, span->high)
				->count > 0)
			return true;
	return false;
}

int64
ced_apply_retention(CedTable *table)
{
	const Interval *age = table->options.retention;
	CedSpans expired;

	ced_check_overdue(table);
	thaw_early_windows(table);
	if (age == NULL || ced_manifest_is_empty(table->relid))
		return PG_INT64_MIN;
	ced_revisit_for_age(age);

	expired = ced_times_within(table, ced_instants_older(age));
	if (has_rows_in(table, &expired))
	{
		CedSpans ended = times_older(table, ced_age_length(age) / GRACE_SHARE);
		CedSpans open = {0};

		/* After a jump of the clock, the present may be at the end of any of these. */
		for (int i = 0; i < ended.count; i++)
			ced_spans_add(&open, ended.items[i].high + 1, ended.items[i].high + 1);
		ced_expire(table, &expired, &open, CED_BY_RETENTION);
	}
	return ced_time_at(table, ced_instant_ago(&(Interval){.time = ced_age_length(age) / 2}));
}

PG_FUNCTION_INFO_V1(ced_table_expiry);

Datum
ced_table_expiry(PG_FUNCTION_ARGS)
{
	CedTable *table = ced_table_open_to_watch(PG_GETARG_OID(0));
	Datum tally[DROPPED_COLUMNS];

	InitMaterializedSRF(fcinfo, 0);
	if (table == NULL)
		return (Datum) 0;
	read_tally(table->relid, GetActiveSnapshot(), tally);
	ced_return_row(
		fcinfo,
		(Datum[]){Int64GetDatum(table->options.max_size), tally[DROPPED_ROWS + CED_BY_RETENTION],
				  tally[DROPPED_ROWS + CED_BY_CAP],
				  CStringGetTextDatum(ced_time_text(table, DatumGetInt64(tally[DROPPED_UNTIL])))},
		(bool[]){table->options.max_size == 0, false, false,
				 !has_time(table, tally) || !ced_may_read_table(table->relid)});
	ced_table_close(table);
	return (Datum) 0;
}
