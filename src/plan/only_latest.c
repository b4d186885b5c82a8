/*
 * only_latest.c
 *		Whether a query would miss a row, if it got a later one of the same series.
 *
 * It would not if its conditions and joins treat all rows of a series alike, and if its result
 * depends only on which series there are, or on their latest rows.  Conditions on time alone
 * may pass too; the scan checks them once they have values.  See store/latest.h for the use.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/appendinfo.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/typcache.h"

#include "plan/clauses.h"
#include "plan/collapse.h"
#include "plan/only_latest.h"

/* A table's columns, as some relation numbers them */
typedef struct Columns
{
	int relid;
	Bitmapset *series;
	AttrNumber time;
} Columns;

/* Floats are left out because -0 and 0 count as one series, and can still be told apart. */
static void
classify(Columns *columns, const RelOptInfo *rel, AttrNumber attnum, AttrNumber own)
{
	if (own == ced_time_attnum(rel))
		columns->time = attnum;
	ced_foreach_key(key, 1, rel)
		if (ced_key_column(rel, key)->attnum == own &&
			ced_key_column(rel, key)->codec.kind != CED_FLOAT)
			columns->series = bms_add_member(columns->series, attnum);
}

/* Whether an expression may differ between two rows of a series. */
static bool
varies(Node *node, Columns *columns)
{
	const Var *var = (Var *) node;

	if (node != NULL && IsA(node, Var))
		return var->varno == columns->relid &&
			   (var->varattno <= 0 || !bms_is_member(var->varattno, columns->series));
	return expression_tree_walker(node, varies, columns);
}

static bool
is_time(const Columns *columns, Node *node)
{
	const Var *var;

	if (IsA(node, FuncExpr) && ((FuncExpr *) node)->funcid == F_INT8_INT4)
		node = linitial(((FuncExpr *) node)->args);
	var = (Var *) ced_strip_relabels(node);
	return IsA(var, Var) && var->varno == columns->relid && var->varattno > 0 &&
		   var->varattno == columns->time;
}

static bool
restrictions_allow(PlannerInfo *root, RelOptInfo *rel)
{
	Columns own = {.relid = (int) rel->relid};
	Columns with_time = own;
	ListCell *cell;

	ced_foreach_key(key, 1, rel)
		classify(&own, rel, ced_key_column(rel, key)->attnum, ced_key_column(rel, key)->attnum);
	with_time.series = bms_add_member(bms_copy(own.series), ced_time_attnum(rel));
	foreach(cell, rel->baserestrictinfo)
	{
		Node *clause = (Node *) lfirst_node(RestrictInfo, cell)->clause;
		bool can_fail;

		/* The scan sees only what the engine tests, and one that can fail may stay behind. */
		if (varies(clause, &own) && (varies(clause, &with_time) ||
									 !ced_can_push(root, rel, lfirst(cell), &can_fail) || can_fail))
			return false;
	}
	return true;
}

/* Finds the columns of the relation that the query names, and that its joins use only series. */
static bool
joins_allow(PlannerInfo *root, RelOptInfo *rel, Columns *columns)
{
	RelOptInfo *top = ced_top_rel(root, rel);
	ListCell *cell;

	*columns = (Columns){.relid = (int) top->relid};
	foreach(cell, top->reltarget->exprs)
	{
		Var *var = lfirst(cell);

		if (ced_column_of(top, var) > 0)
			classify(columns, rel, var->varattno,
					 ced_column_of(rel, top == rel
											? (Node *) var
											: ced_adjust_for_partition(root, (Node *) var, rel)));
		if (IsA(var, Var) && varies((Node *) var, columns) &&
			bms_next_member(top->attr_needed[var->varattno - top->min_attr], 0) >= 0)
			return false;
	}
	return true;
}

static bool
aggregate_allows(Aggref *aggref, Columns *columns)
{
	static const char *const ignore_repeats[] = {"min",	  "max",	   "bool_and", "bool_or",
												 "every", "ced.first", "ced.last"};
	const char *name = ced_function_name(aggref->aggfnoid);

	if (!varies((Node *) aggref, columns))
	{
		for (size_t i = 0; i < lengthof(ignore_repeats); i++)
			if (strcmp(name, ignore_repeats[i]) == 0)
				return true;
		return aggref->aggdistinct != NIL;
	}
	return (strcmp(name, "max") == 0 || strcmp(name, "ced.last") == 0) && aggref->aggorder == NIL &&
		   !varies((Node *) aggref->aggfilter, columns) &&
		   is_time(columns, (Node *) llast_node(TargetEntry, aggref->args)->expr);
}

static bool
groups_need_more(Node *node, Columns *columns)
{
	if (node != NULL && IsA(node, Aggref))
		return !aggregate_allows((Aggref *) node, columns);
	if (node != NULL && IsA(node, Var))
		return varies(node, columns);
	return expression_tree_walker(node, groups_need_more, columns);
}

/* Whether no row sorts before a later one of its series. */
static bool
latest_come_first(PlannerInfo *root, Columns *columns)
{
	ListCell *cell;

	foreach(cell, root->parse->sortClause)
	{
		Node *key = get_sortgroupclause_expr(lfirst(cell), root->processed_tlist);

		if (varies(key, columns))
			return is_time(columns, key) &&
				   lfirst_node(SortGroupClause, cell)->sortop ==
					   lookup_type_cache(exprType(key), TYPECACHE_GT_OPR)->gt_opr;
	}
	return root->parse->limitOption != LIMIT_OPTION_WITH_TIES;
}

static bool
is_count(const Node *node, int64 count)
{
	return node != NULL && IsA(node, Const) && !((Const *) node)->constisnull &&
		   DatumGetInt64(((Const *) node)->constvalue) == count;
}

static bool
result_allows(PlannerInfo *root, Columns *columns)
{
	const Query *query = root->parse;

	if (query->hasAggs || query->groupClause != NIL)
		return !groups_need_more((Node *) list_make2(root->processed_tlist, query->havingQual),
								 columns);
	if (query->hasWindowFuncs || query->hasTargetSRFs)
		return false;
	if (query->distinctClause != NIL
			? varies((Node *) get_sortgrouplist_exprs(query->distinctClause, root->processed_tlist),
					 columns)
			: !is_count(query->limitCount, 1) ||
				  (query->limitOffset != NULL && !is_count(query->limitOffset, 0)))
		return false;
	return latest_come_first(root, columns);
}

/* Such a join asks only whether there is a match. */
static bool
is_only_probed(const PlannerInfo *root, const RelOptInfo *top)
{
	ListCell *cell;

	foreach(cell, root->join_info_list)
	{
		const SpecialJoinInfo *join = lfirst(cell);

		if ((join->jointype == JOIN_SEMI || join->jointype == JOIN_ANTI) &&
			bms_is_subset(top->relids, join->syn_righthand))
			return true;
	}
	return false;
}

void
ced_find_only_latest(const CedStep *step)
{
	PlannerInfo *root = step->root;

	if (root->parse->commandType != CMD_SELECT || root->rowMarks != NIL)
		return;
	for (int i = 1; i < root->simple_rel_array_size; i++)
	{
		RelOptInfo *rel = root->simple_rel_array[i];
		Columns columns;

		if (ced_is_our_rel(rel) && ced_rel_info(rel)->table->options.sync == CED_SYNC_ARCHIVE)
			ced_rel_info(rel)->only_latest =
				joins_allow(root, rel, &columns) &&
				(is_only_probed(root, ced_top_rel(root, rel)) || result_allows(root, &columns)) &&
				restrictions_allow(root, rel) && !ced_calls_volatile(root);
	}
}
