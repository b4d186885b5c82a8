/*
 * paths_limit.c
 *		Spots the queries that need only the first rows of a table or series, in some order.
 *
 * A limit promises no order.  It only tells the scan which rows cannot matter.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/tlist.h"
#include "utils/typcache.h"

#include "plan/paths_limit.h"

bool
ced_sorts_by_type(const PathKey *key, Oid type)
{
	return lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf == key->pk_opfamily;
}

AttrNumber
ced_sorted_column(const RelOptInfo *rel, const PathKey *key)
{
	EquivalenceClass *class = key->pk_eclass;
	ListCell *cell;

	foreach(cell, class->ec_has_volatile ? NIL : rel->reltarget->exprs)
	{
		Var *var = (Var *) ced_strip_relabels(lfirst(cell));

		if (IsA(var, Var) && var->varno == (int) rel->relid && var->varattno > 0 &&
			find_ec_member_matching_expr(class, (Expr *) var, rel->relids) != NULL &&
			ced_equality_is_plain(var->vartype, class->ec_collation) &&
			ced_sorts_by_type(key, var->vartype))
			return var->varattno;
	}
	return InvalidAttrNumber;
}

/* Whether nothing between this scan and the final sort drops, joins or merges rows. */
static bool
feeds_result(const PlannerInfo *root, const RelOptInfo *rel)
{
	const Query *query = root->parse;

	return query->commandType == CMD_SELECT && root->rowMarks == NIL && !query->hasAggs &&
		   query->groupClause == NIL && query->groupingSets == NIL && !root->hasHavingQual &&
		   !query->hasWindowFuncs && !query->hasTargetSRFs &&
		   bms_equal(root->all_baserels,
					 rel->top_parent_relids != NULL ? rel->top_parent_relids : rel->relids);
}

static List *
limit_terms(const Query *query)
{
	List *terms;

	if (query->limitCount == NULL)
		return NIL;
	terms = list_make1(query->limitCount);
	if (query->limitOffset != NULL)
		terms = lappend(terms, query->limitOffset);
	return contain_volatile_functions((Node *) terms) || contain_subplans((Node *) terms) ? NIL
																						  : terms;
}

/* The expression of a sort key, if the engine computes it as a number that sorts alike. */
static Node *
sorted_number(PlannerInfo *root, RelOptInfo *rel, const PathKey *key)
{
	CedTranslator *t = ced_translator_create(((CedRelInfo *) rel->fdw_private)->table, NULL);
	const EquivalenceMember *member =
		key->pk_eclass->ec_has_volatile
			? NULL
			: find_computable_ec_member(root, key->pk_eclass, rel->reltarget->exprs, rel->relids,
										false);
	List *lifted = NIL;
	Oid type;
	int expr;

	if (member == NULL)
		return NULL;
	type = exprType((Node *) member->em_expr);
	if (!ced_sorts_by_type(key, type))
		return NULL;
	type = ced_stored_type(type);
	if (ced_type_kind(type) == CED_BYTES && type != NUMERICOID)
		return NULL;
	expr =
		ced_translate_expr(t, ced_plan_lift(root, rel->relid, (Node *) member->em_expr, &lifted));
	return expr >= 0 && ced_type_kind(ced_translated(t, expr)->type) != CED_BYTES
			   ? (Node *) member->em_expr
			   : NULL;
}

void
ced_find_limit(PlannerInfo *root, RelOptInfo *rel, CedPlan *plan)
{
	const CedTable *table = ((CedRelInfo *) rel->fdw_private)->table;
	List *order = list_difference_ptr(root->sort_pathkeys, root->distinct_pathkeys);
	bool distinct = root->parse->distinctClause != NIL;
	List *series = NIL;
	ListCell *cell;

	if (!feeds_result(root, rel) || (order == NIL && !distinct) ||
		(distinct && root->distinct_pathkeys == NIL &&
		 !grouping_is_sortable(root->parse->distinctClause)))
		return;
	if (order != NIL &&
		ced_sorted_column(rel, linitial(order)) != ced_table_time_column(table)->attnum)
	{
		if (distinct || limit_terms(root->parse) == NIL)
			return;
		plan->limit_key = sorted_number(root, rel, linitial(order));
		plan->nulls_first = linitial_node(PathKey, order)->pk_nulls_first;
		if (plan->limit_key == NULL)
			return;
	}
	foreach(cell, root->distinct_pathkeys)
		series = list_append_unique_int(series, ced_sorted_column(rel, lfirst(cell)));
	if (list_member_int(series, InvalidAttrNumber) ||
		list_member_int(series, ced_table_time_column(table)->attnum))
		return;

	plan->limit_series = series;
	plan->limit = distinct ? list_make1(makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
												  Int64GetDatum(1), false, true))
						   : limit_terms(root->parse);
	plan->newest_first = order == NIL || ced_pathkey_descends(linitial_node(PathKey, order));
	plan->keep_ties = list_length(order) > 1 || root->parse->limitOption == LIMIT_OPTION_WITH_TIES;
}
