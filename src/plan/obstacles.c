/*
 * obstacles.c
 *		Finds the innermost parts of an expression that do not translate.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "plan/aggregates.h"
#include "plan/collapse.h"
#include "plan/obstacles.h"
#include "plan/plan.h"

typedef struct Search
{
	PlannerInfo *root;
	Index relid;
	List *names;
	int found; /* counts repeated ones too */
} Search;

static void
add(Search *search, char *name)
{
	search->names = list_append_unique(search->names, makeString(name));
	search->found++;
}

static char *
name_operator(Oid opno, List *args)
{
	return psprintf("operator %s on %s", get_opname(opno),
					format_type_be(exprType(linitial(args))));
}

static char *
name_of(Node *node)
{
	const Aggref *aggregate = (Aggref *) node;

	switch (nodeTag(node))
	{
		case T_FuncExpr:
			return psprintf("function %s", get_func_name(((FuncExpr *) node)->funcid));
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
			return name_operator(((OpExpr *) node)->opno, ((OpExpr *) node)->args);
		case T_ScalarArrayOpExpr:
			return name_operator(((ScalarArrayOpExpr *) node)->opno,
								 ((ScalarArrayOpExpr *) node)->args);
		case T_Aggref:
			return psprintf("aggregate %s%s", get_func_name(aggregate->aggfnoid),
							aggregate->aggdistinct != NIL ? " with DISTINCT" : "");
		case T_SubPlan:
		case T_AlternativeSubPlan:
			return "subquery";
		default:
			return psprintf("expression of type %s", format_type_be(exprType(node)));
	}
}

static bool
translates(const Search *search, Node *node)
{
	CedTranslator *t = ced_translator_create(NULL, NULL);
	List *lifted = NIL;
	CedResult result;
	bool is_label;

	node = ced_plan_lift(search->root, search->relid, node, &lifted);
	if (IsA(node, Aggref))
		return ced_translate_aggregate(t, (Aggref *) node, &result);
	return IsA(node, Param) || IsA(node, Const) || ced_translate_expr(t, node) >= 0 ||
		   ced_translate_key(t, node, &is_label) != NULL;
}

static bool
find(Node *node, Search *search)
{
	int before = search->found;

	if (node == NULL || IsA(node, SortGroupClause) || IsA(node, CaseTestExpr))
		return false;
	if (IsA(node, List) || IsA(node, TargetEntry) || IsA(node, CaseWhen) ||
		IsA(node, PlaceHolderVar))
		return expression_tree_walker(node, find, search);
	if (translates(search, node))
		return false;
	if (!IsA(node, SubPlan) && !IsA(node, AlternativeSubPlan))
		expression_tree_walker(node, find, search);
	if (search->found == before)
		add(search, name_of(node));
	return false;
}

static List *
grouping_of(PlannerInfo *root)
{
	const int flags = PVC_INCLUDE_AGGREGATES | PVC_RECURSE_WINDOWFUNCS | PVC_RECURSE_PLACEHOLDERS;
	List *exprs = get_sortgrouplist_exprs(root->parse->groupClause, root->processed_tlist);
	ListCell *cell;

	foreach(cell,
			root->parse->hasAggs
				? pull_var_clause(
					  (Node *) list_make2(root->processed_tlist, root->parse->havingQual), flags)
				: NIL)
		if (IsA(lfirst(cell), Aggref))
			exprs = lappend(exprs, lfirst(cell));
	return exprs;
}

List *
ced_find_obstacles(PlannerInfo *root, RelOptInfo *rel, List *local)
{
	const CedWeights *weights = ced_collapse_find(root, rel);
	Search search = {.root = root, .relid = rel->relid};
	ListCell *cell;

	foreach(cell, local)
		if (restriction_is_securely_promotable(lfirst(cell), rel))
			find((Node *) lfirst_node(RestrictInfo, cell)->clause, &search);
		else
			add(&search, "conditions behind row security");
	if (IS_OTHER_REL(rel))
		search.relid = bms_singleton_member(rel->top_parent_relids);
	foreach(cell, weights != NULL ? weights->uses : grouping_of(root))
		if (bms_is_member((int) search.relid, pull_varnos(root, lfirst(cell))))
			find(lfirst(cell), &search);
	return search.names;
}
