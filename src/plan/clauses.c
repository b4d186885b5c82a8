/*
 * clauses.c
 *		Sorts the conditions on a table into those for the engine and those for PostgreSQL.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "optimizer/restrictinfo.h"

#include "plan/clauses.h"

bool
ced_can_push(PlannerInfo *root, RelOptInfo *rel, RestrictInfo *clause, bool *can_fail)
{
	CedTranslator *t = ced_translator_create(((CedRelInfo *) rel->fdw_private)->table, NULL);
	List *lifted = NIL;
	bool pushed = restriction_is_securely_promotable(clause, rel) &&
				  ced_translate_predicate(
					  t, ced_plan_lift(root, rel->relid, (Node *) clause->clause, &lifted)) >= 0;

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
