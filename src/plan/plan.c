/*
 * plan.c
 *		Stores a CedPlan as nodes, which a cached or parallel plan can copy.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "plan/plan.h"

typedef struct Lifting
{
	PlannerInfo *root;
	Index relid;
	List *lifted;
	List *guards;	/* conditions, each of which makes the current node irrelevant */
	bool in_branch; /* it is in a part of a CASE or COALESCE that only some rows reach */
} Lifting;

List *
ced_order_key_pack(CedOrderKey key)
{
	return list_make4_int(key.attnum, (int) key.collation, key.descends, key.nulls_first);
}

CedOrderKey
ced_order_key_unpack(const List *packed)
{
	return (CedOrderKey){(AttrNumber) list_nth_int(packed, 0), (Oid) list_nth_int(packed, 1),
						 list_nth_int(packed, 2), list_nth_int(packed, 3)};
}

/* The members of a CedPlan that point to nodes */
static const size_t node_members[] = {offsetof(CedPlan, quals),		offsetof(CedPlan, outputs),
									  offsetof(CedPlan, keys),		offsetof(CedPlan, aggregates),
									  offsetof(CedPlan, limit),		offsetof(CedPlan, limit_series),
									  offsetof(CedPlan, limit_key), offsetof(CedPlan, order),
									  offsetof(CedPlan, sieve),		offsetof(CedPlan, obstacles)};

#define NODE_MEMBER(plan, i) (*(Node **) ((char *) (plan) + node_members[i]))

/* Those members, and then a constant with the bytes of all the others. */
List *
ced_plan_pack(const CedPlan *plan)
{
	CedPlan *rest = memcpy(palloc(sizeof(CedPlan)), plan, sizeof(CedPlan));
	List *packed = NIL;

	for (size_t i = 0; i < lengthof(node_members); i++)
	{
		packed = lappend(packed, NODE_MEMBER(rest, i));
		NODE_MEMBER(rest, i) = NULL;
	}
	return lappend(packed, makeConst(INTERNALOID, -1, InvalidOid, sizeof(CedPlan),
									 PointerGetDatum(rest), false, false));
}

CedPlan *
ced_plan_unpack(List *packed)
{
	CedPlan *plan = palloc(sizeof(CedPlan));

	*plan = *(CedPlan *) DatumGetPointer(llast_node(Const, packed)->constvalue);
	for (size_t i = 0; i < lengthof(node_members); i++)
		NODE_MEMBER(plan, i) = list_nth(packed, (int) i);
	return plan;
}

/* Whether the node reads the value that a CASE or a cast of an array around it supplies. */
static bool
has_open_test(Node *node, void *unused)
{
	if (node == NULL || IsA(node, CaseTestExpr))
		return node != NULL;
	if (IsA(node, CaseExpr) && ((CaseExpr *) node)->arg != NULL)
		return has_open_test((Node *) ((CaseExpr *) node)->arg, NULL);
	if (IsA(node, ArrayCoerceExpr))
		return has_open_test((Node *) ((ArrayCoerceExpr *) node)->arg, NULL);
	return expression_tree_walker(node, has_open_test, NULL);
}

static bool
is_constant_in_scan(const Lifting *lifting, Node *node)
{
	return !IsA(node, CaseWhen) &&
		   !bms_is_member((int) lifting->relid, pull_varnos(lifting->root, node)) &&
		   !contain_volatile_functions(node) && !contain_subplans(node) &&
		   !expression_returns_set(node) && !has_open_test(node, NULL);
}

/* Whether asking for a parameter's value may run a subquery. */
static bool
runs_subquery(const PlannerInfo *root, const Node *node)
{
	const Param *param = (const Param *) node;
	ListCell *cell;

	for (; root != NULL && IsA(node, Param) && param->paramkind == PARAM_EXEC;
		 root = root->parent_root)
		foreach(cell, root->init_plans)
			if (list_member_int(lfirst_node(SubPlan, cell)->setParam, param->paramid))
				return true;
	return false;
}

static bool
is_about_time(Oid type)
{
	return type == TIMESTAMPTZOID || type == TIMESTAMPOID || type == DATEOID || type == INTERVALOID;
}

