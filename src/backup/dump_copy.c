/*
 * dump_copy.c
 *		Runs COPY ced.dump FROM STDIN with a subtransaction for each table.
 *
 * A restore goes on after a heap table has failed, and reports the failure.  To do
 * the same, this commits the other tables and then raises the error: pg_restore
 * would not show a warning.  In a transaction block, COPY stays all or nothing.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "commands/copy.h"
#include "commands/extension.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "backup/dump.h"
#include "backup/dump_copy.h"
#include "server/catalog.h"

typedef struct Restore
{
	MemoryContext context; /* outlasts the commit */
	ResourceOwner owner;

	/* The table in hand, whose subtransaction is open unless it has failed */
	const char *table;
	bool failed;

	ErrorData *first_error;
	StringInfoData failures;
} Restore;

static ProcessUtility_hook_type next_utility_hook;

static void
end_table(Restore *restore)
{
	if (restore->table != NULL && !restore->failed)
		ReleaseCurrentSubTransaction();
	restore->table = NULL;
	CurrentResourceOwner = restore->owner;
}

static void
begin_table(Restore *restore, const char *name)
{
	end_table(restore);
	name = MemoryContextStrdup(restore->context, name);
	BeginInternalSubTransaction(NULL);
	restore->table = name;
	restore->failed = false;
}

/* For PG_CATCH blocks */
static ErrorData *
roll_back_table(Restore *restore)
{
	ErrorData *error;

	MemoryContextSwitchTo(restore->context);
	error = CopyErrorData();
	FlushErrorState();
	if (restore->table != NULL && !restore->failed)
		RollbackAndReleaseCurrentSubTransaction();
	CurrentResourceOwner = restore->owner;
	restore->failed = true;
	return error;
}

static void
give_up_table(Restore *restore)
{
	ErrorData *error = roll_back_table(restore);

	if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
		ReThrowError(error);
	MemoryContextSwitchTo(restore->context);
	if (restore->first_error == NULL)
		restore->first_error = error;
	appendStringInfo(&restore->failures, "\n%s: %s", restore->table, error->message);
}

static void
restore_row(Restore *restore, const Datum *values, const bool *nulls)
{
	MemoryContext caller = CurrentMemoryContext;
	const char *name =
		nulls[CED_DUMP_RELATION] ? "" : TextDatumGetCString(values[CED_DUMP_RELATION]);

	if (restore->table == NULL || strcmp(restore->table, name) != 0)
		begin_table(restore, name);
	MemoryContextSwitchTo(caller);
	if (restore->failed)
		return;
	PG_TRY();
	{
		ced_dump_import_row(values, nulls);
		CommandCounterIncrement();
	}
	PG_CATCH();
	{
		give_up_table(restore);
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
}

static void
restore_rows(Restore *restore, const CopyStmt *statement, const char *text)
{
	Relation rel = ced_catalog_open("dump", RowExclusiveLock);
	ParseState *parser = make_parsestate(NULL);
	ExprContext *row = CreateStandaloneExprContext();
	MemoryContext caller = CurrentMemoryContext;
	Datum values[CED_DUMP_NATTS];
	bool nulls[CED_DUMP_NATTS];
	CopyFromState copy;

	if (RelationGetNumberOfAttributes(rel) != CED_DUMP_NATTS)
		elog(ERROR, "table \"ced.dump\" has been altered");
	parser->p_sourcetext = text;
	copy = BeginCopyFrom(parser, rel, NULL, NULL, false, NULL, statement->attlist, NIL);
	MemoryContextSwitchTo(row->ecxt_per_tuple_memory);
	while (NextCopyFrom(copy, row, values, nulls))
	{
		CHECK_FOR_INTERRUPTS();
		restore_row(restore, values, nulls);
		ResetExprContext(row);
	}
	end_table(restore);
	MemoryContextSwitchTo(caller);
	EndCopyFrom(copy);
	table_close(rel, NoLock);
}

static void
copy_dump(const CopyStmt *statement, const char *text)
{
	MemoryContext caller = MemoryContextSwitchTo(PortalContext);
	Restore *restore = palloc(sizeof(Restore));

	*restore = (Restore){.context = PortalContext, .owner = CurrentResourceOwner};
	initStringInfo(&restore->failures);
	MemoryContextSwitchTo(caller);
	PG_TRY();
	{
		restore_rows(restore, statement, text);
	}
	PG_CATCH();
	{
		/* A broken stream restores nothing, and must leave no subtransaction open. */
		ReThrowError(roll_back_table(restore));
	}
	PG_END_TRY();
	if (restore->first_error == NULL)
		return;

	while (ActiveSnapshotSet())
		PopActiveSnapshot();
	CommitTransactionCommand();
	StartTransactionCommand();
	restore->first_error->context = psprintf(
		"The other ced_fdw tables have been restored. These have not:%s", restore->failures.data);
	ReThrowError(restore->first_error);
}

/* As pg_dump writes it.  Anything else is left to core and to the table's trigger. */
static bool
restores_dump(const Node *tree)
{
	const CopyStmt *copy = (const CopyStmt *) tree;
	Oid relid;

	if (!IsA(tree, CopyStmt) || !copy->is_from || copy->filename != NULL || copy->options != NIL ||
		copy->whereClause != NULL || copy->relation->schemaname == NULL ||
		strcmp(copy->relation->schemaname, "ced") != 0 ||
		strcmp(copy->relation->relname, "dump") != 0)
		return false;
	relid = ced_catalog_oid("dump", true);
	return OidIsValid(relid) && OidIsValid(get_extension_oid("ced_fdw", true)) && !XactReadOnly &&
		   pg_class_aclcheck(relid, GetUserId(), ACL_INSERT) == ACLCHECK_OK;
}

static void
process_utility(PlannedStmt *plan, const char *text, bool read_only_tree,
				ProcessUtilityContext context, ParamListInfo params, QueryEnvironment *environment,
				DestReceiver *destination, QueryCompletion *completion)
{
	if (restores_dump(plan->utilityStmt) &&
		!IsInTransactionBlock(context == PROCESS_UTILITY_TOPLEVEL))
	{
		copy_dump((CopyStmt *) plan->utilityStmt, text);
		SetQueryCompletion(completion, CMDTAG_COPY, 0);
	}
	else
		(next_utility_hook != NULL ? next_utility_hook : standard_ProcessUtility)(
			plan, text, read_only_tree, context, params, environment, destination, completion);
}

void
ced_dump_copy_init(void)
{
	next_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
}
