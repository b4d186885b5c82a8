/*
 * dump.c
 *		Shows ced_fdw tables to pg_dump as ordinary tables.
 *
 * pg_dump skips the rows of foreign tables, and applies its options on the client.
 * So the one way to have each option work is to answer its question for the list of
 * tables differently: ours are ordinary tables WITH (ced_server = ..., options).
 * It then locks and reads them like any other, and restore.c takes that form back.
 *
 * A client is taken for pg_dump only if it has both its settings and its query.  A
 * pg_dump that differs in either would write a dump without rows.  It is stopped when
 * it asks for the definition of our foreign table, or for the rows of ced.dump.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_foreign_table.h"
#include "commands/extension.h"
#include "foreign/foreign.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "backup/dump.h"
#include "backup/dump_rollups.h"
#include "backup/restore.h"
#include "server/catalog.h"
#include "store/table.h"

#define RESTRICTED_KINDS "restrict_nonsystem_relation_kind"

/* A fleet table is left out: like a view, it has no rows of its own. */
#define OUR_TABLES                                                                                 \
	"SELECT ftrelid, srvname, ftoptions FROM pg_foreign_table"                                     \
	" JOIN pg_foreign_server s ON s.oid = ftserver"                                                \
	" JOIN pg_foreign_data_wrapper w ON w.oid = srvfdw"                                            \
	" JOIN pg_proc p ON p.oid = fdwhandler AND proname = 'ced_fdw_handler'"                        \
	" WHERE NOT EXISTS (SELECT FROM unnest(ftoptions) o WHERE starts_with(o, 'paths='))"

/*
 * A restore puts inherited columns first, so ced_table_default_time() could choose another
 * one there.  A domain has the output function of its base type.
 */
#define TIME_COLUMN                                                                                \
	"SELECT 'time_column=' || quote_ident((array_agg(attname"                                      \
	" ORDER BY typoutput = 'date_out'::regproc, attnum))[1])"                                      \
	" FROM pg_attribute JOIN pg_type t ON t.oid = atttypid WHERE attrelid = ours.ftrelid"          \
	" AND typoutput = ANY ('{timestamptz_out, timestamp_out, date_out}'::regproc[])"               \
	" AND NOT EXISTS (SELECT FROM unnest(ours.ftoptions) o WHERE starts_with(o, 'time_column='))"  \
	" HAVING count(*) > 1 AND bool_or(attinhcount > 0)"

/* pg_dump leaves a word unquoted, and the parser would cut a long one.  Options ignore a space. */
#define PARAMETERS                                                                                 \
	"('" CED_SERVER_PARAMETER "=' || ours.srvname) || ARRAY("                                      \
	"SELECT regexp_replace(o, '^\\w+=\\w{64,}$', '\\& ') FROM unnest(ours.ftoptions) o)"           \
	" || ARRAY(" TIME_COLUMN ") || rollups.parameters"

/* What the list of tables says of ours */
static const char *const disguise[][2] = {{"relkind", CppAsString2(RELKIND_RELATION)},
										  {"relreplident", CppAsString2(REPLICA_IDENTITY_DEFAULT)},
										  {"foreignserver", "0"},
										  {"reloptions", PARAMETERS}};

/* Whether this session has asked for the list of tables, and has had ours disguised in it */
static bool has_listed = false;
static bool is_recognized = false;

/* pg_upgrade moves files instead of rows. */
static bool
may_be_dumping(void)
{
	return XactReadOnly && IsolationUsesXactSnapshot() && !IsBinaryUpgrade;
}

/* As pg_dump and its workers set up their sessions.  Their name is the user's to choose. */
static bool
is_dumping(void)
{
	return may_be_dumping() && namespace_search_path[0] == '\0' &&
		   strcmp(GetConfigOption("synchronize_seqscans", false, false), "off") == 0 &&
		   OidIsValid(get_extension_oid("ced_fdw", true));
}

static bool
has_own_rows(Oid relid)
{
	return ced_is_our_table(relid) &&
		   ced_table_parse_options(GetForeignTable(relid)->options).paths == NULL;
}

static void
refuse_if_rows_are_missed(void)
{
	foreach_oid(relid, ced_all_tables())
		if (has_own_rows(relid))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("ced_fdw does not recognize this pg_dump"),
				errdetail("The dump would lack the rows of ced_fdw tables."),
				errhint("Use the pg_dump of PostgreSQL 15 to 18, and connect without a pooler."));
}

