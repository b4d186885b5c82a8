/*
 * weights.c
 *		Each aggregate in terms of partial aggregates and weights.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_statistic.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/placeholder.h"
#include "parser/parse_func.h"
#include "parser/parse_oper.h"
#include "parser/parsetree.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "plan/aggregates.h"
#include "plan/build.h"
#include "plan/plan.h"
#include "plan/weights.h"

/* With more values than this in a column, a group rarely has each often enough. */
#define FEW_VALUES 2000

/* One call of an aggregate */
typedef struct Call
{
	CedWeights *weights;
	const Aggref *aggref;
	const char *name;
	CedFinish finish; /* CED_FINISH_NULL if the engine has no such aggregate */
	Node *value;	  /* the first argument, if any */
	Expr *filter;
} Call;

static Aggref *
builtin(const char *name, Node *arg, Expr *filter)
{
	Oid type = arg != NULL ? exprType(arg) : InvalidOid;
	Oid function = LookupFuncName(list_make2(makeString("pg_catalog"), makeString(pstrdup(name))),
								  arg != NULL, &type, false);

	return ced_build_aggregate(function, get_func_rettype(function),
							   arg != NULL ? list_make1(arg) : NIL, filter);
}

/* InvalidOid if the user may not run it, since core checks that as if the user had named it. */
static Oid
own_function(const Call *call, const char *name, int ntypes, const Oid *types)
{
	Oid function = GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
								   PointerGetDatum(buildoidvector(types, ntypes)),
								   ObjectIdGetDatum(get_namespace_oid("ced", true)));

	call->weights->root->glob->dependsOnRole = true;
	return OidIsValid(function) && ced_function_aclcheck(function) == ACLCHECK_OK ? function
																				  : InvalidOid;
}

static Node *
placeholder_for(CedWeights *weights, Aggref *aggregate, Relids others)
{
	CedPartial *partial;
	ListCell *cell;

	foreach(cell, weights->partials)
	{
		partial = lfirst(cell);
		if (equal(partial->aggregate, aggregate) && bms_equal(partial->others, others))
			return (Node *) copyObject(partial->placeholder);
	}
	Assert(!bms_overlap(others, weights->rel->relids));
	partial = palloc(sizeof(CedPartial));
	partial->aggregate = aggregate;
	partial->others = others;
	partial->placeholder = make_placeholder_expr(
		weights->root, (Expr *) makeNullConst(aggregate->aggtype, -1, aggregate->aggcollid),
		bms_copy(weights->rel->relids));
	ced_set_nulling_joins(partial->placeholder, weights->nulling_joins);
	weights->partials = lappend(weights->partials, partial);
	return (Node *) copyObject(partial->placeholder);
}

/* It is NULL exactly if the partials with these "others" are not supplied. */
static Node *
row_count(CedWeights *weights, Relids others)
{
	return placeholder_for(weights, builtin("count", NULL, NULL), others);
}

static Node *
weight(const Call *call, Oid type)
{
	return ced_build_cast(ced_build_coalesce(row_count(call->weights, NULL), ced_build_int8(1)),
						  type);
}

/*
 * Whether a scan could compute the aggregate, given the columns of "others".  It
 * would evaluate the expressions on those also for rows that join with nothing.
 */
static bool
can_supply(const CedWeights *weights, Aggref *aggregate, List *inputs, Relids *others)
{
	List *lifted = NIL;
	CedResult ignored;
	ListCell *cell;

	*others = NULL;
	foreach(cell, pull_var_clause((Node *) inputs, PVC_INCLUDE_PLACEHOLDERS))
	{
		if (!IsA(lfirst(cell), Var))
			return false;
		*others = bms_add_member(*others, lfirst_node(Var, cell)->varno);
	}
	if (!bms_is_member((int) weights->rel->relid, *others))
		return false;
	*others = bms_del_member(*others, (int) weights->rel->relid);
	aggregate =
		(Aggref *) ced_plan_lift(weights->root, weights->rel->relid, (Node *) aggregate, &lifted);
	return !contain_leaked_vars((Node *) lifted) &&
		   ced_translate_aggregate(ced_translator_create(NULL, NULL), aggregate, &ignored);
}

