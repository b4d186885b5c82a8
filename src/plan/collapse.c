/*
 * collapse.c
 *		Chooses the table whose rows may be collapsed, and rewrites the query for it.
 *
 * This happens when the planner first opens that table: views and subqueries have
 * been pulled up by then, and nothing has yet been derived from the select list.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/plancat.h"
#include "optimizer/prep.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "plan/collapse.h"
#include "plan/partitions.h"
#include "plan/paths_grouped.h"
#include "server/settings.h"

typedef struct Rewrite
{
	CedWeights *weights;
	List *aggregates;
	List *replacements;
} Rewrite;

static get_relation_info_hook_type next_hook;

/* Core makes no relation of this kind for the relids of a table that is no partition. */
static RelOptInfo *
keeper_of(PlannerInfo *root, Relids table)
{
	return fetch_upper_rel(root, UPPERREL_PARTIAL_GROUP_AGG, table);
}

/* Appends a CedWeights for each of our tables whose rows the joins count. */
static List *
find_tables(PlannerInfo *root, Node *node, Relids nulling_joins, List *found)
{
	ListCell *cell;

	if (IsA(node, JoinExpr))
	{
		const JoinExpr *join = (JoinExpr *) node;
		Relids nulled = bms_add_member(bms_copy(nulling_joins), join->rtindex);

		found = find_tables(root, join->larg, join->jointype == JOIN_FULL ? nulled : nulling_joins,
							found);
		if (join->jointype != JOIN_SEMI && join->jointype != JOIN_ANTI)
			found = find_tables(root, join->rarg,
								join->jointype == JOIN_INNER ? nulling_joins : nulled, found);
	}
	else if (IsA(node, FromExpr))
	{
		foreach(cell, ((FromExpr *) node)->fromlist)
			found = find_tables(root, lfirst(cell), nulling_joins, found);
	}
	else
	{
		Index relid = castNode(RangeTblRef, node)->rtindex;
		const RangeTblEntry *entry = planner_rt_fetch(relid, root);
		CedWeights table = {.root = root, .relid = relid, .nulling_joins = nulling_joins};

		if (entry->rtekind == RTE_RELATION && ced_has_segments(entry->relid))
			found = lappend(found, memcpy(palloc(sizeof(table)), &table, sizeof(table)));
	}
	return found;
}

/* Weights do not multiply, so only one table gets them: preferably one that is aggregated. */
static CedWeights *
choose_table(PlannerInfo *root, List *aggregates)
{
	List *tables = find_tables(root, (Node *) root->parse->jointree, NULL, NIL);
	Relids aggregated = tables != NIL ? pull_varnos(root, (Node *) aggregates) : NULL;
	ListCell *cell;

	foreach(cell, tables)
		if (bms_is_member((int) ((CedWeights *) lfirst(cell))->relid, aggregated))
			return lfirst(cell);
	return tables != NIL ? linitial(tables) : NULL;
}

static bool
collect_aggregates(Node *node, List **found)
{
	if (node == NULL)
		return false;
	if (IsA(node, Aggref))
	{
		*found = list_append_unique(*found, node);
		return false;
	}

	/* The planner may already have copied such a call into a condition that ends the window. */
	if (IsA(node, WindowFunc) && OidIsValid(get_func_support(((WindowFunc *) node)->winfnoid)) &&
		contain_agg_clause(node))
		return true;
	return expression_tree_walker(node, collect_aggregates, found);
}

/* A volatile function is called once for each row, so it would notice. */
static bool
calls_volatile(PlannerInfo *root)
{
	ListCell *cell;

	foreach(cell, root->glob->subroots)
		if (lfirst(cell) != NULL &&
			contain_volatile_functions((Node *) lfirst_node(PlannerInfo, cell)->parse))
			return true;
	return contain_volatile_functions((Node *) root->parse);
}

static Node *
replace_aggregates(Node *node, Rewrite *rewrite)
{
	if (node != NULL && IsA(node, Aggref))
	{
		int i = 0;

		while (!equal(list_nth(rewrite->aggregates, i), node))
			i++;
		return copyObject((Node *) list_nth(rewrite->replacements, i));
	}

	/* The planner holds pointers to these. */
	if (node != NULL && IsA(node, WindowFunc))
	{
		WindowFunc *call = (WindowFunc *) node;

		call->args = (List *) replace_aggregates((Node *) call->args, rewrite);
		call->aggfilter = (Expr *) replace_aggregates((Node *) call->aggfilter, rewrite);
		return node;
	}
	return expression_tree_mutator(node, replace_aggregates, rewrite);
}