static bool
reads(const Query *query, Oid catalog)
{
	foreach_ptr(RangeTblEntry, entry, query->rtable)
		if (entry->relid == catalog)
			return true;
	return false;
}

static bool
returns(const Query *query, const char *column)
{
	foreach_ptr(const TargetEntry, entry, query->targetList)
		if (!entry->resjunk && strcmp(entry->resname, column) == 0)
			return true;
	return false;
}

/* The query of getTables() */
static bool
lists_tables(const Query *query)
{
	for (size_t i = 0; i < lengthof(disguise); i++)
		if (!returns(query, disguise[i][0]))
			return false;
	return reads(query, RelationRelationId) && returns(query, "oid");
}

/* The first query of getDependencies(), whose arms are subqueries */
static bool
lists_dependencies(const Query *query)
{
	const RangeTblEntry *arm = query->setOperations != NULL ? linitial(query->rtable) : NULL;

	return arm != NULL && reads(arm->subquery, DependRelationId) &&
		   list_length(query->targetList) == 5 && returns(query, "deptype");
}

/* The query of dumpTableSchema() */
static bool
defines_foreign_table(const Query *query)
{
	return reads(query, ForeignTableRelationId) && list_length(query->targetList) == 2 &&
		   returns(query, "srvname") && returns(query, "ftoptions");
}

static bool
has_edges(void)
{
	Snapshot snapshot = RegisterSnapshot(GetTransactionSnapshot());
	CedCatalogScan scan;
	bool found;

	ced_catalog_begin(&scan, "edge", AccessShareLock, snapshot, CED_EVERY_OWNER, 0, NULL);
	found = ced_catalog_next(&scan);
	ced_catalog_end(&scan);
	UnregisterSnapshot(snapshot);
	return found;
}

static void
append_column(StringInfo sql, const char *name)
{
	const char *quoted = quote_identifier(name);

	appendStringInfoString(sql, "CASE");

	/*
	 * Of a partitioned table, pg_dump takes the privileges but no rows.  That disarms
	 * ced.dump, and spares an edge's owner a COPY into ced.edge, which only admins may write.
	 */
	if (strcmp(name, "relkind") == 0)
		appendStringInfo(
			sql, " WHEN listed.oid IN (%u, %u) THEN '%c'", ced_catalog_oid("dump", false),
			has_edges() ? InvalidOid : ced_catalog_oid("edge", false), RELKIND_PARTITIONED_TABLE);
	appendStringInfo(sql, " WHEN ours.ftrelid IS NULL THEN listed.%s ELSE ", quoted);
	for (size_t i = 0; i < lengthof(disguise); i++)
		if (strcmp(name, disguise[i][0]) == 0)
		{
			appendStringInfo(sql, "%s END AS %s", disguise[i][1], quoted);
			return;
		}
	appendStringInfo(sql, "listed.%s END AS %s", quoted, quoted);
}

static char *
disguised_tables(const Query *query, const char *text)
{
	StringInfoData sql;

	Assert(is_recognized && lists_tables(query));
	initStringInfo(&sql);
	foreach_ptr(TargetEntry, entry, query->targetList)
		if (!entry->resjunk)
		{
			appendStringInfoString(&sql, sql.len == 0 ? "SELECT " : ", ");
			append_column(&sql, entry->resname);
		}
	appendStringInfo(&sql,
					 " FROM (%s\n) listed LEFT JOIN (%s) ours ON ours.ftrelid = listed.oid"
					 " LEFT JOIN (%s) rollups ON rollups.relid = listed.oid ORDER BY listed.oid",
					 text, OUR_TABLES, ced_dump_rollups_query(true));
	return sql.data;
}

/* A rollup's table is restored after its view and its source, so that it can be attached at once.
 */
static char *
dependencies_with_rollups(const char *text)
{
	return psprintf("(%s\n) UNION ALL SELECT %u, relid, %u, unnest(needs), '%c' FROM (%s) rollups"
					" ORDER BY 1, 2",
					text, RelationRelationId, RelationRelationId, DEPENDENCY_NORMAL,
					ced_dump_rollups_query(false));
}

static char *
query_text(const Query *query, const char *source)
{
	const char *start = source + Max(query->stmt_location, 0);

	return query->stmt_len > 0 ? pnstrdup(start, query->stmt_len) : pstrdup(start);
}