/*
 * The partial aggregate if the row carries it, and otherwise "each" if it passes the
 * filter.  "each" reads only the partial's first argument.
 */
static Node *
term(const Call *call, Aggref *partial, Node *each)
{
	CedWeights *weights = call->weights;
	List *inputs = list_make2(partial->args, partial->aggfilter);
	List *branches = NIL;
	Relids others;

	if (can_supply(weights, partial, inputs, &others))
		branches = list_make2(ced_build_known(row_count(weights, others)),
							  placeholder_for(weights, partial, others));
	else
		weights->uses = list_concat(
			weights->uses,
			list_make2(partial->args != NIL ? linitial(partial->args) : NULL, call->filter));
	if (call->filter != NULL)
		return ced_build_case(list_concat(branches, list_make2(call->filter, each)), NULL);
	return branches != NIL ? ced_build_case(branches, each) : each;
}

static Node *
weigh_count(const Call *call)
{
	Node *each = weight(call, INT8OID);
	Aggref *partial = builtin("count", NULL, call->filter);

	if (call->value != NULL)
	{
		each = ced_build_case(list_make2(ced_build_known(call->value), each), NULL);
		partial = ced_build_aggregate(F_COUNT_ANY, INT8OID, list_make1(call->value), call->filter);
	}
	return ced_build_coalesce(
		ced_build_cast((Node *) builtin("sum", term(call, partial, each), NULL), INT8OID),
		ced_build_int8(0));
}

/* The type in which values of a type are added up; InvalidOid unless they are numbers. */
static Oid
sum_type(Oid type)
{
	switch (type)
	{
		case INT2OID:
		case INT4OID:
			return INT8OID;
		case INT8OID:
		case NUMERICOID:
			return NUMERICOID;
		case FLOAT4OID:
		case FLOAT8OID:
			return FLOAT8OID;
		default:
			return InvalidOid;
	}
}

/* An operator, since the translator knows arithmetic by those. */
static Node *
product(Node *a, Node *b)
{
	Oid type = exprType(a);
	Oid times = OpernameGetOprid(list_make2(makeString("pg_catalog"), makeString("*")), type, type);
	Expr *result =
		make_opclause(times, type, false, (Expr *) a, (Expr *) b, InvalidOid, InvalidOid);

	set_opfuncid((OpExpr *) result);
	return (Node *) result;
}

/* "scanned" is "value" in the form that the engine takes. */
static Node *
weighted_sum(const Call *call, Node *scanned, Node *value)
{
	Oid type = sum_type(exprType(scanned));
	Aggref *partial = builtin("sum", scanned, call->filter);

	partial->aggtype = type;
	return (Node *) builtin(
		"sum", term(call, partial, product(ced_build_cast(value, type), weight(call, type))), NULL);
}

static Node *
weigh_sum(const Call *call)
{
	/* As in ced_translate_aggregate() */
	if (call->aggref->aggtype == FLOAT4OID)
		return NULL;
	return ced_build_cast(weighted_sum(call, call->value, call->value), call->aggref->aggtype);
}

/* PostgreSQL's sum for a mean starts at 0, so it is never -0. */
static Node *
plus_zero(Node *sum)
{
	return ced_call2(F_FLOAT8PL, sum, ced_build_cast(ced_build_int4(0), FLOAT8OID));
}

