/*
 * build.c
 *		Builds the expressions that rewrites need.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/lsyscache.h"

#include "plan/build.h"

Node *
ced_build_int4(int32 value)
{
	return (Node *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(value), false,
							  true);
}

Node *
ced_build_int8(int64 value)
{
	return (Node *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(value), false,
							  true);
}

Node *
ced_build_call(Oid function, List *args)
{
	return (Node *) makeFuncExpr(function, get_func_rettype(function), args, InvalidOid, InvalidOid,
								 COERCE_EXPLICIT_CALL);
}

Node *
ced_build_cast(Node *value, Oid type)
{
	Node *cast = coerce_to_target_type(NULL, value, exprType(value), type, -1, COERCION_EXPLICIT,
									   COERCE_EXPLICIT_CAST, -1);

	Assert(cast != NULL);
	return cast;
}

Node *
ced_build_known(Node *value)
{
	NullTest *test = makeNode(NullTest);

	test->arg = (Expr *) value;
	test->nulltesttype = IS_NOT_NULL;
	test->location = -1;
	return (Node *) test;
}

Node *
ced_build_coalesce(Node *value, Node *otherwise)
{
	CoalesceExpr *choice = makeNode(CoalesceExpr);

	choice->coalescetype = exprType(value);
	choice->args = list_make2(value, otherwise);
	choice->location = -1;
	return (Node *) choice;
}

Node *
ced_build_case(List *branches, Node *otherwise)
{
	CaseExpr *choice = makeNode(CaseExpr);

	Assert(branches != NIL && list_length(branches) % 2 == 0);
	choice->casetype = exprType(lsecond(branches));
	choice->casecollid = exprCollation(lsecond(branches));
	choice->defresult = otherwise != NULL
							? (Expr *) otherwise
							: (Expr *) makeNullConst(choice->casetype, -1, choice->casecollid);
	choice->location = -1;
	for (int i = 0; i < list_length(branches); i += 2)
	{
		CaseWhen *when = makeNode(CaseWhen);

		when->expr = list_nth(branches, i);
		when->result = list_nth(branches, i + 1);
		when->location = -1;
		choice->args = lappend(choice->args, when);
	}
	return (Node *) choice;
}

Aggref *
ced_build_aggregate(Oid function, Oid type, List *args, Expr *filter)
{
	Aggref *aggref = makeNode(Aggref);
	ListCell *cell;

	aggref->aggfnoid = function;
	aggref->aggtype = type;
	aggref->aggfilter = filter;
	aggref->aggstar = args == NIL;
	aggref->aggkind = AGGKIND_NORMAL;
	aggref->aggsplit = AGGSPLIT_SIMPLE;
	aggref->aggno = aggref->aggtransno = aggref->location = -1;
	foreach(cell, args)
	{
		aggref->args =
			lappend(aggref->args,
					makeTargetEntry(lfirst(cell), (AttrNumber) (foreach_current_index(cell) + 1),
									NULL, false));
		aggref->aggargtypes = lappend_oid(aggref->aggargtypes, exprType(lfirst(cell)));
	}
	return aggref;
}
