/*
 * create.c
 *		ced.create_rollup(), ced.attach_rollup(), and the way of a rollup through a dump.
 *
 * The query is kept as a view, which gives it dependencies and a place in dumps.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "parser/parser.h"
#include "pgtime.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "compat.h"
#include "lock/lock.h"
#include "rollup/compute.h"
#include "rollup/create.h"
#include "rollup/definition.h"
#include "rollup/frozen.h"
#include "rollup/refresh.h"
#include "rollup/restore_counts.h"
#include "server/catalog.h"
#include "server/sql.h"

static Oid
create_view(const char *name, Oid schema, const char *query, bool replace)
{
	List *statements = raw_parser(query, RAW_PARSE_DEFAULT);

	if (list_length(statements) != 1 || !IsA(linitial_node(RawStmt, statements)->stmt, SelectStmt))
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("the query of a rollup must be one SELECT"));
	ced_run_command(psprintf("CREATE %sVIEW %s WITH (security_invoker) AS\n%s",
							 replace ? "OR REPLACE " : "",
							 quote_qualified_identifier(get_namespace_name(schema), name), query));
	return get_relname_relid(name, schema);
}

static const char *
quoted_column(const CedDefinition *definition, int attnum)
{
	return quote_identifier(NameStr(TupleDescAttr(definition->columns, attnum - 1)->attname));
}

/* Integer labels have the source's unit if they count its time, as t / 60 * 60 does and t / 60 does
 * not. */
static const char *
unit_option(const CedDefinition *definition)
{
	int64 ticks = definition->source->options.ticks_per_second;

	if (ticks == 0 || !ced_windows_count_time(definition->windows))
		return "";
	return psprintf(", time_unit '%s'", ticks == 1		   ? "s"
										: ticks == 1000	   ? "ms"
										: ticks == 1000000 ? "us"
														   : "ns");
}

char *
ced_column_sql(const FormData_pg_attribute *column)
{
	char *sql = psprintf("%s %s", quote_identifier(NameStr(column->attname)),
						 format_type_with_typemod(column->atttypid, column->atttypmod));

	return column->attcollation == get_typcollation(column->atttypid)
			   ? sql
			   : psprintf("%s COLLATE %s", sql, generate_collation_name(column->attcollation));
}

static Oid
create_table(const RangeVar *table, Oid schema, const CedDefinition *definition)
{
	StringInfoData sql;
	StringInfoData series;

	initStringInfo(&sql);
	appendStringInfo(&sql, "CREATE FOREIGN TABLE %s (",
					 quote_qualified_identifier(get_namespace_name(schema), table->relname));
	for (int i = 0; i < definition->columns->natts; i++)
		appendStringInfo(&sql, "%s%s", i > 0 ? ", " : "",
						 ced_column_sql(TupleDescAttr(definition->columns, i)));
	appendStringInfo(&sql, ") SERVER %s OPTIONS (time_column %s",
					 quote_identifier(GetForeignServer(definition->source->server)->servername),
					 quote_literal_cstr(quoted_column(definition, definition->window)));

	initStringInfo(&series);
	foreach_int(key, definition->keys)
		appendStringInfo(&series, "%s%s", series.len > 0 ? ", " : "",
						 quoted_column(definition, key));
	if (series.len > 0)
		appendStringInfo(&sql, ", series_columns %s", quote_literal_cstr(series.data));
	ced_run_command(psprintf("%s%s%s)", sql.data, unit_option(definition),
							 definition->is_unique ? ", duplicates 'replace'" : ""));
	return get_relname_relid(table->relname, schema);
}

/* From the end of this transaction on, every writer of the source sees the rollup. */
static void
enlist(CedRollup *rollup)
{
	Assert(OidIsValid(rollup->source) && rollup->source != rollup->relid);
	LockRelationOid(rollup->source, ShareRowExclusiveLock);
	ced_lock_out_writers(rollup->source);
	CacheInvalidateRelcacheByRelid(rollup->source);
	CacheInvalidateRelcacheByRelid(rollup->relid);
	ced_rollup_store(rollup);
}

static void
add_differences(CedSpans *times, const CedSegmentList *list, const CedSegmentList *other)
{
	ced_foreach_segment(segment, list)
	{
		const CedSegmentInfo *same = ced_manifest_find(other, segment);

		if (same == NULL || same->ndeleted != segment->ndeleted)
			ced_spans_add(times, segment->min_time, segment->max_time);
	}
}

