/*
 * maintain.c
 *		The background worker that keeps one database's tables in shape.
 *
 * Each step is a short transaction of its own.  A step that meets a lock or a
 * concurrent change gives up, and the worker comes back later.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_statistic.h"
#include "commands/vacuum.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "pgstat.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "fleet/fleet.h"
#include "fleet/history.h"
#include "lock/lock.h"
#include "server/background.h"
#include "server/catalog.h"
#include "server/settings.h"
#include "store/manifest.h"
#include "upkeep/cap.h"
#include "upkeep/compact.h"
#include "upkeep/excerpts.h"
#include "upkeep/expire.h"
#include "upkeep/offload.h"

/* After this long the worker lets other databases have their turn. */
#define VISIT_MS 10000
#define RETRY_MS 3000

/* In one step, after a restart */
#define INSPECTED_FILES 100

/* Statistics are renewed when this share of the rows has come or gone. */
#define ANALYZE_SHARE 0.2
#define ANALYZE_MIN_ROWS 50

/* Autovacuum comes too rarely for a manifest that takes thousands of rows a second. */
#define VACUUM_DEAD_ROWS 5000

typedef struct Visit
{
	List *tables;
	Oid relid;
	bool merged;
	int64 expiring; /* see ced_choose_next() */
	int64 removed_segments;
} Visit;

PGDLLEXPORT void ced_maintain_main(Datum argument);

static void
list_tables(void *arg)
{
	List *tables = ced_all_tables();

	MemoryContextSwitchTo(TopMemoryContext);
	((Visit *) arg)->tables = list_copy(tables);
}

static void
apply_retention(void *arg)
{
	Visit *visit = arg;
	CedTable *table = ced_table_open(visit->relid, AccessShareLock);

	if (table == NULL)
		return;
	visit->expiring = ced_apply_retention(table);
	ced_table_close(table);
}

static void
apply_keep_local(void *arg)
{
	CedTable *table = ced_table_open(((Visit *) arg)->relid, AccessShareLock);

	if (table == NULL)
		return;
	ced_apply_keep_local(table);
	ced_table_close(table);
}

/* The excerpt of a segment that comes home stays good, so let all of those arrive first. */
static void
renew_excerpts(void *arg)
{
	CedTable *table = ced_table_open(((Visit *) arg)->relid, AccessShareLock);
	bool may_download;

	if (table == NULL)
		return;
	may_download = table->options.sync == CED_SYNC_ARCHIVE && ced_cold_seems_near(table) &&
				   ced_offload_to_fetch(table, ced_cap_room(table)) == NIL;
	if (!ced_excerpts_renew(table, may_download))
		ced_background_request(CED_TASK_MAINTAIN, may_download ? 0 : RETRY_MS);
	ced_table_close(table);
}

static void
merge_once(void *arg)
{
	Visit *visit = arg;
	CedTable *table = ced_table_open(visit->relid, AccessShareLock);
	Snapshot snapshot;
	CedSegmentList *list;
	const CedSegmentList *rewritable;
	CedRewrite rewrite;

	if (table == NULL)
		return;
	snapshot = RegisterSnapshot(GetTransactionSnapshot());
	list = ced_manifest_list(table->relid, snapshot);
	rewritable = ced_compact_unclaimed(table->relid, ced_choose_rewritable(table, list));
	rewrite = ced_choose_split(table, rewritable, INSPECTED_FILES);
	if (rewrite.sources == NIL)
		rewrite = ced_choose_next(table, rewritable, visit->expiring);
	if (rewrite.sources != NIL)
	{
		pgstat_report_activity(STATE_RUNNING,
							   psprintf("merging %d segments of %s", list_length(rewrite.sources),
										RelationGetRelationName(table->rel)));
		ced_compact_in_background(table, rewrite, snapshot);
		visit->merged = true;
		visit->removed_segments += list_length(rewrite.sources);
	}
	else if (ced_manifest_tidy_deletions(list, table->relid, false))
	{
		ced_lock_segments(table->relid);
		UnregisterSnapshot(snapshot);
		snapshot = RegisterSnapshot(GetLatestSnapshot());
		ced_manifest_tidy_deletions(ced_manifest_list(table->relid, snapshot), table->relid, true);
	}
	UnregisterSnapshot(snapshot);
	ced_table_close(table);
}

/* Runs VACUUM or ANALYZE, unless that would have to wait. */
static void
run_vacuum(Oid relid, bool analyze)
{
	VacuumStmt *command = makeNode(VacuumStmt);

	command->is_vacuumcmd = !analyze;
	command->rels = list_make1(makeVacuumRelation(NULL, relid, NIL));
	command->options = list_make1(makeDefElem("skip_locked", NULL, -1));

	/* VACUUM commits, and keeps its state in this context meanwhile. */
	if (PortalContext == NULL)
		PortalContext =
			AllocSetContextCreate(TopMemoryContext, "ced vacuum", ALLOCSET_DEFAULT_SIZES);
	ExecVacuum(make_parsestate(NULL), command, true);
}