/* Applies one of PostgreSQL's final functions to the states that aggregate "scanned" has. */
static Node *
weigh_moments(const Call *call, const char *scanned, Oid final)
{
	Oid combine = own_function(call, "combine_moments", 1, (Oid[]){FLOAT8ARRAYOID});
	Node *value = ced_build_cast(call->value, FLOAT8OID);
	Aggref *partial = builtin(scanned, call->value, call->filter);
	ArrayExpr *moments = makeNode(ArrayExpr);
	Node *each;

	if (!OidIsValid(combine))
		return NULL;
	partial->aggtype = moments->array_typeid = FLOAT8ARRAYOID;
	moments->element_typeid = FLOAT8OID;
	moments->location = -1;

	/* Equal values do not spread, except that infinite ones give NaN. */
	moments->elements =
		list_make3(weight(call, FLOAT8OID), plus_zero(product(value, weight(call, FLOAT8OID))),
				   ced_call2(F_FLOAT8MI, value, value));
	each = ced_build_case(list_make2(ced_build_known(value), moments), NULL);
	return ced_call1(final, ced_build_aggregate(combine, FLOAT8ARRAYOID,
												list_make1(term(call, partial, each)), NULL));
}

static Node *
weigh_mean(const Call *call)
{
	Node *sum;
	Node *count;

	/* Only doubles can lie so far apart that their mean is an error. */
	if (exprType(call->value) == FLOAT8OID)
		return weigh_moments(call, "avg", F_FLOAT8_AVG);
	sum = weighted_sum(call, call->value, call->value);
	count = ced_build_cast(weigh_count(call), exprType(sum));
	return exprType(sum) == NUMERICOID ? ced_call2(F_NUMERIC_DIV, sum, count)
									   : ced_call2(F_FLOAT8DIV, plus_zero(sum), count);
}

static Node *
weigh_spread(const Call *call)
{
	Oid type = exprType(call->value);
	Oid spread =
		own_function(call, "spread", 5, (Oid[]){INT8OID, NUMERICOID, NUMERICOID, BOOLOID, BOOLOID});
	bool of_sample = call->finish == CED_FINISH_VAR_SAMP || call->finish == CED_FINISH_STDDEV_SAMP;
	bool is_root = call->finish >= CED_FINISH_STDDEV_POP;
	Node *scanned;
	Node *exact;

	if (sum_type(type) == FLOAT8OID)
		return weigh_moments(call, "var_pop",
							 is_root ? (of_sample ? F_FLOAT8_STDDEV_SAMP : F_FLOAT8_STDDEV_POP)
									 : (of_sample ? F_FLOAT8_VAR_SAMP : F_FLOAT8_VAR_POP));
	if (!OidIsValid(spread))
		return NULL;
	scanned = type == NUMERICOID ? call->value : ced_build_cast(call->value, INT8OID);
	exact = ced_build_cast(call->value, NUMERICOID);
	return ced_build_call(
		spread, list_make5(weigh_count(call), weighted_sum(call, call->value, call->value),
						   weighted_sum(call, product(scanned, scanned), product(exact, exact)),
						   makeBoolConst(of_sample, false), makeBoolConst(is_root, false)));
}

/* For an aggregate that ignores NULLs, and gives the same result over its own results. */
static Node *
weigh_extreme(const Call *call)
{
	Aggref *result = copyObject((Aggref *) call->aggref);

	linitial_node(TargetEntry, result->args)->expr =
		(Expr *) term(call, copyObject(result), call->value);
	result->aggfilter = NULL;
	return (Node *) result;
}

static Node *
weigh_first_or_last(const Call *call)
{
	Aggref *result = (Aggref *) weigh_extreme(call);
	TargetEntry *time = lsecond(result->args);
	const char *extreme = strcmp(call->name, "ced.first") == 0 ? "min" : "max";

	time->expr = (Expr *) term(call, builtin(extreme, (Node *) time->expr, call->filter),
							   (Node *) time->expr);
	return (Node *) result;
}

/* Whether statistics show that the columns of an expression have few values. */
static bool
has_few_values(const CedWeights *weights, Node *value)
{
	ListCell *cell;

	foreach(cell, pull_var_clause(value, PVC_RECURSE_PLACEHOLDERS))
	{
		const Var *column = lfirst(cell);
		const RangeTblEntry *table = planner_rt_fetch(column->varno, weights->root);
		HeapTuple statistics =
			SearchSysCacheCopy(STATRELATTINH, ObjectIdGetDatum(table->relid),
							   Int16GetDatum(column->varattno), BoolGetDatum(table->inh), 0);
		double values =
			statistics != NULL ? ((Form_pg_statistic) GETSTRUCT(statistics))->stadistinct : 0;

		if (column->varno == (int) weights->rel->relid && (values <= 0 || values > FEW_VALUES))
			return false;
	}
	return true;
}

