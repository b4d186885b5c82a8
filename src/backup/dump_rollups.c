/*
 * dump_rollups.c
 *		Takes a rollup through a dump, in the parameters of its table.
 *
 * No option of pg_dump or pg_restore can part a table from its parameters.  So a
 * rollup is attached by the statement that creates it, or that statement fails.
 *
 * Its history and uncounted changes describe its rows, which come later or
 * never.  They wait in ced.awaited until then.  A dump of the whole database also has
 * them in ced.dump_state, for --data-only.  Rows without them are refused, since the
 * next change would replace history with what is left of its source.
 *
 * The rows of a rollup and of its source arrive in any order, with refreshes in
 * between.  The result is the same, because the rollup's rows take the place of those
 * computed meanwhile, and then count as a change to all that the source has.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "backup/dump_rollups.h"
#include "compat.h"
#include "lock/lock.h"
#include "rollup/history.h"
#include "rollup/restore_counts.h"
#include "server/catalog.h"
#include "server/result.h"
#include "server/sql.h"
#include "server/subtransaction.h"
#include "write/rollup_changes.h"

typedef enum Parameter
{
	VIEW,
	QUERY, /* may be empty */
	ZONE,
	SEARCH_PATH,
	SHORTEST,
	LONGEST,
	HISTORY,
	CHANGED,
	LATEST, /* of the rollup's own rows */
	ROWS,
	SOURCE_ROWS,
	COLUMNS,
	NUM_PARAMETERS
} Parameter;

static const char *const parameter_names[NUM_PARAMETERS] = {
	"ced_rollup",	"ced_query",   "ced_zone",		  "ced_search_path",
	"ced_shortest", "ced_longest", "ced_history",	  "ced_changed",
	"ced_latest",	"ced_rows",	   "ced_source_rows", "ced_columns"};

/* Positions of the columns of ced.awaited */
enum
{
	AWAITED_ROLLUP,
	AWAITED_HISTORY,
	AWAITED_CHANGED,
	AWAITED_LATEST,
	AWAITED_COLUMNS
};

/* The rollup whose rows this session is restoring, which may take many statements */
typedef struct Load
{
	Oid relid;
	CedSpans changed;
} Load;

static List *loads = NIL;

typedef struct QueryReading
{
	const CedRollup *rollup;
	const char *query;
} QueryReading;

static void
read_query(void *argument)
{
	QueryReading *reading = argument;
	const CedRollup *rollup = reading->rollup;

	if (ConditionalLockRelationOid(rollup->view, AccessShareLock) &&
		ConditionalLockRelationOid(rollup->source, AccessShareLock) &&
		get_rel_relkind(rollup->view) == RELKIND_VIEW)
		reading->query = TextDatumGetCString(
			DirectFunctionCall1(pg_get_viewdef, ObjectIdGetDatum(rollup->view)));
}

/* The dump may be of other tables, so this neither waits for a lock nor keeps one. */
static const char *
query_of(const CedRollup *rollup)
{
	QueryReading reading = {rollup, ""};

	ced_call_and_roll_back(read_query, &reading);
	return reading.query;
}

static const char *
bytes_text(Datum bytes)
{
	return psprintf("\\x%s", TextDatumGetCString(DirectFunctionCall2(binary_encode, bytes,
																	 CStringGetTextDatum("hex"))));
}

/* Those that the view fills.  The comma keeps the parser from taking the list for a name. */
static const char *
columns_of(const CedRollup *rollup)
{
	StringInfoData names;

	initStringInfo(&names);
	for (AttrNumber i = 1; get_attname(rollup->view, i, true) != NULL; i++)
	{
		const char *name = get_attname(rollup->relid, i, true);

		appendStringInfo(&names, "%s,", name != NULL ? name : "");
	}
	return names.data;
}

