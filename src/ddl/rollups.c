/*
 * rollups.c
 *		A rollup's table starts with the columns of its view, and has the same owner.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "ddl/rollups.h"
#include "ddl/scope.h"
#include "lock/lock.h"
#include "rollup/create.h"
#include "rollup/history.h"
#include "rollup/work.h"
#include "server/restoring.h"
#include "server/sql.h"

void
ced_rollups_check_column(Oid relid, const FormData_pg_attribute *before)
{
	const CedRollup *rollup = ced_is_our_table(relid) ? ced_rollup_find(relid, NULL) : NULL;

	if (rollup != NULL &&
		SearchSysCacheExists2(ATTNUM, ObjectIdGetDatum(rollup->view),
							  Int16GetDatum(before->attnum)) &&
		OidIsValid(before->atttypid))
		ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot drop or retype column \"%s\" of rollup \"%s\"",
					   NameStr(before->attname), get_rel_name(relid)),
				errhint("Dropping view \"%s\" turns the rollup into an ordinary table.",
						get_rel_name(rollup->view)));
}

void
ced_rollups_follow_owner(Relation rel)
{
	const CedRollup *rollup = ced_rollup_find(RelationGetRelid(rel), NULL);

	if (rollup != NULL)
		ATExecChangeOwner(rollup->view, rel->rd_rel->relowner, true, AccessExclusiveLock);
}

/* No dump and no upgrade would keep this dependency, so it is recorded only when it is needed. */
void
ced_rollups_take_view_along(Oid relid)
{
	const CedRollup *rollup = ced_is_our_table(relid) ? ced_rollup_find(relid, NULL) : NULL;

	if (rollup == NULL)
		return;
	recordDependencyOn(&(ObjectAddress){RelationRelationId, rollup->view, 0},
					   &(ObjectAddress){RelationRelationId, relid, 0}, DEPENDENCY_AUTO);
	CommandCounterIncrement();
}

/* Anyone but the owner is left to core, which refuses them without a lock. */
static List *
rollups_of(const RangeVar *name)
{
	Oid relid = ced_scope_relation(name);

	return ced_is_our_table(relid) && ced_owns_relation(relid) ? ced_rollups_of(relid, NULL) : NIL;
}

/* A rollup would read the child's rows, but not learn of their changes. */
static void
check_parent(const RangeVar *parent)
{
	foreach_ptr(const CedRollup, rollup, rollups_of(parent))
	{
		Relation view = relation_open(rollup->view, AccessShareLock);
		ListCell *entry;

		foreach(entry, get_view_query(view)->rtable)
			if (lfirst_node(RangeTblEntry, entry)->relid == rollup->source &&
				lfirst_node(RangeTblEntry, entry)->inh)
				ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
						errmsg("cannot inherit from \"%s\", which rollup \"%s\" follows",
							   parent->relname, get_rel_name(rollup->relid)),
						errhint("Replace view \"%s\" with one that reads FROM ONLY.",
								RelationGetRelationName(view)));
		relation_close(view, NoLock);
	}
}

static int64
ticks_per_second(Oid relid)
{
	CedTable *table = ced_table_open(relid, AccessShareLock);
	int64 ticks = table != NULL ? table->options.ticks_per_second : 0;

	if (table != NULL)
		ced_table_close(table);
	return ticks;
}

/* A rollup that kept the old unit would misjudge the age of its rows, and could drop them all. */
static void
check_unit(const RangeVar *table)
{
	foreach_ptr(const CedRollup, rollup, rollups_of(table))
	{
		int64 ticks = ticks_per_second(rollup->relid);

		if (ticks != 0 && ticks == ticks_per_second(rollup->source))
			ereport(
				ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot change the time unit of table \"%s\", which rollup \"%s\" shares",
					   table->relname, get_rel_name(rollup->relid)),
				errhint("Change option \"time_unit\" of the rollup first."));
	}
}

static void
check_options(const RangeVar *table, List *options)
{
	foreach_ptr(DefElem, option, options)
	{
		const char *name = option->defname;

		if (strcmp(name, "time_unit") == 0)
			check_unit(table);
		else if (strcmp(name, "time_column") == 0 && rollups_of(table) != NIL)
			ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("cannot change the time column of table \"%s\", which a rollup follows",
						   table->relname));
	}
}

