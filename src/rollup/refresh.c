/*
 * refresh.c
 *		ced.refresh(), and the worker that calls it.
 *
 * A refresh reads the changes, the frozen windows and the source under one snapshot.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "lock/lock.h"
#include "lock/successors.h"
#include "rollup/definition.h"
#include "rollup/refresh.h"
#include "rollup/restore_counts.h"
#include "server/background.h"
#include "server/catalog.h"
#include "server/settings.h"
#include "server/sql.h"
#include "times/times.h"

#define SPANS_PER_STATEMENT 64
#define RETRY_MS 10000
#define NO_TIMES ((CedSpan){1, 0})

PGDLLEXPORT void ced_refresher_main(Datum argument);

typedef struct Identity
{
	Oid user;
	int security;
	int settings;
} Identity;

static Oid
owner_of(Oid relid)
{
	return GetSysCacheOid1(RELOID, Anum_pg_class_relowner, ObjectIdGetDatum(relid));
}

/* Returns who the user was.  An error undoes this by itself. */
static Identity
become_owner(const CedRollup *rollup)
{
	const char *const settings[][2] = {{"search_path", "pg_catalog, pg_temp"},
									   {"timezone", rollup->zone},
									   {"datestyle", "ISO, YMD"},
									   {"intervalstyle", "postgres"},
									   {"extra_float_digits", "1"},
									   {"bytea_output", "hex"},
									   {"jit", "off"}};
	Identity before;

	/* Its owner could otherwise have any function run with the rights of the rollup's. */
	if (owner_of(rollup->view) != owner_of(rollup->relid))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("rollup \"%s\" and view \"%s\" have different owners",
					   get_rel_name(rollup->relid), get_rel_name(rollup->view)));
	GetUserIdAndSecContext(&before.user, &before.security);
	SetUserIdAndSecContext(owner_of(rollup->relid),
						   before.security | SECURITY_RESTRICTED_OPERATION);
	before.settings = NewGUCNestLevel();
	for (size_t i = 0; i < lengthof(settings); i++)
		set_config_option(settings[i][0], settings[i][1], PGC_USERSET, PGC_S_SESSION,
						  GUC_ACTION_SAVE, true, 0, false);
	return before;
}

static void
resume(Identity identity)
{
	AtEOXact_GUC(false, identity.settings);
	SetUserIdAndSecContext(identity.user, identity.security);
}

/* The table's columns may have been renamed, so they go by their places. */
static char *
column_list(const CedRollup *rollup, const CedDefinition *definition)
{
	StringInfoData names;

	initStringInfo(&names);
	for (int attnum = 1; attnum <= definition->columns->natts; attnum++)
		appendStringInfo(&names, "%s%s", attnum > 1 ? ", " : "",
						 quote_identifier(get_attname(rollup->relid, attnum, false)));
	return names.data;
}

static uint64
compute_windows(const CedRollup *rollup, const CedDefinition *definition, const CedSpan *labels,
				int count, Snapshot snapshot)
{
	const char *table = ced_quoted_relation(rollup->relid);
	const char *window = quote_identifier(get_attname(rollup->relid, definition->window, false));
	const char *columns = column_list(rollup, definition);
	Oid types[2 * SPANS_PER_STATEMENT];
	Datum values[2 * SPANS_PER_STATEMENT];
	StringInfoData where;

	Assert(count > 0 && count <= SPANS_PER_STATEMENT);
	initStringInfo(&where);
	for (int i = 0; i < 2 * count; i += 2)
	{
		types[i] = types[i + 1] = definition->windows->type;
		values[i] = ced_time_datum(types[i], labels[i / 2].low);
		values[i + 1] = ced_time_datum(types[i], labels[i / 2].high);
		appendStringInfo(&where, "%s%s BETWEEN $%d AND $%d", i > 0 ? " OR " : "", window, i + 1,
						 i + 2);
	}
	ced_run_sql(psprintf("DELETE FROM ONLY %s WHERE %s", table, where.data), 2 * count, types,
				values, snapshot);
	return ced_run_sql(psprintf("INSERT INTO %s (%s) SELECT * FROM %s AS q (%s) WHERE %s", table,
								columns, ced_quoted_relation(rollup->view), columns, where.data),
					   2 * count, types, values, snapshot);
}

/* Call as the owner: this runs the functions of the query that have constant arguments. */
static CedDefinition
read_definition(const CedRollup *rollup)
{
	CedDefinition definition = ced_definition_read(rollup->view);

	Assert(InSecurityRestrictedOperation());
	if (definition.source->relid != rollup->source || definition.windows->longest > rollup->longest)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("view \"%s\" no longer has the source and the windows of rollup \"%s\"",
					   get_rel_name(rollup->view), get_rel_name(rollup->relid)));
	return definition;
}

CedSpans
ced_whole_windows(const CedRollup *rollup, const CedSpans *times)
{
	Identity user = become_owner(rollup);
	CedSpans whole = ced_windows_widen(read_definition(rollup).windows, times);

	resume(user);
	return whole;
}

