/*
 * refresh.c
 *		ced.refresh(), and the worker that calls it.
 *
 * A refresh reads the changes, the history and the source under one snapshot.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "lock/lock.h"
#include "lock/successors.h"
#include "rollup/compute.h"
#include "rollup/history.h"
#include "rollup/refresh.h"
#include "rollup/restore_counts.h"
#include "server/background.h"
#include "server/catalog.h"
#include "server/settings.h"

#define RETRY_MS 10000
#define NO_TIMES ((CedSpan){1, 0})

PGDLLEXPORT void ced_refresher_main(Datum argument);

CedSpans
ced_rollup_counted_times(CedRollup *rollup)
{
	const CedRollupWork *work = ced_work_begin(rollup, NULL);
	CedSpan labels = ced_table_range(rollup->relid, SnapshotSelf);
	CedSpans times = {0};

	if (labels.low <= labels.high)
		times =
			ced_spans_of(ced_windows_times(work->windows, (CedSpan){PG_INT64_MIN, labels.high}));
	ced_work_end(work);
	return times;
}

/* An older snapshot would show rows that another refresh has replaced, or that have been folded. */
static bool
is_outdated(const CedRollup *rollup, Snapshot snapshot)
{
	const CedRollup *now = ced_rollup_find(rollup->relid, NULL);

	return now == NULL || ced_has_newer_rows(rollup->relid) ||
		   !datumIsEqual(ced_history_pack(rollup, snapshot, CED_ALL_FOLDS),
						 ced_history_pack(now, SnapshotSelf, CED_ALL_FOLDS), false, -1);
}

CedRollup *
ced_rollup_lock(Oid relid, Snapshot *snapshot)
{
	CedRollup *rollup;

	LockRelationOid(relid, RowExclusiveLock);
	ced_lock_out_writers(relid);
	CommandCounterIncrement();
	*snapshot = RegisterSnapshot(GetTransactionSnapshot());
	rollup = ced_rollup_find(relid, *snapshot);
	if (rollup != NULL && IsolationUsesXactSnapshot() && is_outdated(rollup, *snapshot))
		ced_raise_concurrent_update();
	return rollup;
}

void
ced_rollup_freeze_written(const CedRollupWork *work)
{
	CedChange written =
		ced_changes_read(work->rollup, work->snapshot, CED_KINDS(CED_WRITTEN), true);
	CedSpans times = ced_windows_around(work->windows, &written.times);

	if (times.count == 0)
		return;
	ced_spans_add_all(&work->rollup->frozen, &times);
	ced_rollup_store(work->rollup);
}

static void
add_due(CedDue *due, const CedChange *change, const CedSpans *uncounted)
{
	ced_spans_add_all(&due->times, &change->times);
	ced_spans_add_all(&due->uncounted, uncounted);
	due->since = Min(due->since, change->since);
}

static CedDue
take_changes(const CedRollup *rollup, Snapshot snapshot)
{
	CedDue due = {.times.gap = rollup->shortest, .since = GetCurrentTimestamp()};
	CedChange changed = ced_changes_read(rollup, snapshot, CED_KINDS(CED_CHANGED), true);
	CedChange recount = ced_changes_read(rollup, snapshot, CED_KINDS(CED_RECOUNT), true);
	CedChange restored = ced_changes_read(rollup, snapshot, CED_KINDS(CED_RESTORED), true);
	CedChange dumped = ced_changes_read(rollup, snapshot, CED_KINDS(CED_DUMPED), false);
	CedSpans unseen =
		dumped.count > 0 ? ced_spans_intersect(&restored.times, &dumped.times) : restored.times;

	add_due(&due, &changed, &changed.times);
	add_due(&due, &recount, &(CedSpans){0});
	add_due(&due, &restored, &unseen);
	return due;
}

static void
take_holds(const CedRollupWork *work, CedDue *due, bool all)
{
	CedSpans labels = ced_windows_labels(work->windows, &due->times);

	foreach_ptr(const CedChange, hold, ced_holds_read(work->rollup, work->snapshot))
	{
		CedSpans theirs = ced_windows_labels(work->windows, &hold->times);

		if (!all && hold->kind == CED_HELD && ced_spans_intersect(&theirs, &labels).count == 0)
			continue;
		ced_hold_release(hold);
		add_due(due, hold, &hold->times);
	}
}

