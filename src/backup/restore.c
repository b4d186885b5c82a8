/*
 * restore.c
 *		Runs what pg_dump has written about ced_fdw tables.
 *
 * It took them for ordinary tables; see dump.c.  Core accepts most of its statements
 * for a foreign table too, and src/ddl/aliases.c restates those that users write.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/syscache.h"

#include "backup/dump_rollups.h"
#include "backup/restore.h"
#include "rollup/restore_counts.h"
#include "server/sql.h"
#include "store/table.h"

/* A table that CREATE TABLE ... WITH (ced_server = ...) is creating */
typedef struct Creation
{
	Oid schema;
	const char *name;
	List *rollup; /* its parameters, if it is one */
	Oid owner;	  /* set while the superuser stands in for that role */
	int security;
} Creation;

/* The table of the last INSERT, if no rollup has to do with it.  Any DDL resets this. */
static Oid plain_table = InvalidOid;

static const char *
server_of(const Node *tree)
{
	foreach_ptr(DefElem, option, IsA(tree, CreateStmt) ? ((const CreateStmt *) tree)->options : NIL)
		if (option->defnamespace == NULL && strcmp(option->defname, CED_SERVER_PARAMETER) == 0)
			return defGetString(option);
	return NULL;
}

static void
check_creation(const CreateStmt *create, const char *server)
{
	if (!ced_is_our_server(get_foreign_server_oid(server, false)))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a ced_fdw server", server));
	if (create->partspec != NULL || create->ofTypename != NULL || create->tablespacename != NULL ||
		create->accessMethod != NULL || create->oncommit != ONCOMMIT_NOOP ||
		create->relation->relpersistence != RELPERSISTENCE_PERMANENT)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a table with parameter \"%s\" takes only the clauses of CREATE FOREIGN TABLE",
				   CED_SERVER_PARAMETER));
	if (IsBinaryUpgrade)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("only pg_upgrade can make a binary upgrade of ced_fdw tables"));
}

/* Returns CREATE FOREIGN TABLE, and the parameters that are no options of it. */
static Node *
restate_creation(const CreateStmt *original, const char *server, List **rollup)
{
	CreateForeignTableStmt *create = makeNode(CreateForeignTableStmt);

	check_creation(original, server);
	create->base = *(CreateStmt *) copyObjectImpl(original);
	create->base.type = T_CreateForeignTableStmt;
	create->base.options = NIL;
	create->servername = pstrdup(server);
	foreach_ptr(DefElem, given, original->options)
	{
		char *name = given->defnamespace != NULL
						 ? psprintf("%s.%s", given->defnamespace, given->defname)
						 : pstrdup(given->defname);
		DefElem *option = makeDefElem(name, (Node *) makeString(defGetString(given)), -1);

		if (ced_dump_is_rollup_parameter(name))
			*rollup = lappend(*rollup, option);
		else if (strcmp(name, CED_SERVER_PARAMETER) != 0)
			create->options = lappend(create->options, option);
	}
	return (Node *) create;
}

static bool
imports_rows(const RangeVar *table)
{
	return table->schemaname != NULL && strcmp(table->schemaname, "ced") == 0 &&
		   OidIsValid(get_extension_oid("ced_fdw", true)) &&
		   OidIsValid(get_trigger_oid(RangeVarGetRelid(table, NoLock, true), "import", true));
}

static Node *
restate_alteration(const AlterTableStmt *original)
{
	AlterTableStmt *alter = copyObjectImpl(original);
	ListCell *cell;

	foreach(cell, alter->cmds)
	{
		AlterTableCmd *command = lfirst(cell);

		/* --disable-triggers is meant for the user's, but would stop the import of ced.dump_state.
		 */
		if ((command->subtype == AT_DisableTrigAll || command->subtype == AT_EnableTrigAll) &&
			imports_rows(alter->relation))
		{
			command->subtype = AT_EnableAlwaysTrig;
			command->name = pstrdup("import");
		}

		/* A column can inherit a method, which means nothing here and which core will not set. */
		if (command->subtype == AT_SetCompression &&
			ced_is_our_table(RangeVarGetRelid(alter->relation, NoLock, true)))
			alter->cmds = foreach_delete_current(alter->cmds, cell);
	}
	return (Node *) alter;
}

static Oid
table_filled_by(const Node *tree)
{
	const CopyStmt *copy = (const CopyStmt *) tree;

	return IsA(tree, CopyStmt) && copy->is_from ? RangeVarGetRelid(copy->relation, NoLock, true)
												: InvalidOid;
}

static void
prepare_rollups(const Node *tree)
{
	if (IsA(tree, CopyStmt))
		ced_dump_rollups_load(table_filled_by(tree));
	else if (IsA(tree, DropStmt) && ((const DropStmt *) tree)->removeType == OBJECT_TABLE)
		foreach_ptr(List, name, ((const DropStmt *) tree)->objects)
			ced_dump_rollup_detach(RangeVarGetRelid(makeRangeVarFromNameList(name), NoLock, true));
}

/*
 * With --use-set-session-authorization a superuser creates a table as its owner, whose
 * privileges on the server and on a rollup's source are restored only at the end.
 */
static bool
acts_for_owner(ProcessUtilityContext context)
{
	return context == PROCESS_UTILITY_TOPLEVEL && ced_is_restoring() &&
		   GetUserId() == GetSessionUserId() && !superuser() &&
		   superuser_arg(GetAuthenticatedUserId());
}

