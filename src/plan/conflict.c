/*
 * conflict.c
 *		Checks a conflict target against the key, and takes it away before core looks for an index.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "plan/conflict.h"
#include "store/key.h"

static planner_hook_type next_hook;

/* Partitions number their columns differently, so this goes by name. */
static void
check_target(const OnConflictExpr *clause, Oid named, Oid relid)
{
	CedTable *table = ced_table_open(relid, RowExclusiveLock);
	Bitmapset *columns = NULL;
	bool has_key;
	ListCell *cell;

	if (table == NULL)
		return;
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

static void
resolve_target(Query *query)
{
	OnConflictExpr *clause = query->onConflict;
	const RangeTblEntry *entry;
	List *tables;
	ListCell *cell;

	if (clause == NULL || clause->arbiterElems == NIL)
		return;
	entry = rt_fetch(query->resultRelation, query->rtable);
	tables = entry->relkind == RELKIND_PARTITIONED_TABLE
				 ? find_all_inheritors(entry->relid, NoLock, NULL)
				 : list_make1_oid(entry->relid);
	foreach(cell, tables)
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_PARTITIONED_TABLE)
			tables = foreach_delete_current(tables, cell);
		else if (!ced_is_our_table(lfirst_oid(cell)))
			return;
	foreach(cell, tables)
		check_target(clause, entry->relid, lfirst_oid(cell));
	if (tables != NIL)
	{
		clause->arbiterElems = NIL;
		clause->arbiterWhere = NULL;
	}
}

static PlannedStmt *
plan_query(Query *query, const char *text, int options, ParamListInfo params)
{
	ListCell *cell;

	resolve_target(query);
	foreach(cell, query->cteList)
		resolve_target(castNode(Query, lfirst_node(CommonTableExpr, cell)->ctequery));
	return (next_hook != NULL ? next_hook : standard_planner)(query, text, options, params);
}

void
ced_conflict_init(void)
{
	next_hook = planner_hook;
	planner_hook = plan_query;
}