static void
replace_query(Query *query, const char *sql)
{
	ParseState *parser = make_parsestate(NULL);
	Query *replacement;

	parser->p_sourcetext = sql;
	replacement =
		transformStmt(parser, linitial_node(RawStmt, raw_parser(sql, RAW_PARSE_DEFAULT))->stmt);
	replacement->queryId = query->queryId;
	replacement->stmt_location = query->stmt_location;
	replacement->stmt_len = query->stmt_len;
	*query = *replacement;
	free_parsestate(parser);
}

void
ced_dump_analyzed(ParseState *pstate, Query *query)
{
	if (query->commandType != CMD_SELECT || !may_be_dumping())
		return;
	if (lists_tables(query))
	{
		has_listed = true;
		is_recognized = is_dumping();
		if (is_recognized)
			replace_query(query, disguised_tables(query, query_text(query, pstate->p_sourcetext)));
	}
	else if (is_recognized && lists_dependencies(query))
		replace_query(query, dependencies_with_rollups(query_text(query, pstate->p_sourcetext)));
	else if (!is_recognized && defines_foreign_table(query) &&
			 (has_listed || is_dumping() || strcmp(application_name, "pg_dump") == 0))
		refuse_if_rows_are_missed();
}

static void
check_may_read(const RangeVar *name, Oid relid, Oid previous, void *arg)
{
	if (ced_is_our_table(relid) && pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, name->relname);
}

/* Core locks no foreign table.  Returns the statement for the other tables. */
static PlannedStmt *
lock_our_tables(const PlannedStmt *original)
{
	PlannedStmt *plan = copyObjectImpl(original);
	LockStmt *lock = castNode(LockStmt, plan->utilityStmt);
	ListCell *cell;

	Assert(lock->mode == AccessShareLock);
	foreach(cell, lock->relations)
		if (ced_is_our_table(RangeVarGetRelid(lfirst(cell), NoLock, true)) &&
			ced_is_our_table(RangeVarGetRelidExtended(
				lfirst(cell), lock->mode, lock->nowait ? RVR_NOWAIT : 0, check_may_read, NULL)))
			lock->relations = foreach_delete_current(lock->relations, cell);
	return plan;
}

/* The one table that a COPY TO or a cursor reads, if that is how pg_dump writes them. */
static Oid
table_read_by(const Node *tree)
{
	const CopyStmt *copy = (const CopyStmt *) tree;
	const List *from;

	if (IsA(tree, DeclareCursorStmt))
	{
		from = castNode(Query, ((const DeclareCursorStmt *) tree)->query)->rtable;
		return list_length(from) == 1 ? linitial_node(RangeTblEntry, from)->relid : InvalidOid;
	}
	if (!IsA(tree, CopyStmt) || copy->is_from)
		return InvalidOid;
	if (copy->relation != NULL)
		return RangeVarGetRelid(copy->relation, NoLock, true);

	/* An extension's table, with a filter */
	from = IsA(copy->query, SelectStmt) ? ((const SelectStmt *) copy->query)->fromClause : NIL;
	return list_length(from) == 1 && IsA(linitial(from), RangeVar)
			   ? RangeVarGetRelid(linitial(from), NoLock, true)
			   : InvalidOid;
}

void
ced_dump_utility(const CedUtility *call)
{
	PlannedStmt *plan = call->plan;
	const Node *tree = plan->utilityStmt;
	int settings = 0;

	if (IsA(tree, LockStmt) && ((const LockStmt *) tree)->mode == AccessShareLock && is_dumping())
		plan = lock_our_tables(plan);

	/* pg_dump forbids itself foreign tables, except while it means to read one. */
	if ((IsA(tree, CopyStmt) || IsA(tree, DeclareCursorStmt)) && is_dumping() &&
		GetConfigOption(RESTRICTED_KINDS, true, false) != NULL &&
		ced_is_our_table(table_read_by(tree)))
	{
		settings = NewGUCNestLevel();
		set_config_option(RESTRICTED_KINDS, "view", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
						  true, 0, false);
	}
	ced_utility_continue(call, plan);
	if (settings > 0)
		AtEOXact_GUC(true, settings);
}

PG_FUNCTION_INFO_V1(ced_export);

/* The "filter" of ced.dump calls this, in a pg_dump that has been told the truth about it. */
Datum
ced_export(PG_FUNCTION_ARGS)
{
	refuse_if_rows_are_missed();
	InitMaterializedSRF(fcinfo, 0);
	return (Datum) 0;
}
