/*
 * sieve.c
 *		Decides on a sieve, and words its result.
 */
#include "postgres.h"

#include "access/transam.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/typcache.h"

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

Node *
ced_sieve_clause(const Var *column, List *values)
{
	ScalarArrayOpExpr *list = makeNode(ScalarArrayOpExpr);
	NullTest *unknown = makeNode(NullTest);
	const TypeCacheEntry *type = lookup_type_cache(column->vartype, TYPECACHE_EQ_OPR);
	Datum *items = palloc(list_length(values) * sizeof(Datum));
	ArrayType *array;

	for (int i = 0; i < list_length(values); i++)
		items[i] = PointerGetDatum(list_nth(values, i));
	array = construct_array(items, list_length(values), column->vartype, type->typlen,
							type->typbyval, type->typalign);
	list->opno = type->eq_opr;
	list->useOr = true;
	list->inputcollid = column->varcollid;
	list->args = list_make2(unconstify(Var *, column),
							makeConst(get_array_type(column->vartype), -1, column->varcollid, -1,
									  PointerGetDatum(array), false, false));
	unknown->arg = (Expr *) unconstify(Var *, column);
	unknown->nulltesttype = IS_NULL;
	return (Node *) make_orclause(list_make2(list, unknown));
}