/* Sums such as now() - '1 hour' count as safe: they overflow only after millennia. */
static bool
function_may_fail(Oid function, void *node)
{
	return !get_func_leakproof(function) &&
		   (function >= FirstGenbkiObjectId || !is_about_time(exprType(node)) ||
			(IsA(node, FuncExpr) && ((FuncExpr *) node)->args != NIL &&
			 !is_about_time(exprType(llast(((FuncExpr *) node)->args)))));
}

static bool
may_fail(Node *node, PlannerInfo *root)
{
	if (node == NULL)
		return false;
	return runs_subquery(root, node) || IsA(node, CoerceViaIO) || IsA(node, CoerceToDomain) ||
		   check_functions_in_node(node, function_may_fail, node) ||
		   expression_tree_walker(node, may_fail, root);
}

/* A lifted expression is computed up front, and must not fail if it would never be reached. */
static Node *
guarded(Node *node, const Lifting *lifting)
{
	CaseExpr *choice;
	ListCell *cell;

	if (lifting->guards == NIL || IsA(node, Var) ||
		(IsA(node, Param) && !runs_subquery(lifting->root, node)))
		return node;
	choice = makeNode(CaseExpr);
	choice->casetype = exprType(node);
	choice->casecollid = exprCollation(node);
	choice->defresult = (Expr *) node;
	choice->location = -1;
	foreach(cell, lifting->guards)
	{
		CaseWhen *when = makeNode(CaseWhen);

		when->expr = (Expr *) copyObject(lfirst_node(BooleanTest, cell));
		when->result = (Expr *) makeNullConst(choice->casetype, -1, choice->casecollid);
		when->location = -1;
		choice->args = lappend(choice->args, when);
	}
	return (Node *) choice;
}

static Node *lift(Node *node, Lifting *lifting);

static void
add_guard(Lifting *lifting, Expr *condition, BoolTestType decisive)
{
	BooleanTest *guard = makeNode(BooleanTest);

	guard->arg = condition;
	guard->booltesttype = decisive;
	guard->location = -1;
	lifting->guards = lappend(list_copy(lifting->guards), guard);
}

static Node *
replace_test(Node *node, Node *value)
{
	if (!has_open_test(node, NULL))
		return node;
	return IsA(node, CaseTestExpr) ? value : expression_tree_mutator(node, replace_test, value);
}

Node *
ced_spell_out_case(const CaseExpr *choice)
{
	CaseExpr *result = memcpy(makeNode(CaseExpr), choice, sizeof(CaseExpr));

	result->arg = NULL;
	result->args = NIL;
	foreach_ptr(CaseWhen, original, choice->args)
	{
		CaseWhen *when = memcpy(makeNode(CaseWhen), original, sizeof(CaseWhen));

		if (choice->arg != NULL)
			when->expr = (Expr *) replace_test((Node *) when->expr, (Node *) choice->arg);
		result->args = lappend(result->args, when);
	}
	return (Node *) result;
}

static Node *
lift_case(const CaseExpr *choice, Lifting *lifting)
{
	CaseExpr *result = (CaseExpr *) ced_spell_out_case(choice);
	List *outer_guards = lifting->guards;
	bool in_branch = lifting->in_branch;

	foreach_ptr(CaseWhen, when, result->args)
	{
		Expr *condition = when->expr;
		List *before = lifting->guards;

		when->expr = (Expr *) lift((Node *) condition, lifting);
		if (IsA(when->expr, Param))
			add_guard(lifting, condition, IS_NOT_TRUE);
		else
			lifting->in_branch = true;
		when->result = (Expr *) lift((Node *) when->result, lifting);
		lifting->guards = before;
		if (IsA(when->expr, Param))
			add_guard(lifting, condition, IS_TRUE);
	}
	result->defresult = (Expr *) lift((Node *) choice->defresult, lifting);
	lifting->guards = outer_guards;
	lifting->in_branch = in_branch;
	return (Node *) result;
}

static Node *
lift_coalesce(const CoalesceExpr *choice, Lifting *lifting)
{
	CoalesceExpr *result = memcpy(makeNode(CoalesceExpr), choice, sizeof(CoalesceExpr));
	bool in_branch = lifting->in_branch;
	ListCell *cell;

	result->args = NIL;
	foreach(cell, choice->args)
	{
		result->args = lappend(result->args, lift(lfirst(cell), lifting));
		lifting->in_branch = true;
	}
	lifting->in_branch = in_branch;
	return (Node *) result;
}

