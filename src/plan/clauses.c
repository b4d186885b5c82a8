/*
 * clauses.c
 *		Sorts the conditions on a table into those for the engine and those for
 *		PostgreSQL, and names what stood in the way.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "plan/aggregates.h"
#include "plan/clauses.h"
#include "plan/weights.h"

bool
ced_can_push(PlannerInfo *root, RelOptInfo *rel, RestrictInfo *clause, bool *can_fail)
{
	CedTranslator *t = ced_trial(rel);
	bool pushed = restriction_is_securely_promotable(clause, rel) &&
				  ced_translate_predicate(t, ced_trial_form(root, rel, clause->clause)) >= 0;

	*can_fail = t->can_fail;
	return pushed;
}

/* Cheapest first, and otherwise as written: the order in which core would test them. */
static List *
insert_by_cost(PlannerInfo *root, List *clauses, RestrictInfo *clause)
{
	int place = list_length(clauses);
	QualCost own;

	cost_qual_eval_node(&own, (Node *) clause, root);
	while (place > 0 &&
		   list_nth_node(RestrictInfo, clauses, place - 1)->eval_cost.per_tuple > own.per_tuple)
		place--;
	return list_insert_nth(clauses, place, clause);
}

CedClauses
ced_split_clauses(PlannerInfo *root, RelOptInfo *rel, List *clauses)
{
	CedClauses split = {NIL, NIL};
	List *fallible = NIL;
	ListCell *cell;

	foreach(cell, clauses)
	{
		bool can_fail;

		if (!ced_can_push(root, rel, lfirst(cell), &can_fail))
			split.local = lappend(split.local, lfirst(cell));
		else if (can_fail)
			fallible = insert_by_cost(root, fallible, lfirst(cell));
		else
			split.pushed = lappend(split.pushed, lfirst(cell));
	}

	/* A clause that stays behind may be what keeps another from dividing by zero. */
	if (split.local == NIL)
		split.pushed = list_concat(split.pushed, fallible);
	else
		split.local = list_difference_ptr(clauses, split.pushed);
	return split;
}

/* For the innermost parts of an expression that do not translate */
typedef struct Search
{
	PlannerInfo *root;
	RelOptInfo *rel;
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
	CedResult result;
	bool is_label;

	node = ced_trial_form(search->root, search->rel, node);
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
	const CedWeights *weights = ced_rel_info(rel)->weights;
	Search search = {.root = root, .rel = rel};
	ListCell *cell;

	foreach(cell, local)
		if (restriction_is_securely_promotable(lfirst(cell), rel))
			find((Node *) lfirst_node(RestrictInfo, cell)->clause, &search);
		else
			add(&search, "conditions behind row security");
	search.rel = ced_top_rel(root, rel);
	foreach(cell, weights != NULL ? weights->uses : grouping_of(root))
		if (bms_is_member((int) search.rel->relid, pull_varnos(root, lfirst(cell))))
			find(lfirst(cell), &search);
	return search.names;
}
