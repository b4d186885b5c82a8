/*
 * aggregates.c
 *		Which aggregates are pushed down, and their final functions.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/float.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"

#include "plan/aggregates.h"

static const struct
{
	const char *name;
	Ced__Aggregate__Op op;
	CedFinish finish;
} known[] = {
	{"count", CED__AGGREGATE__OP__COUNT, CED_FINISH_COUNT},
	{"sum", CED__AGGREGATE__OP__SUM, CED_FINISH_SUM},
	{"avg", CED__AGGREGATE__OP__SUM, CED_FINISH_MEAN},
	{"min", CED__AGGREGATE__OP__MIN, CED_FINISH_EXTREME},
	{"max", CED__AGGREGATE__OP__MAX, CED_FINISH_EXTREME},
	{"bool_and", CED__AGGREGATE__OP__MIN, CED_FINISH_EXTREME},
	{"every", CED__AGGREGATE__OP__MIN, CED_FINISH_EXTREME},
	{"bool_or", CED__AGGREGATE__OP__MAX, CED_FINISH_EXTREME},
	{"var_pop", CED__AGGREGATE__OP__VARIANCE, CED_FINISH_VAR_POP},
	{"var_samp", CED__AGGREGATE__OP__VARIANCE, CED_FINISH_VAR_SAMP},
	{"variance", CED__AGGREGATE__OP__VARIANCE, CED_FINISH_VAR_SAMP},
	{"stddev_pop", CED__AGGREGATE__OP__VARIANCE, CED_FINISH_STDDEV_POP},
	{"stddev_samp", CED__AGGREGATE__OP__VARIANCE, CED_FINISH_STDDEV_SAMP},
	{"stddev", CED__AGGREGATE__OP__VARIANCE, CED_FINISH_STDDEV_SAMP},
	{"ced.first", CED__AGGREGATE__OP__FIRST, CED_FINISH_FIRST_LAST},
	{"ced.last", CED__AGGREGATE__OP__LAST, CED_FINISH_FIRST_LAST},
};

static const char *
aggregate_name(Oid function)
{
	if (function >= FirstGenbkiObjectId &&
		strcmp(get_namespace_name(get_func_namespace(function)), "ced") == 0)
		return psprintf("ced.%s", get_func_name(function));
	return ced_builtin_function(function);
}

int
ced_add_aggregate(CedTranslator *t, Ced__Aggregate__Op op, List *args)
{
	Ced__Aggregate *aggregate = ced_message_new(&ced__aggregate__descriptor);
	List *exprs = NIL;
	ListCell *cell;

	foreach(cell, args)
		exprs = lappend_int(exprs, ced_translate_expr(t, lfirst(cell)));
	if (list_member_int(exprs, -1))
		return -1;
	aggregate->op =
		op == CED__AGGREGATE__OP__COUNT && args == NIL ? CED__AGGREGATE__OP__COUNT_ROWS : op;
	aggregate->args = ced_number_array(exprs, &aggregate->n_args);
	t->aggregates = lappend(t->aggregates, aggregate);
	return list_length(t->aggregates) - 1;
}

/* The variance of integers is exact in PostgreSQL, and text sorts by its collation. */
static bool
takes_argument(Ced__Aggregate__Op op, List *args)
{
	CedKind kind =
		args != NIL ? ced_type_kind(ced_stored_type(exprType(linitial(args)))) : CED_BYTES;

	return op == CED__AGGREGATE__OP__COUNT || kind == CED_FLOAT ||
		   (kind == CED_INTEGER && op != CED__AGGREGATE__OP__VARIANCE);
}