/* Stands for a value that cannot be had.  The translator refuses it. */
static Node *
unavailable(const Node *node)
{
	CaseTestExpr *stub = makeNode(CaseTestExpr);

	stub->typeId = exprType(node);
	stub->typeMod = exprTypmod(node);
	stub->collation = exprCollation(node);
	return (Node *) stub;
}

/* The arguments of AND or OR, where one that is constant and "decisive" ends the evaluation. */
static List *
lift_in_order(List *args, BoolTestType decisive, Lifting *lifting)
{
	List *outer_guards = lifting->guards;
	List *result = NIL;
	ListCell *cell;

	foreach(cell, args)
	{
		Node *arg = lift(lfirst(cell), lifting);

		result = lappend(result, arg);
		if (IsA(arg, Param) && exprType(arg) == BOOLOID)
			add_guard(lifting, lfirst(cell), decisive);
	}
	lifting->guards = outer_guards;
	return result;
}

static Node *
lift(Node *node, Lifting *lifting)
{
	Param *param;

	if (node == NULL || IsA(node, Const) || IsA(node, SortGroupClause))
		return node;
	if (IsA(node, List) || IsA(node, TargetEntry) || IsA(node, Aggref))
		return expression_tree_mutator(node, lift, lifting);

	/* What may fail in a branch is left to the engine, which computes it for the rows that take it.
	 */
	if (!is_constant_in_scan(lifting, node) ||
		(lifting->in_branch && may_fail(node, lifting->root)))
	{
		/* The translator will refuse any other node, whatever is in it. */
		bool known = IsA(node, OpExpr) || IsA(node, FuncExpr) || IsA(node, BoolExpr) ||
					 IsA(node, ScalarArrayOpExpr) || IsA(node, NullTest) ||
					 IsA(node, BooleanTest) || IsA(node, RelabelType) || IsA(node, MinMaxExpr) ||
					 IsA(node, NullIfExpr) || IsA(node, DistinctExpr) ||
					 IsA(node, RowCompareExpr) || IsA(node, CoerceViaIO);

		if (IsA(node, CaseExpr))
			return lift_case((CaseExpr *) node, lifting);
		if (IsA(node, CoalesceExpr))
			return lift_coalesce((CoalesceExpr *) node, lifting);
		if (IsA(node, Param))
			return unavailable(node);
		if (is_andclause(node) || is_orclause(node))
			return (Node *) makeBoolExpr(((BoolExpr *) node)->boolop,
										 lift_in_order(((BoolExpr *) node)->args,
													   is_orclause(node) ? IS_TRUE : IS_FALSE,
													   lifting),
										 -1);
		return known ? expression_tree_mutator(node, lift, lifting) : node;
	}

	param = makeNode(Param);
	param->paramkind = PARAM_EXTERN;
	param->paramid = list_length(lifting->lifted);
	param->paramtype = exprType(node);
	param->paramtypmod = exprTypmod(node);
	param->paramcollid = exprCollation(node);
	param->location = -1;
	lifting->lifted = lappend(lifting->lifted, guarded(node, lifting));
	return (Node *) param;
}

Node *
ced_plan_lift(PlannerInfo *root, Index relid, Node *node, List **lifted)
{
	Lifting lifting = {.root = root, .relid = relid, .lifted = *lifted};
	Node *result = node != NULL && IsA(node, List)
					   ? (Node *) lift_in_order((List *) node, IS_NOT_TRUE, &lifting)
					   : lift(node, &lifting);

	*lifted = lifting.lifted;
	return result;
}

static Node *
unlift(Node *node, Lifting *lifting)
{
	if (node != NULL && IsA(node, Param))
		return list_nth(lifting->lifted, ((Param *) node)->paramid);
	if (node != NULL && IsA(node, Var))
	{
		Var *column = (Var *) copyObject(node);

		column->varno = (int) lifting->relid;
		return (Node *) column;
	}
	return expression_tree_mutator(node, unlift, lifting);
}

Node *
ced_plan_unlift(Node *node, List *lifted, Index relid)
{
	return unlift(node, &(Lifting){.relid = relid, .lifted = lifted});
}