static bool
rewrite_aggregates(PlannerInfo *root, Rewrite *rewrite)
{
	ListCell *cell;

	foreach(cell, rewrite->aggregates)
		rewrite->replacements =
			lappend(rewrite->replacements, ced_weigh_aggregate(rewrite->weights, lfirst(cell)));
	if (list_member_ptr(rewrite->replacements, NULL))
		return false;
	foreach(cell, root->processed_tlist)
	{
		TargetEntry *entry = lfirst(cell);

		if (contain_agg_clause((Node *) entry->expr))
			entry->expr = (Expr *) replace_aggregates((Node *) entry->expr, rewrite);
	}
	root->parse->havingQual = replace_aggregates(root->parse->havingQual, rewrite);

	root->agginfos = root->aggtransinfos = NIL;
	root->numOrderedAggs = 0;
	root->hasNonPartialAggs = root->hasNonSerialAggs = false;
	preprocess_aggrefs(root, (Node *) root->processed_tlist);
	preprocess_aggrefs(root, root->parse->havingQual);
	return true;
}

static bool
is_grouped(const Query *query)
{
	return query->hasAggs || query->groupClause != NIL;
}

static bool
may_collapse(PlannerInfo *root)
{
	const Query *query = root->parse;

	return ced_enable_join_pushdown && query->commandType == CMD_SELECT && root->rowMarks == NIL;
}

/* No two rows of a series have the same time, or hardly. */
static bool
groups_by_time(List *keys, const RelOptInfo *rel, const RangeTblEntry *entry)
{
	CedTable *table;
	ListCell *cell;

	if (entry->inh)
		return false;
	table = ced_table_open(entry->relid, NoLock);
	ced_table_close(table);
	foreach(cell, keys)
	{
		const Var *var = lfirst(cell);

		if (IsA(var, Var) && var->varno == (int) rel->relid &&
			var->varattno == ced_table_time_column(table)->attnum)
			return true;
	}
	return false;
}

static void
prepare(PlannerInfo *root, RelOptInfo *rel)
{
	const Query *query = root->parse;
	Rewrite rewrite = {0};
	List *keys;

	if (is_grouped(query))
		keys = get_sortgrouplist_exprs(query->groupClause, root->processed_tlist);
	else if (query->distinctClause != NIL && !query->hasDistinctOn && !query->hasWindowFuncs)
		keys = get_tlist_exprs(root->processed_tlist, true);
	else
		return;

	/* A plan for min() and max() that is there already expects the aggregates as they are. */
	if (fetch_upper_rel(root, UPPERREL_GROUP_AGG, NULL)->pathlist != NIL ||
		collect_aggregates((Node *) list_make2(root->processed_tlist, query->havingQual),
						   &rewrite.aggregates))
		return;
	rewrite.weights = choose_table(root, rewrite.aggregates);
	if (rewrite.weights == NULL || rewrite.weights->relid != rel->relid ||
		(is_grouped(query) && ced_grouping_will_fit(root, rel)) ||
		groups_by_time(keys, rel, planner_rt_fetch(rel->relid, root)) || calls_volatile(root))
		return;
	rewrite.weights->uses = keys;
	if (rewrite_aggregates(root, &rewrite))
		keeper_of(root, rel->relids)->fdw_private = rewrite.weights;
}

static void
at_relation_info(PlannerInfo *root, Oid relid, bool is_parent, RelOptInfo *rel)
{
	char kind = planner_rt_fetch(rel->relid, root)->relkind;

	if (next_hook != NULL)
		next_hook(root, relid, is_parent, rel);
	if ((kind == RELKIND_FOREIGN_TABLE || kind == RELKIND_PARTITIONED_TABLE) &&
		rel->reloptkind == RELOPT_BASEREL && may_collapse(root))
		prepare(root, rel);
}

void
ced_collapse_init(void)
{
	next_hook = get_relation_info_hook;
	get_relation_info_hook = at_relation_info;
}

const CedWeights *
ced_collapse_find(PlannerInfo *root, RelOptInfo *rel)
{
	static const CedWeights nothing = {0};
	Relids table = IS_OTHER_REL(rel) ? rel->top_parent_relids : rel->relids;
	ListCell *cell;

	if (!may_collapse(root))
		return NULL;

	/* These joins ask only whether there is a match. */
	foreach(cell, root->join_info_list)
	{
		const SpecialJoinInfo *join = lfirst(cell);

		if ((join->jointype == JOIN_SEMI || join->jointype == JOIN_ANTI) &&
			bms_is_subset(table, join->syn_righthand))
			return calls_volatile(root) ? NULL : &nothing;
	}
	return root->upper_rels[UPPERREL_PARTIAL_GROUP_AGG] != NIL ? keeper_of(root, table)->fdw_private
															   : NULL;
}