static void
append_parameters(StringInfo sql, CedRollup *rollup, Snapshot snapshot)
{
	CedSpans changed = ced_uncounted_times(rollup, snapshot);
	const char *values[NUM_PARAMETERS] = {
		[VIEW] = ced_quoted_relation(rollup->view),
		[QUERY] = query_of(rollup),
		[ZONE] = rollup->zone,
		[SEARCH_PATH] = psprintf("%s ", rollup->search_path),
		[SHORTEST] = psprintf(INT64_FORMAT, rollup->shortest),
		[LONGEST] = psprintf(INT64_FORMAT, rollup->longest),
		[HISTORY] = bytes_text(ced_history_pack(
			rollup, snapshot, ced_may_read_table(rollup->source) ? CED_ALL_FOLDS : CED_NO_FOLDS)),
		[CHANGED] = bytes_text(ced_spans_datum(&changed)),
		[LATEST] = psprintf(INT64_FORMAT, ced_table_range(rollup->relid, snapshot).high),
		[ROWS] = psprintf(INT64_FORMAT, ced_count_rows(rollup->relid, snapshot)),
		[SOURCE_ROWS] = psprintf(INT64_FORMAT, ced_count_rows(rollup->source, snapshot)),
		[COLUMNS] = columns_of(rollup)};

	for (int i = 0; i < NUM_PARAMETERS; i++)
		appendStringInfo(sql, "%s%s", i > 0 ? ", " : "",
						 quote_literal_cstr(psprintf("%s=%s", parameter_names[i], values[i])));
}

char *
ced_dump_rollups_query(bool with_parameters)
{
	Snapshot snapshot = RegisterSnapshot(GetTransactionSnapshot());
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "SELECT * FROM (VALUES (0::oid, NULL::oid[], NULL::text[])");
	foreach(cell, ced_rollups_of(CED_EVERY_OWNER, snapshot))
	{
		CedRollup *rollup = lfirst(cell);

		/* pg_dump fails anyway on a table that it may not read, or a view that has just gone. */
		if (!ced_may_read_table(rollup->relid) || get_rel_name(rollup->view) == NULL)
			continue;
		appendStringInfo(&sql, ", ('%u', '{%u, %u}', ARRAY[", rollup->relid, rollup->view,
						 rollup->source);
		if (with_parameters)
			append_parameters(&sql, rollup, snapshot);
		appendStringInfoString(&sql, "]::text[])");
	}
	appendStringInfoString(&sql, ") r (relid, needs, parameters) WHERE relid <> 0");
	UnregisterSnapshot(snapshot);
	return sql.data;
}

bool
ced_dump_is_rollup_parameter(const char *name)
{
	for (int i = 0; i < NUM_PARAMETERS; i++)
		if (strcmp(name, parameter_names[i]) == 0)
			return true;
	return false;
}

static char *
parameter_value(List *parameters, Parameter which)
{
	ListCell *cell;

	foreach(cell, parameters)
		if (strcmp(lfirst_node(DefElem, cell)->defname, parameter_names[which]) == 0)
			return defGetString(lfirst(cell));
	ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
			errmsg("a dumped rollup lacks parameter \"%s\"", parameter_names[which]));
}

static Datum
checked_spans(Datum bytes)
{
	CedSpans spans = {0};

	ced_spans_read(&spans, bytes);
	return ced_spans_datum(&spans);
}

static void
await_rows(Oid relid, Datum history, Datum changed, const Datum *latest)
{
	ced_catalog_insert("awaited",
					   (Datum[]){ObjectIdGetDatum(relid), history, checked_spans(changed),
								 latest != NULL ? *latest : 0},
					   (bool[AWAITED_COLUMNS]){[AWAITED_LATEST] = latest == NULL},
					   GetCurrentCommandId(true));
	CommandCounterIncrement();
}

/* Rows may never have come for a table that has gone since, and whose OID is free again. */
static void
forget_dropped(const char *catalog, Oid new_table)
{
	CedCatalogScan scan;

	ced_catalog_begin(&scan, catalog, RowExclusiveLock, SnapshotSelf, CED_EVERY_OWNER, 0, NULL);
	while (ced_catalog_next(&scan))
	{
		Oid relid = DatumGetObjectId(scan.values[0]);

		if (relid == new_table || !ced_is_our_table(relid))
			ced_catalog_delete(&scan, GetCurrentCommandId(true));
	}
	ced_catalog_end(&scan);
}