bool
ced_translate_aggregate(CedTranslator *t, const Aggref *aggref, CedResult *result)
{
	const char *name = aggregate_name(aggref->aggfnoid);
	List *args = NIL;
	size_t found = 0;
	ListCell *cell;

	while (found < lengthof(known) && strcmp(known[found].name, name) != 0)
		found++;
	if (found == lengthof(known) || aggref->aggdistinct != NIL || aggref->aggorder != NIL ||
		aggref->aggkind != AGGKIND_NORMAL)
		return false;

	/* For one partition, core wants a transition state.  Those of type internal are private. */
	if (aggref->aggsplit != AGGSPLIT_SIMPLE && aggref->aggtranstype == INTERNALOID)
		return false;
	foreach(cell, aggref->args)
		args = lappend(args, lfirst_node(TargetEntry, cell)->expr);
	if (!takes_argument(known[found].op, args))
		return false;

	/* Core may take a variance from the transition state of a mean. */
	*result = (CedResult){
		known[found].finish, ced_stored_type(aggref->aggtype),
		ced_add_aggregate(
			t, aggref->aggtype == FLOAT8ARRAYOID ? CED__AGGREGATE__OP__VARIANCE : known[found].op,
			args)};
	if (aggref->aggtype == FLOAT8ARRAYOID || aggref->aggtype == INT8ARRAYOID)
		result->finish = CED_FINISH_TRANSITION;
	if (result->state >= 0 && aggref->aggfilter != NULL)
	{
		Ced__Aggregate *aggregate = llast(t->aggregates);
		int filter = ced_translate_predicate(t, (Node *) aggref->aggfilter);

		aggregate->filter = ced_number_array(list_make1_int(filter), &aggregate->n_filter);
		return filter >= 0;
	}
	return result->state >= 0;
}

static Datum
numeric_of(int128 value)
{
	const int64 base = INT64CONST(1000000000000000000);
	Datum high;

	if (value == (int64) value)
		return NumericGetDatum(int64_to_numeric((int64) value));
	high = DirectFunctionCall2(numeric_mul, numeric_of(value / base), numeric_of(base));
	return DirectFunctionCall2(numeric_add, high, numeric_of(value % base));
}

static Datum
sum_of(Oid type, const CedAggState *state)
{
	switch (type)
	{
		case NUMERICOID:
			return numeric_of(state->integer_sum);
		case INT8OID:
			return Int64GetDatum((int64) state->integer_sum);
		case FLOAT4OID:
			if (isinf((float) state->float_sum) && !isinf(state->float_sum))
				float_overflow_error();
			return Float4GetDatum((float) state->float_sum);
		default:
			return Float8GetDatum(state->float_sum);
	}
}

static Datum
mean_of(Oid type, const CedAggState *state)
{
	if (type == NUMERICOID)
		return DirectFunctionCall2(numeric_div, numeric_of(state->integer_sum),
								   numeric_of(state->count));

	/* PostgreSQL's sum for a mean starts at 0, so it is never -0. */
	return Float8GetDatum((state->float_sum + 0.0) / (double) state->count);
}

static NullableDatum
spread_of(CedFinish finish, const CedAggState *state)
{
	bool sample = finish == CED_FINISH_VAR_SAMP || finish == CED_FINISH_STDDEV_SAMP;
	double variance = state->squares / (double) Max(state->count - sample, 1);

	return (NullableDatum){
		Float8GetDatum(finish >= CED_FINISH_STDDEV_POP ? sqrt(variance) : variance),
		state->count <= sample};
}

/* The arrays of float8_accum and int4_avg_accum. */
static Datum
transition_of(Oid type, const CedAggState *state)
{
	Datum integers[] = {Int64GetDatum(state->count), Int64GetDatum((int64) state->integer_sum)};
	Datum floats[] = {Float8GetDatum((double) state->count), Float8GetDatum(state->float_sum + 0.0),
					  Float8GetDatum(state->squares)};

	return PointerGetDatum(type == INT8ARRAYOID
							   ? construct_array(integers, lengthof(integers), INT8OID,
												 sizeof(int64), true, TYPALIGN_DOUBLE)
							   : construct_array(floats, lengthof(floats), FLOAT8OID,
												 sizeof(double), true, TYPALIGN_DOUBLE));
}

NullableDatum
ced_result_value(const CedResult *result, const CedAggState *states)
{
	const CedAggState *state = &states[result->state];

	if (result->finish == CED_FINISH_COUNT)
		return (NullableDatum){Int64GetDatum(state->count), false};
	if (state->count <= (result->finish == CED_FINISH_FIRST_LAST ? CED_NULL_VALUE : 0))
		return (NullableDatum){0, true};
	switch (result->finish)
	{
		case CED_FINISH_SUM:
			return (NullableDatum){sum_of(result->type, state), false};
		case CED_FINISH_TRANSITION:
			return (NullableDatum){transition_of(result->type, state), false};
		case CED_FINISH_MEAN:
			return (NullableDatum){mean_of(result->type, state), false};
		case CED_FINISH_EXTREME:
		case CED_FINISH_FIRST_LAST:
			return (NullableDatum){
				ced_number_datum(result->type,
								 ced_key_number(ced_type_kind(result->type), state->key)),
				false};
		default:
			return spread_of(result->finish, state);
	}
}