void
ced_rollups_before(const Node *statement)
{
	if (IsA(statement, CreateStmt) || IsA(statement, CreateForeignTableStmt))
		foreach_ptr(RangeVar, parent, ((const CreateStmt *) statement)->inhRelations)
			check_parent(parent);
	foreach_ptr(const AlterTableCmd, command,
				IsA(statement, AlterTableStmt) ? ((const AlterTableStmt *) statement)->cmds : NIL)
	{
		if (command->subtype == AT_AddInherit)
			check_parent((const RangeVar *) command->def);
		else if (command->subtype == AT_GenericOptions)
			check_options(((const AlterTableStmt *) statement)->relation, (List *) command->def);
	}
}

struct CedViewChange
{
	CedRollup *rollup;
	const CedRollupWork *work; /* that has ended; NULL if the query could not be used */
};

static void
read_query(void *arg)
{
	CedViewChange *change = arg;
	const CedRollupWork *work = ced_work_begin(change->rollup, NULL);

	ced_work_end(work);
	change->work = work;
}

static bool
sets_retention(const Node *statement)
{
	foreach_ptr(AlterTableCmd, command,
				IsA(statement, AlterTableStmt) ? ((const AlterTableStmt *) statement)->cmds : NIL)
		if (command->subtype == AT_GenericOptions)
			foreach_ptr(DefElem, option, (List *) command->def)
				if (strcmp(option->defname, "retention") == 0)
					return true;
	return false;
}

/* A rollup whose query is broken does not keep the source's owner from setting the option. */
void
ced_rollups_after(const Node *statement)
{
	if (!sets_retention(statement))
		return;
	CommandCounterIncrement();
	foreach_ptr(CedRollup, rollup, rollups_of(((const AlterTableStmt *) statement)->relation))
	{
		CedViewChange reading = {.rollup = rollup};

		if (ced_attempt(read_query, &reading) == NULL)
			ced_work_check_retention(reading.work);
	}
}

CedViewChange *
ced_rollups_before_view(const Node *statement)
{
	Oid view = IsA(statement, ViewStmt) && ((const ViewStmt *) statement)->replace &&
					   !XactReadOnly && !IsBinaryUpgrade && !ced_is_restoring()
				   ? ced_scope_relation(((const ViewStmt *) statement)->view)
				   : InvalidOid;
	CedRollup *rollup = OidIsValid(view) ? ced_rollup_find(view, NULL) : NULL;
	CedViewChange *change;

	if (rollup == NULL || rollup->view != view || !ced_owns_relation(view))
		return NULL;
	LockRelationOid(rollup->relid, RowExclusiveLock);
	ced_lock_out_writers(rollup->relid);
	change = palloc0(sizeof(CedViewChange));
	if ((change->rollup = ced_rollup_find(view, NULL)) == NULL)
		return NULL;
	ced_attempt(read_query, change);
	return change;
}

/* Returns whether the view had new ones. */
static bool
add_columns(const CedRollup *rollup, TupleDesc columns)
{
	bool added = false;

	for (int i = 0; i < columns->natts; i++)
	{
		const FormData_pg_attribute *column = TupleDescAttr(columns, i);

		if (!SearchSysCacheExists2(ATTNUM, ObjectIdGetDatum(rollup->relid),
								   Int16GetDatum(column->attnum)))
		{
			ced_run_command(psprintf("ALTER FOREIGN TABLE %s ADD %s",
									 ced_quoted_relation(rollup->relid), ced_column_sql(column)));
			CommandCounterIncrement();
			added = true;
		}
		else if (get_atttype(rollup->relid, column->attnum) != column->atttypid)
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("rollup \"%s\" has another column in the place of \"%s\"",
						   get_rel_name(rollup->relid), NameStr(column->attname)),
					errhint("Make a new rollup, and copy the old rows into it."));
	}
	return added;
}

void
ced_rollups_after_view(const CedViewChange *change)
{
	CedRollup *rollup;
	const CedRollupWork *work;

	if (change == NULL)
		return;
	CommandCounterIncrement();
	rollup = change->rollup;
	work = ced_work_begin(rollup, NULL);
	ced_work_end(work);
	if (change->work == NULL || change->work->shape.folds)
		ced_work_check_retention(work);
	if (add_columns(rollup, work->definition.columns))
		ced_changes_recount(rollup);

	/* What is known of rows that have gone answers another question now. */
	if (change->work == NULL || !ced_rollup_shape_extends(&work->shape, &change->work->shape))
	{
		rollup->frozen = ced_history_times(rollup, SnapshotSelf);
		rollup->frozen.gap = rollup->shortest;
		rollup->settled = (CedSpans){0};
		ced_folds_remove(rollup->relid, CED_ALL_TIMES);
		ced_rollup_store(rollup);
	}
}