/* Writers are held up only at the end, so what they did meanwhile is a first change. */
static void
fill_and_enlist(CedRollup *rollup)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	const CedSegmentList *counted = ced_manifest_list(rollup->source, snapshot);
	const CedSegmentList *now;
	const CedRollupWork *work = ced_work_begin(rollup, snapshot);
	CedSpans missed = {0};

	ced_work_check_retention(work);
	ced_compute(work, &(CedDue){.times = ced_spans_of(CED_ALL_TIMES), .is_strict = true});
	ced_work_end(work);
	enlist(rollup);
	now = ced_manifest_list(rollup->source, SnapshotSelf);
	add_differences(&missed, counted, now);
	add_differences(&missed, now, counted);
	ced_changes_add_now(rollup, CED_CHANGED, &missed);
	UnregisterSnapshot(snapshot);
	CommandCounterIncrement();
}

/* Checks that a table and a view of the user's can become a rollup, and finds its source. */
static CedDefinition
check_pair(CedRollup *rollup)
{
	CedDefinition definition;

	ced_owned_tables(rollup->relid, ShareRowExclusiveLock);
	if (!ced_owns_relation(rollup->view))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_VIEW, get_rel_name(rollup->view));
	if (!ced_is_our_table(rollup->relid) || get_rel_relkind(rollup->view) != RELKIND_VIEW)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("a rollup consists of a ced_fdw table and a view"));
	if (ced_rollup_find(rollup->relid, NULL) != NULL || ced_rollup_find(rollup->view, NULL) != NULL)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("rollup \"%s\" already exists", get_rel_name(rollup->relid)));

	definition = ced_definition_read(rollup->view);
	rollup->source = definition.source->relid;
	ced_check_may_follow(rollup->source);
	if (pg_class_aclcheck(rollup->source, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FOREIGN_TABLE, get_rel_name(rollup->source));
	for (const CedRollup *above = rollup; above != NULL;
		 above = ced_rollup_find(above->source, NULL))
		if (above->source == rollup->relid)
			ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
					errmsg("rollup \"%s\" would follow itself", get_rel_name(rollup->relid)));
	return definition;
}

static void
check_columns(const CedRollup *rollup, const CedDefinition *definition)
{
	CedTable *table = ced_table_open(rollup->relid, AccessShareLock);
	bool fits = ced_table_time_column(table)->attnum == definition->window;

	for (int i = 0; i < definition->columns->natts; i++)
		fits &= get_atttype(rollup->relid, (AttrNumber) (i + 1)) ==
				TupleDescAttr(definition->columns, i)->atttypid;
	if (!fits)
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("table \"%s\" does not fit view \"%s\"", get_rel_name(rollup->relid),
				   get_rel_name(rollup->view)),
			errdetail(
				"It must start with columns of the view's types, and have the window as its time column."));
	ced_table_close(table);
}

/* The schemas that the session looks in, by name, since "$user" would follow the owner. */
static char *
session_path(void)
{
	StringInfoData path;

	initStringInfo(&path);
	foreach_oid(schema, fetch_search_path(false))
		if (!isAnyTempNamespace(schema))
			appendStringInfo(&path, "%s%s", path.len > 0 ? ", " : "",
							 quote_identifier(get_namespace_name(schema)));
	return path.data;
}

PG_FUNCTION_INFO_V1(ced_attach_rollup);
PG_FUNCTION_INFO_V1(ced_create_rollup);
PG_FUNCTION_INFO_V1(ced_import_rollup);
PG_FUNCTION_INFO_V1(ced_restore_rollup);

Datum
ced_create_rollup(PG_FUNCTION_ARGS)
{
	RangeVar *table = makeRangeVarFromNameList(textToQualifiedNameList(PG_GETARG_TEXT_PP(0)));
	Oid schema = RangeVarGetCreationNamespace(table);
	CedRollup rollup = {.zone = pstrdup(pg_get_timezone_name(session_timezone)),
						.search_path = session_path()};
	CedDefinition definition;

	rollup.view = create_view(ChooseRelationName(table->relname, NULL, "query", schema, false),
							  schema, text_to_cstring(PG_GETARG_TEXT_PP(1)), false);
	definition = ced_definition_read(rollup.view);
	rollup.source = definition.source->relid;
	ced_check_may_follow(rollup.source);
	rollup.relid = create_table(table, schema, &definition);
	fill_and_enlist(&rollup);
	PG_RETURN_OID(rollup.relid);
}

static void
freeze_before(CedRollup *rollup, int64 since)
{
	if (since > PG_INT64_MIN)
		ced_spans_add(&rollup->frozen, PG_INT64_MIN, since - 1);
}