/* The latest time in the sample of the last ANALYZE, or the end of time if that is unknown. */
static int64
latest_analyzed_time(const CedTable *table)
{
	static const int kinds[] = {STATISTIC_KIND_HISTOGRAM, STATISTIC_KIND_MCV};
	const CedTableColumn *time = ced_table_time_column(table);
	HeapTuple statistics = SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(table->relid),
										   Int16GetDatum(time->attnum), BoolGetDatum(false));
	int64 latest = PG_INT64_MIN;
	int nvalues = 0;

	if (statistics == NULL)
		return PG_INT64_MAX;
	for (size_t i = 0; i < lengthof(kinds); i++)
	{
		AttStatsSlot slot;

		get_attstatsslot(&slot, statistics, kinds[i], InvalidOid, ATTSTATSSLOT_VALUES);
		for (int j = 0; j < slot.nvalues; j++)
			latest = Max(latest, DatumGetInt64(slot.values[j]));
		nvalues += slot.nvalues;
	}
	ReleaseSysCache(statistics);
	return nvalues > 0 ? latest : PG_INT64_MAX;
}

/* Under retention the number of rows stays the same, while new ones replace them all. */
static void
analyze_if_stale(void *arg)
{
	CedTable *table = ced_table_open(((Visit *) arg)->relid, AccessShareLock);
	CedSegmentList *list;
	double rows = 0;
	double newer = 0;
	double known;
	int64 latest;
	ListCell *cell;

	if (table == NULL)
		return;
	list = ced_manifest_list(table->relid, GetActiveSnapshot());
	latest = latest_analyzed_time(table);
	ced_foreach_segment(segment, list)
	{
		rows += ced_live_rows(segment);
		newer += segment->min_time > latest && !ced_is_cold(segment) ? ced_live_rows(segment) : 0;
	}
	foreach(cell,
			table->options.paths != NULL ? ced_fleet_archives(table, GetActiveSnapshot()) : NIL)
		rows += (double) ((CedArchive *) lfirst(cell))->rows;
	known = Max(table->rel->rd_rel->reltuples, 0);
	ced_table_close(table);
	if (Max(fabs(rows - known), newer) > known * ANALYZE_SHARE + ANALYZE_MIN_ROWS)
		run_vacuum(((Visit *) arg)->relid, true);
}

static void
vacuum_if_bloated(const char *name, int64 just_removed)
{
	Oid relid = ced_catalog_oid(name, false);
	const PgStat_StatTabEntry *stats = pgstat_fetch_stat_tabentry(relid);

	if (just_removed + (stats != NULL ? ced_dead_tuples(stats) : 0) > VACUUM_DEAD_ROWS)
		run_vacuum(relid, false);
}

static void
vacuum_manifest_if_bloated(void *arg)
{
	vacuum_if_bloated("change", 0);
	vacuum_if_bloated("shipped", 0);
	vacuum_if_bloated("row_lock", 0);
	vacuum_if_bloated("successor", 0);
	vacuum_if_bloated("segment", ((Visit *) arg)->removed_segments);
}

/* Returns whether the table needs no more work for now. */
static bool
maintain_table(Visit *visit, TimestampTz deadline)
{
	int expiry;
	int merge;
	int offload;
	int excerpts;
	int analysis;

	visit->expiring = PG_INT64_MIN;
	expiry = ced_background_job("retention", visit->relid, apply_retention, visit);
	do
	{
		visit->merged = false;
		merge = ced_background_job("merge", visit->relid, merge_once, visit);
	} while (merge == 0 && visit->merged && GetCurrentTimestamp() < deadline);

	excerpts = ced_background_job("latest", visit->relid, renew_excerpts, visit);
	offload = ced_background_job("keep_local", visit->relid, apply_keep_local, visit);
	analysis = ced_background_job("analyze", visit->relid, analyze_if_stale, visit);
	return expiry == 0 && merge == 0 && offload == 0 && excerpts == 0 &&
		   !ced_background_put_off(analysis);
}

static void
maintain_database(void)
{
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), VISIT_MS);
	Visit visit = {0};
	ListCell *cell;

	if (ced_maintenance_delay < 0)
		return;
	if (ced_background_job("list tables", InvalidOid, list_tables, &visit) != 0)
		ced_background_request(CED_TASK_MAINTAIN, RETRY_MS);
	foreach(cell, visit.tables)
	{
		visit.relid = lfirst_oid(cell);
		if (!maintain_table(&visit, deadline))
			ced_background_request(CED_TASK_MAINTAIN, RETRY_MS);
	}
	if (ced_background_job("history", InvalidOid, ced_history_expire_all, NULL) != 0)
		ced_background_request(CED_TASK_MAINTAIN, RETRY_MS);
	if (!ced_apply_caps(visit.tables))
		ced_background_request(CED_TASK_MAINTAIN, RETRY_MS);
	if (visit.removed_segments > 0)
		ced_background_job("vacuum", InvalidOid, vacuum_manifest_if_bloated, &visit);
}

void
ced_maintain_main(Datum argument)
{
	ced_background_run(CED_TASK_MAINTAIN, argument, maintain_database);
}
