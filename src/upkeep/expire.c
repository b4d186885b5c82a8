/*
 * expire.c
 *		Has the rollups fold rows, deletes them by their times, and keeps count in ced.dropped.
 */
#include "postgres.h"

#include "access/xact.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "lock/lock.h"
#include "rollup/fold.h"
#include "server/background.h"
#include "server/catalog.h"
#include "server/jobs.h"
#include "server/result.h"
#include "server/subtransaction.h"
#include "store/heat.h"
#include "store/row_reader.h"
#include "times/times.h"
#include "upkeep/expire.h"
#include "upkeep/offload.h"
#include "upkeep/overdue.h"
#include "write/rollup_changes.h"
#include "write/writer.h"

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
	const CedTable *table;
	CedWriter *writer;
	Snapshot snapshot;
	CedKeyRanges wanted;
	bool reaches_cold;
	bool is_folded; /* so every wanted row must go */
	int64 rows;
	int64 until;
} Expiry;

static void
expire_some(Expiry *expiry, const CedSegmentInfo *segment, uint32 number)
{
	CedTimeReader times = ced_time_reader_open(expiry->table, segment, expiry->snapshot);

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
			expiry->until = Max(expiry->until, keys[row]);
		}
	}
}

/* "within" are the segment's wanted times. */
static bool
is_left_unread(const Expiry *expiry, const CedSegmentInfo *segment, CedKeyRanges within)
{
	return ced_heat_get(&segment->id).damaged || (ced_is_cold(segment) && !expiry->reaches_cold) ||
		   ced_cut_can_wait(expiry->table, segment, within);
}

