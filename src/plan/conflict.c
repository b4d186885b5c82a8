/*
 * conflict.c
 *		Checks a conflict target against the key, and takes it away before core looks for an index.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "nodes/makefuncs.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "plan/conflict.h"
#include "plan/partitions.h"
#include "store/key.h"

static planner_hook_type next_hook;

/* Partitions number their columns differently, so this goes by name. */
static void
check_target(const OnConflictExpr *clause, Oid named, Oid relid)
{
	CedTable *table = ced_table_open(relid, NoLock);
	Bitmapset *columns = NULL;
	bool has_key;
	ListCell *cell;

	has_key = table->options.duplicates != CED_DUPLICATES_KEEP;
	foreach(cell, clause->arbiterElems)
	{
		const Var *column = (Var *) lfirst_node(InferenceElem, cell)->expr;
		bool is_column = IsA(column, Var) && column->varattno > 0;

		columns = bms_add_member(
			columns,
			is_column ? get_attnum(relid, get_attname(named, column->varattno, false)) : 0);
	}
	if (!has_key || !bms_equal(columns, ced_key_columns(table)))
		ereport(ERROR, errcode(ERRCODE_INVALID_COLUMN_REFERENCE),
				errmsg("table \"%s\" has no key that matches the ON CONFLICT specification",
					   RelationGetRelationName(table->rel)),
				has_key ? errhint("Its key is (%s).", ced_key_names(table))
						: errhint("The option duplicates 'error' gives it the key (%s).",
								  ced_key_names(table)));
	ced_table_close(table);
}

/* Returns the tables, now locked, on whose keys and partitions the result depends. */
static List *
resolve_target(Query *query)
{
	OnConflictExpr *clause = query->onConflict;
	const RangeTblEntry *entry;
	List *tables;
	List *leaves = NIL;
	ListCell *cell;

	if (clause == NULL || clause->arbiterElems == NIL)
		return NIL;
	entry = rt_fetch(query->resultRelation, query->rtable);
	if (!ced_has_segments(entry->relid))
		return NIL;
	tables = entry->relkind == RELKIND_PARTITIONED_TABLE
				 ? find_all_inheritors(entry->relid, RowExclusiveLock, NULL)
				 : list_make1_oid(entry->relid);
	foreach(cell, tables)
		if (ced_is_our_table(lfirst_oid(cell)))
			leaves = lappend_oid(leaves, lfirst_oid(cell));
		else if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_PARTITIONED_TABLE)
			return NIL;
	foreach(cell, leaves)
		check_target(clause, entry->relid, lfirst_oid(cell));
	if (leaves != NIL)
	{
		clause->arbiterElems = NIL;
		clause->arbiterWhere = NULL;
	}
	return list_delete_first(tables); /* core knows of the target itself */
}

/*
 * Makes a change of the partition invalidate the plan.  Being in the range table, it
 * is locked before a cached plan is judged, so that a change in progress counts too.
 */
static void
depend_on_partition(PlannedStmt *statement, Oid relid)
{
	RangeTblEntry *entry = makeNode(RangeTblEntry);

	entry->rtekind = RTE_RELATION;
	entry->relid = relid;
	entry->relkind = get_rel_relkind(relid);
	entry->rellockmode = RowExclusiveLock;
	entry->eref = makeAlias(get_rel_name(relid), NIL);
	statement->rtable = lappend(statement->rtable, entry);
	statement->relationOids = lappend_oid(statement->relationOids, relid);
}

static PlannedStmt *
plan_query(Query *query, const char *text, int options, ParamListInfo params)
{
	List *partitions = resolve_target(query);
	PlannedStmt *statement;
	ListCell *cell;

	foreach(cell, query->cteList)
		partitions = list_concat(
			partitions,
			resolve_target(castNode(Query, lfirst_node(CommonTableExpr, cell)->ctequery)));
	statement = (next_hook != NULL ? next_hook : standard_planner)(query, text, options, params);
	foreach(cell, partitions)
		depend_on_partition(statement, lfirst_oid(cell));
	return statement;
}

void
ced_conflict_init(void)
{
	next_hook = planner_hook;
	planner_hook = plan_query;
}
