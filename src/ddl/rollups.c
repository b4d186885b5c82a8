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
#include "rollup/fold.h"
#include "rollup/history.h"
#include "rollup/work.h"
#include "server/restoring.h"
#include "server/sql.h"
#include "server/subtransaction.h"

/* Also one that has been dropped */
static bool
has_column(Oid relid, int attnum)
{
	return SearchSysCacheExists2(ATTNUM, ObjectIdGetDatum(relid), Int16GetDatum(attnum));
}

void
ced_rollups_check_column(Oid relid, const FormData_pg_attribute *before)
{
	const CedRollup *rollup = ced_is_our_table(relid) ? ced_rollup_find(relid, NULL) : NULL;

	if (rollup != NULL && has_column(rollup->view, before->attnum) && OidIsValid(before->atttypid))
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
	int ncolumns;			   /* that both the view and the table have */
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
sets_option(const Node *statement, const char *name)
{
	foreach_ptr(AlterTableCmd, command,
				IsA(statement, AlterTableStmt) ? ((const AlterTableStmt *) statement)->cmds : NIL)
		if (command->subtype == AT_GenericOptions)
			foreach_ptr(DefElem, option, (List *) command->def)
				if (strcmp(option->defname, name) == 0)
					return true;
	return false;
}

/* A rollup whose query is broken does not keep the source's owner from setting the option. */
static void
check_retention(CedRollup *rollup)
{
	CedViewChange reading = {.rollup = rollup};

	if (ced_attempt(read_query, &reading) == NULL)
		ced_work_check_retention(reading.work);
}

void
ced_rollups_after(const Node *statement)
{
	bool sets_retention = sets_option(statement, "retention");
	bool sets_series = sets_option(statement, "series_columns");

	if (!sets_retention && !sets_series)
		return;
	CommandCounterIncrement();
	foreach_ptr(CedRollup, rollup, rollups_of(((const AlterTableStmt *) statement)->relation))
	{
		if (sets_retention)
			check_retention(rollup);
		if (sets_series)
			ced_fold_forget_series(rollup->relid);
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
	while (has_column(view, change->ncolumns + 1) &&
		   has_column(rollup->relid, change->ncolumns + 1))
		change->ncolumns++;
	ced_attempt(read_query, change);
	return change;
}

static void
refuse_view(const CedRollup *rollup, const char *reason)
{
	ereport(
		ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
		errmsg("cannot change the query of rollup \"%s\": %s", get_rel_name(rollup->relid), reason),
		errhint("Make a new rollup, and copy the old rows into it."));
}

static bool
has_key_at(const CedRollupShape *shape, AttrNumber position)
{
	for (int i = 0; i < shape->nkeys; i++)
		if (((CedShapeColumn *) list_nth(shape->columns, i))->position == position)
			return true;
	return false;
}

static const char *
window_sql(const CedRollupShape *shape)
{
	return ((CedShapeColumn *) list_nth(shape->columns, shape->label - 1))->sql;
}

/* Rows would replace each other under the table's key, or no longer be found by their windows. */
static void
check_groups(const CedRollup *rollup, const CedRollupShape *later, const CedRollupShape *earlier)
{
	CedTable *table = ced_table_open(rollup->relid, AccessShareLock);

	for (int i = 0; i < later->nkeys; i++)
		if (table->options.duplicates != CED_DUPLICATES_KEEP &&
			!has_key_at(earlier, ((CedShapeColumn *) list_nth(later->columns, i))->position))
			refuse_view(rollup, "it would group by more than the table's key");
	ced_table_close(table);
	if (strcmp(window_sql(later), window_sql(earlier)) != 0 &&
		ced_history_times(rollup, SnapshotSelf).count > 0)
		refuse_view(rollup, "it would have other windows than its history");
}

/* Gives the table the view's columns from "first" on, unless its owner has added them already. */
static void
add_columns(const CedRollup *rollup, TupleDesc columns, int first)
{
	for (int i = first; i < columns->natts; i++)
	{
		const FormData_pg_attribute *column = TupleDescAttr(columns, i);

		if (!has_column(rollup->relid, column->attnum))
			ced_run_command(psprintf("ALTER FOREIGN TABLE %s ADD %s",
									 ced_quoted_relation(rollup->relid), ced_column_sql(column)));
		else if (get_attnum(rollup->relid, NameStr(column->attname)) != column->attnum ||
				 get_atttype(rollup->relid, column->attnum) != column->atttypid)
			refuse_view(rollup, psprintf("the table has another column in the place of \"%s\"",
										 NameStr(column->attname)));
		CommandCounterIncrement();
	}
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
	if (change->work != NULL)
		check_groups(rollup, &work->shape, &change->work->shape);
	add_columns(rollup, work->definition.columns, change->ncolumns);
	if (work->definition.columns->natts > change->ncolumns)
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