static void
expire_segment(Expiry *expiry, const CedSegmentInfo *segment)
{
	MemoryContext caller = CurrentMemoryContext;
	CedKeyRanges within =
		ced_key_ranges_within(expiry->wanted, segment->min_time, segment->max_time);
	uint32 number = ced_writer_number_segment(expiry->writer, segment);
	int64 before = expiry->rows;

	if (ced_key_ranges_cover(within, segment->min_time, segment->max_time))
	{
		expiry->rows += ced_writer_delete_all(expiry->writer, number);
		expiry->until = Max(expiry->until, segment->max_time);
		return;
	}
	if (within.count == 0 || (!expiry->is_folded && is_left_unread(expiry, segment, within)))
		return;
	MemoryContextSwitchTo(AllocSetContextCreate(caller, "ced expiry", ALLOCSET_DEFAULT_SIZES));
	PG_TRY();
	{
		expire_some(expiry, segment, number);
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

/*
 * Rows that are not read cannot be folded, so their times stay.  But a damaged segment does go
 * once all of it is wanted: returns the times of those, whose windows must freeze instead.
 */
static CedSpans
spare_unreadable(const Expiry *expiry, const CedSegmentList *list, CedSpans *wanted)
{
	for (;;)
	{
		CedSpans spared = {0};
		CedSpans lost = {0};

		ced_foreach_segment(segment, list)
		{
			CedKeyRanges within = ced_key_ranges_within(ced_spans_ranges(wanted), segment->min_time,
														segment->max_time);
			bool is_lost = ced_heat_get(&segment->id).damaged &&
						   ced_key_ranges_cover(within, segment->min_time, segment->max_time);

			if (within.count > 0 && is_left_unread(expiry, segment, within))
				ced_spans_add(is_lost ? &lost : &spared, segment->min_time, segment->max_time);
		}
		if (spared.count == 0)
			return lost;
		*wanted = ced_spans_subtract(wanted, &spared);
	}
}

/* Narrows "wanted" to what all rollups can do without. */
static void
fold_rows(const Expiry *expiry, const CedSegmentList *list, List *rollups, CedSpans *wanted,
		  const CedSpans *open)
{
	CedSpans lost;

	foreach_ptr(CedRollup, rollup, rollups)
		*wanted = ced_fold_allow(rollup, expiry->snapshot, wanted, open);
	lost = spare_unreadable(expiry, list, wanted);
	foreach_ptr(CedRollup, rollup, wanted->count > 0 ? rollups : NIL)
	{
		ced_spans_add_all(&rollup->frozen, &lost);
		if (lost.count > 0)
			ced_rollup_store(rollup);
		ced_fold_rows(rollup, expiry->snapshot, wanted);
	}
}

static bool
has_pending_changes(List *rollups)
{
	foreach_ptr(CedRollup, rollup, rollups)
		if (ced_changes_read(rollup, SnapshotSelf, CED_KINDS(CED_PENDING), false).count > 0)
			return true;
	return false;
}

/* Windows may have lost rows while the machine's own clock was ahead. */
static void
expect_early_windows(const CedTable *table)
{
	CedSpans instants = ced_instants_shown_early();
	CedSpans early = {0};

	for (const CedSpan *span = instants.items; span < instants.items + instants.count; span++)
	{
		TimestampTz low = Max(span->low, ced_times_present(table));
		TimestampTz high = span->high + ced_times_doubt(table);

		if (low < high && ced_times_have_unit(table))
			ced_spans_add(&early, ced_time_at(table, low), ced_time_at(table, high));
	}
	foreach_ptr(CedRollup, rollup, early.count > 0 ? ced_rollups_of(table->relid, NULL) : NIL)
		ced_fold_expect_again(rollup, &early);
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

static List *
relids_of(List *rollups)
{
	List *relids = NIL;

	foreach_ptr(CedRollup, rollup, rollups)
		relids = lappend_oid(relids, rollup->relid);
	return relids;
}

static void
check_all_locked(List *rollups, List *locked)
{
	if (list_difference_oid(relids_of(rollups), locked) != NIL)
		ced_raise_concurrent_update();
}

static void
lock_each(void *relids)
{
	foreach_oid(relid, (List *) relids)
		ced_lock_out_writers(relid);
}

/* Returns false if one is being refreshed, and that does not end within the lock's timeout. */
static bool
lock_rollups(List *relids)
{
	ErrorData *error = relids != NIL ? ced_attempt(lock_each, relids) : NULL;

	if (error != NULL && error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE)
		ReThrowError(error);
	return error == NULL;
}

/*
 * Folding takes a while, so the table's writers are kept out only afterwards.  If one has changed
 * a folded row by then, deleting that fails, and all is put off.
 */
bool
ced_expire(CedTable *table, CedSpans *times, const CedSpans *open, CedCause cause)
{
	Expiry expiry = {.table = table, .reaches_cold = true, .until = PG_INT64_MIN};
	List *locked = relids_of(ced_rollups_of(table->relid, NULL));
	CedSpans wanted = ced_spans_copy(times);
	List *rollups;
	CedSegmentList *list;

	Assert(times->count > 0);
	if (!ced_rollups_may_drop(table->relid) || !lock_rollups(locked))
	{
		ced_background_request(CED_TASK_MAINTAIN, HELD_MS);
		return true;
	}
	if (locked == NIL)
		ced_lock_segments(table->relid);

	/* One snapshot shows each segment together with its change. */
	expiry.snapshot = RegisterSnapshot(GetLatestSnapshot());
	rollups = ced_rollups_of(table->relid, expiry.snapshot);
	check_all_locked(rollups, locked);
	list = ced_manifest_list_range(table->relid, expiry.snapshot, times->items[0].low,
								   times->items[times->count - 1].high);
	ced_foreach_segment(segment, list)
		if (ced_is_cold(segment))
		{
			expiry.reaches_cold = ced_cold_seems_near(table);
			break;
		}
	expiry.is_folded = rollups != NIL;
	if (expiry.is_folded)
		fold_rows(&expiry, list, rollups, &wanted, open);
	ced_lock_segments(table->relid);
	check_all_locked(ced_rollups_of(table->relid, NULL), locked);

	expiry.wanted = ced_spans_ranges(&wanted);
	expiry.writer = ced_writer_get(table->rel, CurrentMemoryContext, GetCurrentCommandId(true));
	ced_writer_state(expiry.writer)->expires = true;
	for (int i = 0; i < list->count; i++)
		expire_segment(&expiry, &list->items[i]);
	ced_writer_flush(expiry.writer);
	UnregisterSnapshot(expiry.snapshot);

	if (expiry.rows > 0)
		tell(table, expiry.rows, expiry.until, cause);
	CommandCounterIncrement();

	/* A refresh may have given way to this transaction. */
	if (has_pending_changes(rollups))
		ced_background_request_at_end(CED_TASK_REFRESH);
	return ced_spans_subtract(times, &wanted).count > 0;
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
	expect_early_windows(table);
	if (age == NULL || ced_manifest_is_empty(table->relid))
		return PG_INT64_MIN;
	ced_revisit_for_age(age);

	expired = ced_times_within(table, ced_instants_older(age));
	if (has_rows_in(table, &expired))
	{
		CedSpans all = ced_spans_of(CED_ALL_TIMES);
		CedSpans open = ced_spans_subtract(&all, &expired);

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