CedSpans
ced_rollup_counted_times(const CedRollup *rollup)
{
	Identity user = become_owner(rollup);
	CedSpan labels = ced_table_range(rollup->relid, SnapshotSelf);
	CedSpans times = {0};

	if (labels.low <= labels.high)
		times = ced_spans_of(ced_windows_times(read_definition(rollup).windows,
											   (CedSpan){PG_INT64_MIN, labels.high}));
	resume(user);
	return times;
}

static uint64
compute_times(const CedRollup *rollup, const CedSpans *times, Snapshot snapshot)
{
	Identity user = become_owner(rollup);
	CedDefinition definition = read_definition(rollup);
	CedSpans changed = ced_windows_labels(definition.windows, times);
	CedSpans frozen = ced_windows_labels(definition.windows, &rollup->frozen);
	CedSpans due = ced_spans_subtract(&changed, &frozen);
	uint64 rows = 0;

	for (int i = 0; i < due.count; i += SPANS_PER_STATEMENT)
		rows += compute_windows(rollup, &definition, due.items + i,
								Min(due.count - i, SPANS_PER_STATEMENT), snapshot);
	resume(user);
	return rows;
}

void
ced_rollup_fill(CedRollup *rollup, Snapshot snapshot)
{
	Identity user = become_owner(rollup);
	const CedWindows *windows = ced_definition_read(rollup->view).windows;
	CedSpans all = {0};

	resume(user);
	rollup->shortest = windows->shortest;
	rollup->longest = windows->longest;
	ced_spans_add(&all, PG_INT64_MIN, PG_INT64_MAX);
	compute_times(rollup, &all, snapshot);
}

/* Returns the rollup, or NULL if it is none any more; and a registered snapshot. */
static CedRollup *
lock_rollup(Oid relid, Snapshot *snapshot)
{
	LockRelationOid(relid, RowExclusiveLock);
	ced_lock_out_writers(relid);
	CommandCounterIncrement();
	*snapshot = RegisterSnapshot(GetTransactionSnapshot());

	/* A snapshot from before another refresh would go on showing the rows that that has replaced.
	 */
	if (IsolationUsesXactSnapshot() && ced_has_newer_rows(relid))
		ced_raise_concurrent_update();
	return ced_rollup_find(relid, *snapshot);
}

static uint64
refresh(Oid relid, CedSpan forced)
{
	Snapshot snapshot;
	const CedRollup *rollup = lock_rollup(relid, &snapshot);
	uint64 rows = 0;

	if (rollup != NULL)
	{
		CedSpans times = ced_changes_read(rollup, snapshot, true).times;

		ced_counts_check(rollup, snapshot);
		ced_spans_add(&times, forced.low, forced.high);
		if (times.count > 0)
			rows = compute_times(rollup, &times, snapshot);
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

	check_stack_depth();
	if (source != NULL && ced_owns_relation(source->relid))
		ced_rollup_refresh(source, NO_TIMES);
	return refresh(rollup->relid, times);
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
	refresh(*(Oid *) relid, NO_TIMES);
}

/* While a rollup fails, its changes must not pile up. */
static void
pack_changes(void *relid)
{
	Snapshot snapshot;
	const CedRollup *rollup = lock_rollup(*(Oid *) relid, &snapshot);

	if (rollup != NULL && ced_changes_read(rollup, snapshot, false).count > 1)
	{
		CedChanges changes = ced_changes_read(rollup, snapshot, true);

		ced_changes_add(rollup, &changes.times, changes.since, GetCurrentCommandId(true));
	}
	UnregisterSnapshot(snapshot);
}

static int
depth_of(Oid relid, List *rollups)
{
	ListCell *cell;

	check_stack_depth();
	foreach(cell, rollups)
		if (((CedRollup *) lfirst(cell))->relid == relid)
			return 1 + depth_of(((CedRollup *) lfirst(cell))->source, rollups);
	return 0;
}

/* Each comes after its source. */
static void
list_rollups(void *arg)
{
	List *rollups = ced_rollups_of(CED_EVERY_OWNER, NULL);
	List **relids = arg;
	ListCell *cell;

	MemoryContextSwitchTo(TopMemoryContext);
	for (int depth = 1; list_length(*relids) < list_length(rollups); depth++)
		foreach(cell, rollups)
			if (depth_of(((CedRollup *) lfirst(cell))->relid, rollups) == depth)
				*relids = lappend_oid(*relids, ((CedRollup *) lfirst(cell))->relid);
}

static void
refresh_database(void)
{
	List *relids = NIL;
	ListCell *cell;

	if (ced_maintenance_delay < 0)
		return;
	if (ced_background_job("list rollups", InvalidOid, list_rollups, &relids) != 0)
		ced_background_request(CED_TASK_REFRESH, RETRY_MS);
	foreach(cell, relids)
		if (ced_background_job(CED_REFRESH_JOB, lfirst_oid(cell), refresh_step,
							   &lfirst_oid(cell)) != 0)
		{
			ced_background_step(pack_changes, &lfirst_oid(cell));
			ced_background_request(CED_TASK_REFRESH, RETRY_MS);
		}
}

void
ced_refresher_main(Datum argument)
{
	ced_background_run(CED_TASK_REFRESH, argument, refresh_database);
}
