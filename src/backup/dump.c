/*
 * dump.c
 *		Keeps pg_dump's options from losing or doubling rows in silence.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "commands/extension.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "parser/analyze.h"
#include "utils/guc.h"

#include "backup/dump.h"
#include "store/table.h"

static post_parse_analyze_hook_type next_analyze_hook;

/* In this transaction */
static bool has_exported = false;
static bool has_scanned = false;

/* pg_dump is known by its settings, since its application_name is the user's to choose. */
static bool
scans_in_order(void)
{
	return strcmp(GetConfigOption("synchronize_seqscans", false, false), "off") == 0;
}

static bool
client_is_pg_dump(void)
{
	return namespace_search_path[0] == '\0' && scans_in_order();
}

static void
check_one_route(void)
{
	if (has_exported && has_scanned)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("this dump would hold the rows of ced_fdw tables twice"),
				errhint("Leave out --include-foreign-data, or add --exclude-table-data=ced.dump."));
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	has_exported = has_scanned = false;
}

void
ced_dump_check_export(void)
{
	has_exported = true;
	check_one_route();
}

void
ced_dump_check_scan(Relation rel)
{
	has_scanned = true;
	check_one_route();

	/* pg_dump reads a foreign table without ONLY, and then reads its children again. */
	if (client_is_pg_dump() && find_inheritance_children(RelationGetRelid(rel), NoLock) != NIL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("this dump would hold the rows of the children of \"%s\" twice",
					   RelationGetRelationName(rel)),
				errhint("Dump the whole database, without --include-foreign-data."));
}

/* Whether pg_dump is looking up a pattern of tables, schemas or extensions. */
static bool
expands_pattern(const char *query)
{
	if (client_is_pg_dump())
		return strstr(query, "OPERATOR(pg_catalog.~)") != NULL &&
			   strstr(query, "pg_foreign_server") == NULL;

	/* For tables it goes back to the user's search_path. */
	return strncmp(query, "SELECT c.oid\n", strlen("SELECT c.oid\n")) == 0 &&
		   strstr(query, "relkind OPERATOR(pg_catalog.=) ANY") != NULL && scans_in_order();
}

/* The server cannot tell which option a pattern belongs to, so it must not refuse. */
static void
warn_of_partial_dump(const char *query)
{
	static bool warned = false;

	if (warned || !expands_pattern(query))
		return;
	warned = true;
	if (ced_all_tables() != NIL)
		ereport(
			WARNING,
			errmsg("this dump holds the rows of all ced_fdw tables or of none, whichever tables "
				   "it chooses"),
			errdetail("Their rows are dumped as those of table ced.dump."),
			errhint("To dump only some, use -t or -n with --include-foreign-data."));
}

/* --disable-triggers is meant for the user's triggers, but would stop the import. */
static void
keep_import_enabled(Node *statement)
{
	const AlterTableStmt *alter = (AlterTableStmt *) statement;
	ListCell *cell;

	if (!IsA(statement, AlterTableStmt) || alter->relation->schemaname == NULL ||
		strcmp(alter->relation->schemaname, "ced") != 0 ||
		!OidIsValid(get_extension_oid("ced_fdw", true)) ||
		!OidIsValid(
			get_trigger_oid(RangeVarGetRelid(alter->relation, NoLock, true), "import", true)))
		return;
	foreach(cell, alter->cmds)
	{
		AlterTableCmd *command = lfirst(cell);

		if (command->subtype == AT_DisableTrigAll || command->subtype == AT_EnableTrigAll)
		{
			command->subtype = AT_EnableAlwaysTrig;
			command->name = pstrdup("import");
		}
	}
}

static void
after_analysis(ParseState *pstate, Query *query, JumbleState *jumble)
{
	if (next_analyze_hook != NULL)
		next_analyze_hook(pstate, query, jumble);
	if (query->utilityStmt != NULL)
		keep_import_enabled(query->utilityStmt);
	else if (!IsBinaryUpgrade && pstate->p_sourcetext != NULL)
		warn_of_partial_dump(pstate->p_sourcetext);
}

void
ced_dump_init(void)
{
	RegisterXactCallback(at_transaction_end, NULL);
	next_analyze_hook = post_parse_analyze_hook;
	post_parse_analyze_hook = after_analysis;
}