static uint64
refresh(Oid relid, CedSpan forced, bool by_user)
{
	Snapshot snapshot;
	CedRollup *rollup = ced_rollup_lock(relid, &snapshot);
	const char *kinds = by_user ? CED_KINDS(CED_PENDING, CED_WRITTEN, CED_HOLDS)
								: CED_KINDS(CED_PENDING, CED_WRITTEN, CED_STALLED);
	uint64 rows = 0;

	if (rollup != NULL)
		ced_counts_check(rollup, snapshot);
	if (rollup != NULL &&
		(forced.low <= forced.high || ced_changes_read(rollup, snapshot, kinds, false).count > 0))
	{
		const CedRollupWork *work = ced_work_begin(rollup, snapshot);
		CedDue due = take_changes(rollup, snapshot);

		ced_rollup_freeze_written(work);
		ced_spans_add(&due.times, forced.low, forced.high);
		take_holds(work, &due, by_user);
		ced_spans_pack(&due.times);
		if (due.times.count > 0)
			rows = ced_compute(work, &due);
		ced_work_end(work);

		/* Retention and the cap may be waiting, even if no row has been written. */
		ced_background_request_at_end(CED_TASK_MAINTAIN);
	}
	UnregisterSnapshot(snapshot);
	CommandCounterIncrement();
	return rows;
}

/* Its source comes first, if that is a rollup of the user's too. */
uint64
ced_rollup_refresh(const CedRollup *rollup, CedSpan times)
{
	const CedRollup *source = ced_rollup_find(rollup->source, NULL);
	uint64 rows;
	List *holds;

	check_stack_depth();
	if (source != NULL && ced_owns_relation(source->relid))
		ced_rollup_refresh(source, NO_TIMES);
	rows = refresh(rollup->relid, times, true);
	if ((holds = ced_holds_read(rollup, SnapshotSelf)) != NIL)
		ereport(
			WARNING,
			errmsg("rollup \"%s\" has not counted some rows of %s", get_rel_name(rollup->relid),
				   ((CedChange *) linitial(holds))->reason),
			errhint(
				"They stay in the source. Column \"uncounted\" of ced.rollups has their times."));
	return rows;
}

CedRollup *
ced_owned_rollup(Oid relid)
{
	CedRollup *rollup;

	ced_owned_tables(relid, RowExclusiveLock);
	if ((rollup = ced_rollup_find(relid, NULL)) == NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a rollup", get_rel_name(relid)));
	return rollup;
}

PG_FUNCTION_INFO_V1(ced_refresh);

Datum
ced_refresh(PG_FUNCTION_ARGS)
{
	PreventCommandIfReadOnly("ced.refresh()");
	PG_RETURN_INT64((int64) ced_rollup_refresh(ced_owned_rollup(PG_GETARG_OID(0)), NO_TIMES));
}

static void
refresh_step(void *relid)
{
	pgstat_report_activity(STATE_RUNNING, "refreshing a rollup");
	refresh(*(Oid *) relid, NO_TIMES, false);
	if (ced_changes_read(&(CedRollup){.relid = *(Oid *) relid}, SnapshotSelf,
						 CED_KINDS(CED_STALLED), false)
			.count > 0)
		ced_background_request(CED_TASK_REFRESH, RETRY_MS);
}

/* While a rollup fails, its changes must not pile up. */
static void
pack_changes(void *relid)
{
	Snapshot snapshot;
	const CedRollup *rollup = ced_rollup_lock(*(Oid *) relid, &snapshot);

	for (const char *kind = CED_KINDS(CED_PENDING); rollup != NULL && *kind != '\0'; kind++)
		if (ced_changes_read(rollup, snapshot, CED_KINDS(*kind), false).count > 1)
		{
			CedChange sum = ced_changes_read(rollup, snapshot, CED_KINDS(*kind), true);

			ced_changes_add(rollup, &sum, GetCurrentCommandId(true));
		}
	UnregisterSnapshot(snapshot);
}

static int
depth_of(Oid relid, List *rollups)
{
	check_stack_depth();
	foreach_ptr(CedRollup, rollup, rollups)
		if (rollup->relid == relid)
			return 1 + depth_of(rollup->source, rollups);
	return 0;
}

/* Each comes after its source. */
static void
list_rollups(void *arg)
{
	List *rollups = ced_rollups_of(CED_EVERY_OWNER, NULL);
	List **relids = arg;

	MemoryContextSwitchTo(TopMemoryContext);
	for (int depth = 1; list_length(*relids) < list_length(rollups); depth++)
		foreach_ptr(CedRollup, rollup, rollups)
			if (depth_of(rollup->relid, rollups) == depth)
				*relids = lappend_oid(*relids, rollup->relid);
}

static void
refresh_database(void)
{
	List *relids = NIL;

	if (ced_maintenance_delay < 0)
		return;
	if (ced_background_job("list rollups", InvalidOid, list_rollups, &relids) != 0)
		ced_background_request(CED_TASK_REFRESH, RETRY_MS);
	foreach_oid(relid, relids)
		if (ced_background_job(CED_REFRESH_JOB, relid, refresh_step, &relid) != 0)
		{
			ced_background_step(pack_changes, &relid);
			ced_background_request(CED_TASK_REFRESH, RETRY_MS);
		}
}

void
ced_refresher_main(Datum argument)
{
	ced_background_run(CED_TASK_REFRESH, argument, refresh_database);
}