static void
begin_creation(Creation *creation, const RangeVar *table, ProcessUtilityContext context)
{
	creation->schema = RangeVarGetCreationNamespace(table);

	/* With IF NOT EXISTS, the statement may do nothing. */
	if (OidIsValid(get_relname_relid(table->relname, creation->schema)))
		return;
	creation->name = table->relname;
	if (!acts_for_owner(context))
		return;
	GetUserIdAndSecContext(&creation->owner, &creation->security);
	SetUserIdAndSecContext(GetAuthenticatedUserId(),
						   creation->security | SECURITY_LOCAL_USERID_CHANGE);
}

static void
finish_creation(const Creation *creation)
{
	Oid relid = get_relname_relid(creation->name, creation->schema);

	if (creation->rollup != NIL)
		ced_dump_rollup_attach(relid, creation->rollup);
	if (!OidIsValid(creation->owner))
		return;
	Assert(GetUserId() == GetAuthenticatedUserId());
	ced_run_command(psprintf("ALTER TABLE %s OWNER TO %s", ced_quoted_relation(relid),
							 quote_identifier(GetUserNameFromId(creation->owner, false))));
	SetUserIdAndSecContext(creation->owner, creation->security);
}

static bool
is_unique(Oid index)
{
	return ((Form_pg_index) GETSTRUCT(SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(index))))
		->indisunique;
}

static bool
covers_other_partitions(Oid index)
{
	int missing = 0;

	foreach_oid(relid, find_inheritance_children(IndexGetRelation(index, false), NoLock))
		missing += !ced_is_our_table(relid);
	foreach_oid(child, find_inheritance_children(index, NoLock))
		missing -= get_index_isvalid(child);
	return missing == 0;
}

/* A unique index would promise something about our rows.  Locks are taken as core takes them. */
static void
validate(Oid index)
{
	if (get_rel_relkind(index) != RELKIND_PARTITIONED_INDEX || is_unique(index))
		return;
	LockRelationOid(index, AccessExclusiveLock);
	if (get_index_isvalid(index) || !covers_other_partitions(index))
		return;
	index_set_state_flags(index, INDEX_CREATE_SET_VALID);
	CommandCounterIncrement();
	if (get_rel_relispartition(index))
		validate(get_partition_parent(index, false));
}

/*
 * CREATE INDEX skips foreign partitions.  But pg_dump writes CREATE INDEX ON ONLY and
 * ATTACH PARTITION, after which core waits for an index on every partition.
 */
static void
validate_restored_index(const Node *statement)
{
	const IndexStmt *create = (const IndexStmt *) statement;
	const AlterTableStmt *alter = (const AlterTableStmt *) statement;

	if (IsA(statement, IndexStmt) && create->idxname != NULL && !create->if_not_exists)
	{
		CommandCounterIncrement();
		validate(get_relname_relid(
			create->idxname, get_rel_namespace(RangeVarGetRelid(create->relation, NoLock, false))));
	}
	else if (IsA(statement, AlterTableStmt) && alter->objtype == OBJECT_INDEX &&
			 linitial_node(AlterTableCmd, alter->cmds)->subtype == AT_AttachPartition)
	{
		CommandCounterIncrement();
		validate(RangeVarGetRelid(alter->relation, NoLock, false));
	}
}

void
ced_restore_utility(const CedUtility *call)
{
	PlannedStmt *plan = call->plan;
	Node *tree = plan->utilityStmt;
	const char *server = server_of(tree);
	Creation creation = {0};

	plain_table = InvalidOid;
	if (server != NULL)
	{
		tree = restate_creation((CreateStmt *) tree, server, &creation.rollup);
		begin_creation(&creation, ((CreateStmt *) tree)->relation, call->context);
	}
	else if (IsA(tree, AlterTableStmt) && ced_is_restoring())
		tree = restate_alteration((AlterTableStmt *) tree);
	else if (ced_is_restoring() && !XactReadOnly)
		prepare_rollups(tree);
	if (tree != plan->utilityStmt)
	{
		plan = memcpy(palloc(sizeof(PlannedStmt)), plan, sizeof(PlannedStmt));
		plan->utilityStmt = tree;
	}
	ced_utility_continue(call, plan);
	if (creation.name != NULL)
		finish_creation(&creation);
	else if (IsA(tree, CopyStmt) && call->completion != NULL && ced_is_restoring())
		ced_counts_note(table_filled_by(tree), call->completion->nprocessed);
	else if (ced_is_restoring())
		validate_restored_index(tree);
}

/* For dumps made with --inserts.  InvalidOid for any other statement. */
static Oid
table_restored_by(const QueryDesc *query, int eflags)
{
	const PlannedStmt *plan = query->plannedstmt;

	if (query->operation != CMD_INSERT || !ced_is_restoring() || XactReadOnly ||
		(eflags & EXEC_FLAG_EXPLAIN_ONLY))
		return InvalidOid;
	return rt_fetch(linitial_int(plan->resultRelations), plan->rtable)->relid;
}

void
ced_restore_before_statement(QueryDesc *query, int eflags)
{
	Oid relid = table_restored_by(query, eflags);

	if (OidIsValid(relid) && relid != plain_table && !ced_dump_rollups_load(relid))
		plain_table = relid;
}

void
ced_restore_end_statement(QueryDesc *query, ExecutorEnd_hook_type end)
{
	Oid relid = table_restored_by(query, query->estate->es_top_eflags);
	uint64 rows = query->estate->es_processed;

	end(query);
	if (OidIsValid(relid) && relid != plain_table)
		ced_counts_note(relid, rows);
}