/* The value becomes a key.  Sorting weights too is slower, so this must be likely to pay. */
static Node *
weigh_percentile(const Call *call)
{
	Aggref *result = copyObject((Aggref *) call->aggref);
	bool is_continuous = strcmp(call->name, "percentile_cont") == 0;
	SortGroupClause *order = makeNode(SortGroupClause);
	TargetEntry *entry = makeTargetEntry((Expr *) weight(call, INT8OID), 2, NULL, false);

	result->aggfnoid =
		own_function(call, psprintf("weighted_%s", call->name), 3,
					 (Oid[]){linitial_oid(result->aggargtypes),
							 is_continuous ? exprType(call->value) : ANYELEMENTOID, INT8OID});
	if (!OidIsValid(result->aggfnoid) || !has_few_values(call->weights, call->value))
		return NULL;
	order->tleSortGroupRef = entry->ressortgroupref = 2;
	get_sort_group_operators(INT8OID, true, true, false, &order->sortop, &order->eqop, NULL,
							 &order->hashable);
	result->args = lappend(result->args, entry);
	result->aggorder = lappend(result->aggorder, order);
	result->aggargtypes = lappend_oid(result->aggargtypes, INT8OID);
	call->weights->uses = list_concat(call->weights->uses, list_make2(call->value, call->filter));
	return (Node *) result;
}

/* For an aggregate to which duplicates make no difference. */
static Node *
leave_unweighted(const Call *call)
{
	call->weights->uses =
		list_concat(call->weights->uses, list_make2(call->aggref->args, call->filter));
	return (Node *) copyObject(call->aggref);
}

/* What kind of aggregate it is to the engine, whether or not that can compute its arguments. */
static CedFinish
finish_of(Oid function)
{
	Aggref bare = {.aggfnoid = function, .aggkind = AGGKIND_NORMAL};
	CedResult result;

	return ced_translate_aggregate(ced_translator_create(NULL, NULL), &bare, &result)
			   ? result.finish
			   : CED_FINISH_NULL;
}

/* For an aggregate that no scan computes. */
static Node *
weigh_other(const Call *call, bool is_number)
{
	if (strcmp(call->name, "percentile_disc") == 0 ||
		(strcmp(call->name, "percentile_cont") == 0 && is_number))
		return weigh_percentile(call);
	if (strcmp(call->name, "bit_and") == 0 || strcmp(call->name, "bit_or") == 0 ||
		strcmp(call->name, "any_value") == 0)
		return leave_unweighted(call);
	return NULL;
}

Node *
ced_weigh_aggregate(CedWeights *weights, const Aggref *aggref)
{
	Call call = {weights, aggref, ced_function_name(aggref->aggfnoid), finish_of(aggref->aggfnoid),
				 .filter = aggref->aggfilter};
	bool is_number;

	if (aggref->aggdistinct != NIL)
		return leave_unweighted(&call);
	if (aggref->aggorder != NIL && aggref->aggkind == AGGKIND_NORMAL)
		return NULL;
	if (aggref->args != NIL)
		call.value = (Node *) linitial_node(TargetEntry, aggref->args)->expr;
	is_number = OidIsValid(sum_type(exprType(call.value)));
	switch (call.finish)
	{
		case CED_FINISH_COUNT:
			return weigh_count(&call);
		case CED_FINISH_SUM:
			return is_number ? weigh_sum(&call) : NULL;
		case CED_FINISH_MEAN:
			return is_number ? weigh_mean(&call) : NULL;
		case CED_FINISH_EXTREME:
			return weigh_extreme(&call);
		case CED_FINISH_FIRST_LAST:
			return weigh_first_or_last(&call);
		default:
			return call.finish >= CED_FINISH_VAR_POP && is_number ? weigh_spread(&call)
																  : weigh_other(&call, is_number);
	}
}