/* A restore has joined the two already.  What it has frozen stays so. */
static void
attach_again(CedRollup *rollup, FunctionCallInfo fcinfo)
{
	CedSpan due = {1, 0};

	ced_check_may_follow(rollup->source);
	if (!PG_ARGISNULL(2))
	{
		due = (CedSpan){ced_time_argument(fcinfo, 2, rollup->source), PG_INT64_MAX};
		ced_lock_out_writers(rollup->relid);
		rollup = ced_owned_rollup(rollup->relid);
		freeze_before(rollup, due.low);
		ced_counts_waive(rollup->relid);
		ced_rollup_store(rollup);
	}
	ced_rollup_refresh(rollup, due);
}

/* ced.attach_rollup(relation, definition, since) */
Datum
ced_attach_rollup(PG_FUNCTION_ARGS)
{
	CedRollup rollup = {.relid = PG_GETARG_OID(0),
						.view = PG_GETARG_OID(1),
						.zone = pstrdup(pg_get_timezone_name(session_timezone)),
						.search_path = session_path()};
	const CedRollup *existing;
	CedDefinition definition;

	PreventCommandIfReadOnly("ced.attach_rollup()");
	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("table and view must not be null"));
	existing = ced_rollup_find(rollup.relid, NULL);
	if (existing != NULL && existing->relid == rollup.relid && existing->view == rollup.view)
	{
		attach_again(ced_owned_rollup(rollup.relid), fcinfo);
		PG_RETURN_VOID();
	}
	definition = check_pair(&rollup);
	check_columns(&rollup, &definition);
	if (!PG_ARGISNULL(2))
		freeze_before(&rollup, ced_time_argument(fcinfo, 2, rollup.source));
	else if (!ced_manifest_is_empty(rollup.relid))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table \"%s\" has rows that its source may no longer have",
					   get_rel_name(rollup.relid)),
				errhint("Pass as \"since\" the time from which the source has all rows."));
	fill_and_enlist(&rollup);
	PG_RETURN_VOID();
}

/* To break a loop of dependencies, pg_dump gives a view its query only at the end. */
static bool
is_placeholder(Oid relid)
{
	Relation view = relation_open(relid, NoLock);
	bool reads_nothing =
		view->rd_rel->relkind == RELKIND_VIEW && get_view_query(view)->jointree->fromlist == NIL;

	relation_close(view, NoLock);
	return reads_nothing;
}

void
ced_rollup_restore(CedRollup *rollup, RangeVar *view, const char *query)
{
	CedDefinition definition;

	/* Whoever names the tables to dump need not know of the view. */
	rollup->view = RangeVarGetRelid(view, AccessShareLock, query[0] != '\0');
	if (!OidIsValid(rollup->view) || (query[0] != '\0' && is_placeholder(rollup->view)))
		rollup->view = create_view(view->relname, RangeVarGetCreationNamespace(view), query, true);
	definition = check_pair(rollup);
	check_columns(rollup, &definition);
	enlist(rollup);
}

/* ced.restore_rollup(relation, definition, query, zone, search_path, shortest, longest) */
Datum
ced_restore_rollup(PG_FUNCTION_ARGS)
{
	CedRollup rollup = {.relid = PG_GETARG_OID(0),
						.zone = text_to_cstring(PG_GETARG_TEXT_PP(3)),
						.search_path = text_to_cstring(PG_GETARG_TEXT_PP(4)),
						.shortest = Max(PG_GETARG_INT64(5), 0),
						.longest = Max(PG_GETARG_INT64(6), 0)};

	PreventCommandIfReadOnly("ced.restore_rollup()");
	ced_rollup_restore(&rollup,
					   makeRangeVarFromNameList(textToQualifiedNameList(PG_GETARG_TEXT_PP(1))),
					   text_to_cstring(PG_GETARG_TEXT_PP(2)));
	PG_RETURN_VOID();
}

/* ced.import_rollup(relation, definition, zone, shortest, longest, frozen, changed), for 0.2 */
Datum
ced_import_rollup(PG_FUNCTION_ARGS)
{
	CedRollup rollup = {.relid = PG_GETARG_OID(0),
						.view = PG_GETARG_OID(1),
						.zone = text_to_cstring(PG_GETARG_TEXT_PP(2)),
						.shortest = Max(PG_GETARG_INT64(3), 0),
						.longest = Max(PG_GETARG_INT64(4), 0)};
	CedSpans changed = {0};

	PreventCommandIfReadOnly("ced.import_rollup()");

	/* A parallel restore's other job locks the same tables in another order, so take turns. */
	LockRelationOid(ced_catalog_oid("dump", false), ShareLock);
	check_pair(&rollup);
	ced_spans_read(&rollup.frozen, PG_GETARG_DATUM(5));
	ced_spans_read(&changed, PG_GETARG_DATUM(6));
	enlist(&rollup);
	ced_changes_add_now(&rollup, CED_CHANGED, &changed);
	ced_changes_add_now(&rollup, CED_DUMPED, &changed);
	PG_RETURN_VOID();
}