static void
name_the_rollup(void *name)
{
	errcontext("restoring rollup \"%s\", which needs its source", (const char *) name);
}

void
ced_dump_rollup_attach(Oid relid, List *parameters)
{
	ErrorContextCallback context = {error_context_stack, name_the_rollup, get_rel_name(relid)};
	Datum values[NUM_PARAMETERS];

	for (Parameter i = 0; i < COLUMNS; i++)
		values[i] = DirectFunctionCall1(i <= SEARCH_PATH			   ? textin
										: i == HISTORY || i == CHANGED ? byteain
																	   : int8in,
										CStringGetDatum(parameter_value(parameters, i)));
	error_context_stack = &context;
	ced_run_sql("SELECT ced.restore_rollup($1, $2, $3, $4, pg_catalog.rtrim($5), $6, $7)", 7,
				(Oid[]){REGCLASSOID, TEXTOID, TEXTOID, TEXTOID, TEXTOID, INT8OID, INT8OID},
				(Datum[]){ObjectIdGetDatum(relid), values[VIEW], values[QUERY], values[ZONE],
						  values[SEARCH_PATH], values[SHORTEST], values[LONGEST]},
				NULL);
	error_context_stack = context.previous;
	if (strcmp(columns_of(ced_rollup_find(relid, NULL)), parameter_value(parameters, COLUMNS)) != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("the columns of rollup \"%s\" are not in the order of its query",
					   get_rel_name(relid)),
				errhint("Create it without INHERITS, and use ALTER TABLE ... INHERIT afterwards."));
	forget_dropped("awaited", relid);
	forget_dropped("expected", relid);
	ced_counts_expect(ced_rollup_find(relid, NULL), DatumGetInt64(values[ROWS]),
					  DatumGetInt64(values[SOURCE_ROWS]));
	await_rows(relid, values[HISTORY], values[CHANGED], &values[LATEST]);
	ced_changes_recount(ced_rollup_find(relid, NULL));
	ced_changes_add_now(ced_rollup_find(relid, NULL), CED_DUMPED, &(CedSpans){0});
}

static CedRollup *
rollup_with_table(Oid relid)
{
	return ced_is_our_table(relid) ? ced_rollup_find(relid, NULL) : NULL;
}

/* --clean drops the view by a statement of its own, so the table must not take it along. */
void
ced_dump_rollup_detach(Oid relid)
{
	if (rollup_with_table(relid) == NULL || !ced_owns_relation(relid))
		return;
	LockRelationOid(relid, AccessExclusiveLock);
	ced_rollups_forget(relid);
}

/* The table has been empty since the restore created it, but for refreshes. */
static void
delete_computed_rows(Oid relid, int64 latest)
{
	CedTable *table = ced_table_open(relid, NoLock);
	Oid type = ced_table_time_column(table)->codec.type;
	const char *sql = psprintf(
		"DELETE FROM ONLY %s WHERE %s OPERATOR(pg_catalog.<=) $1", ced_quoted_relation(relid),
		quote_identifier(ced_table_column_name(table, table->layout.time_column)));

	ced_table_close(table);
	ced_run_sql(sql, 1, &type, (Datum[]){ced_number_datum(type, latest)}, NULL);
}

static Load *
find_load(Oid relid)
{
	ListCell *cell;

	foreach(cell, loads)
		if (((Load *) lfirst(cell))->relid == relid)
			return lfirst(cell);
	return NULL;
}

static void
remember_load(Oid relid, const CedSpans *changed)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	Load *load = find_load(relid);

	if (load == NULL)
		loads = lappend(loads, load = palloc0(sizeof(Load)));
	load->relid = relid;
	ced_spans_add_all(&load->changed, changed);
	MemoryContextSwitchTo(caller);
}

