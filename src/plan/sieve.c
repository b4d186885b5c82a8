/*
 * sieve.c
 *		Decides on a sieve.
 */
#include "postgres.h"

#include "access/transam.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "exec/operator.h"
#include "plan/sieve.h"

/* Each value must stand for this many rows. */
#define LEAST_GAIN 20

static bool
is_foreign(Oid function, void *unused)
{
	return function >= FirstGenbkiObjectId;
}

/* A user's function may claim to be immutable, and yet notice how often it is called. */
static bool
calls_foreign_code(Node *node, void *unused)
{
	return node != NULL &&
		   (IsA(node, CoerceToDomain) || check_functions_in_node(node, is_foreign, NULL) ||
			expression_tree_walker(node, calls_foreign_code, NULL));
}

Var *
ced_sieve_column(PlannerInfo *root, RelOptInfo *rel, List *local)
{
	Node *clauses = (Node *) extract_actual_clauses(local, false);
	List *columns = list_union(NIL, pull_var_clause(clauses, PVC_INCLUDE_PLACEHOLDERS));
	Var *column = list_length(columns) == 1 ? linitial(columns) : NULL;
	VariableStatData statistics;
	bool is_default;
	double values;
	ListCell *cell;

	if (column == NULL || !IsA(column, Var) || column->varattno <= 0 ||
		ced_type_kind(ced_stored_type(column->vartype)) != CED_BYTES ||
		getBaseType(column->vartype) != column->vartype ||
		!ced_equality_is_plain(column->vartype, column->varcollid) || contain_subplans(clauses) ||
		contain_mutable_functions(clauses) || calls_foreign_code(clauses, NULL))
		return NULL;
	foreach(cell, local)
		if (!restriction_is_securely_promotable(lfirst(cell), rel))
			return NULL;
	examine_variable(root, (Node *) column, 0, &statistics);
	values = get_variable_numdistinct(&statistics, &is_default);
	ReleaseVariableStats(statistics);
	return !is_default && values <= CED_MAX_SIEVE &&
				   values * LEAST_GAIN <= ((CedRelInfo *) rel->fdw_private)->rows
			   ? column
			   : NULL;
}