/* Puts into effect what has been waiting for the rollup's rows, if anything has. */
static void
take_awaited(CedRollup *rollup)
{
	CedSpans changed = {0};
	int64 latest = PG_INT64_MIN;
	bool found = false;
	bool has_history = ced_history_times(rollup, SnapshotSelf).count > 0;
	CedCatalogScan scan;

	ced_catalog_begin(&scan, "awaited", RowExclusiveLock, SnapshotSelf, rollup->relid, 0, NULL);
	for (; ced_catalog_next(&scan); found = true)
	{
		ced_history_merge(rollup, scan.values[AWAITED_HISTORY]);
		ced_spans_read(&changed, scan.values[AWAITED_CHANGED]);
		if (scan.nulls[AWAITED_LATEST])
			ced_counts_waive(rollup->relid);
		else if (has_history)
			latest = DatumGetInt64(scan.values[AWAITED_LATEST]);
		else /* All can be computed again, and the rows may be later than the definition. */
			latest = ced_table_range(rollup->relid, SnapshotSelf).high;
		ced_catalog_delete(&scan, GetCurrentCommandId(true));
	}
	ced_catalog_end(&scan);
	if (!found)
		return;
	ced_changes_add_now(rollup, CED_DUMPED, &changed);
	if (latest > PG_INT64_MIN && !ced_manifest_is_empty(rollup->relid))
		delete_computed_rows(rollup->relid, latest);
	remember_load(rollup->relid, &changed);
}

static void
load_rollup(CedRollup *rollup)
{
	const char *name = get_rel_name(rollup->relid);
	Load *load;

	ced_owned_tables(rollup->relid, RowExclusiveLock);

	ced_rollups_hold(rollup->source);

	/* The next refresh sees the rows with their change. */
	ced_lock_out_writers(rollup->source);
	ced_lock_out_writers(rollup->relid);
	if ((rollup = ced_rollup_find(rollup->relid, NULL)) == NULL)
		return;
	take_awaited(rollup);
	if ((load = find_load(rollup->relid)) == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot restore the rows of rollup \"%s\" without its definition", name),
				errdetail("The definition says which of its windows are frozen."),
				errhint("Drop the rollup, and restore it from a dump that has both."));
	ced_changes_recount(rollup);
	ced_changes_add_now(rollup, CED_CHANGED, &load->changed);
}

/* A collector that happens to have a restore's settings must not keep retention waiting. */
static bool
is_source_to_fill(Oid relid)
{
	return ced_manifest_is_empty(relid) &&
		   pg_class_aclcheck(relid, GetUserId(), ACL_INSERT) == ACLCHECK_OK;
}

bool
ced_dump_rollups_load(Oid relid)
{
	bool matters = false;
	ListCell *cell;

	/* With --load-via-partition-root, the rows may be for any partition. */
	foreach(cell, get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE
					  ? find_all_inheritors(relid, NoLock, NULL)
					  : list_make1_oid(relid))
	{
		CedRollup *rollup = rollup_with_table(lfirst_oid(cell));
		bool is_source =
			ced_is_our_table(lfirst_oid(cell)) && ced_rollups_of(lfirst_oid(cell), NULL) != NIL;

		if (rollup != NULL)
			load_rollup(rollup);
		if (is_source && is_source_to_fill(lfirst_oid(cell)))
			ced_rollups_hold(lfirst_oid(cell));
		matters |= rollup != NULL || is_source;
	}
	return matters;
}

PG_FUNCTION_INFO_V1(ced_import_windows);

/*
 * ced.import_windows(rollup, history, changed) avoids locks, since other jobs may be loading the
 * tables.  It needs them only for news about rows that have come already, which takes a schema
 * from one dump and rows from a later one.
 */
Datum
ced_import_windows(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	CedRollup *rollup = rollup_with_table(relid);
	bool has_rows =
		(find_load(relid) != NULL || ced_counts_has_rows(relid)) && !ced_manifest_is_empty(relid);

	PreventCommandIfReadOnly("ced.import_windows()");
	if (rollup == NULL)
		PG_RETURN_VOID();
	if (!ced_owns_relation(relid))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_FOREIGN_TABLE, get_rel_name(relid));
	if (!ced_history_has_news(rollup, PG_GETARG_DATUM(1)) && has_rows)
	{
		ced_counts_waive(relid);
		PG_RETURN_VOID();
	}
	await_rows(relid, PG_GETARG_DATUM(1), PG_GETARG_DATUM(2), NULL);
	if (has_rows)
		load_rollup(rollup);
	PG_RETURN_VOID();
}
