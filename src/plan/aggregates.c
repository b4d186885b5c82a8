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

#include "engine/spec.h"
#include "plan/aggregates.h"
#include "series/trends.h"

static const struct
{
	const char *name;
	Ced__Aggregate__Op op;
	CedFinish finish;
	PGFunction final;
} known[] = {
	{"count", CED__AGGREGATE__OP__COUNT, CED_FINISH_COUNT, NULL},
	{"sum", CED__AGGREGATE__OP__SUM, CED_FINISH_SUM, NULL},
	{"avg", CED__AGGREGATE__OP__SUM, CED_FINISH_MEAN, NULL},
	{"min", CED__AGGREGATE__OP__MIN, CED_FINISH_EXTREME, NULL},
	{"max", CED__AGGREGATE__OP__MAX, CED_FINISH_EXTREME, NULL},
	{"bool_and", CED__AGGREGATE__OP__MIN, CED_FINISH_EXTREME, NULL},
	{"every", CED__AGGREGATE__OP__MIN, CED_FINISH_EXTREME, NULL},
	{"bool_or", CED__AGGREGATE__OP__MAX, CED_FINISH_EXTREME, NULL},
	{"var_pop", CED__AGGREGATE__OP__VARIANCE, CED_FINISH_VAR_POP, NULL},
	{"var_samp", CED__AGGREGATE__OP__VARIANCE, CED_FINISH_VAR_SAMP, NULL},
	{"variance", CED__AGGREGATE__OP__VARIANCE, CED_FINISH_VAR_SAMP, NULL},
	{"stddev_pop", CED__AGGREGATE__OP__VARIANCE, CED_FINISH_STDDEV_POP, NULL},
	{"stddev_samp", CED__AGGREGATE__OP__VARIANCE, CED_FINISH_STDDEV_SAMP, NULL},
	{"stddev", CED__AGGREGATE__OP__VARIANCE, CED_FINISH_STDDEV_SAMP, NULL},
	{"corr", CED__AGGREGATE__OP__REGRESSION, CED_FINISH_REGRESSION, float8_corr},
	{"covar_pop", CED__AGGREGATE__OP__REGRESSION, CED_FINISH_REGRESSION, float8_covar_pop},
	{"covar_samp", CED__AGGREGATE__OP__REGRESSION, CED_FINISH_REGRESSION, float8_covar_samp},
	{"regr_avgx", CED__AGGREGATE__OP__REGRESSION, CED_FINISH_REGRESSION, float8_regr_avgx},
	{"regr_avgy", CED__AGGREGATE__OP__REGRESSION, CED_FINISH_REGRESSION, float8_regr_avgy},
	{"regr_intercept", CED__AGGREGATE__OP__REGRESSION, CED_FINISH_REGRESSION,
	 float8_regr_intercept},
	{"regr_r2", CED__AGGREGATE__OP__REGRESSION, CED_FINISH_REGRESSION, float8_regr_r2},
	{"regr_slope", CED__AGGREGATE__OP__REGRESSION, CED_FINISH_REGRESSION, float8_regr_slope},
	{"regr_sxx", CED__AGGREGATE__OP__REGRESSION, CED_FINISH_REGRESSION, float8_regr_sxx},
	{"regr_sxy", CED__AGGREGATE__OP__REGRESSION, CED_FINISH_REGRESSION, float8_regr_sxy},
	{"regr_syy", CED__AGGREGATE__OP__REGRESSION, CED_FINISH_REGRESSION, float8_regr_syy},
	{"regr_count", CED__AGGREGATE__OP__REGRESSION, CED_FINISH_COUNT, NULL},
	{"ced.first", CED__AGGREGATE__OP__FIRST, CED_FINISH_FIRST_LAST, NULL},
	{"ced.last", CED__AGGREGATE__OP__LAST, CED_FINISH_FIRST_LAST, NULL},
	{"ced.increase", CED__AGGREGATE__OP__INCREASE, CED_FINISH_TREND, NULL},
	{"ced.time_weighted_avg", CED__AGGREGATE__OP__TIME_WEIGHTED, CED_FINISH_TREND, NULL},
	{"ced.duration", CED__AGGREGATE__OP__DURATION, CED_FINISH_TREND, NULL},
};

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

	/* So the variance of integers stays exact, and text is compared by its collation. */
	if (exprs != NIL && ced_aggregate_for(op, ced_translated(t, linitial_int(exprs))->type) == NULL)
		return -1;
	t->aggregates = lappend(t->aggregates, aggregate);
	return list_length(t->aggregates) - 1;
}

CedResult
ced_result_of(const CedTranslator *t, CedFinish finish, int expr, int state)
{
	return (CedResult){.finish = finish,
					   .type = ced_translated(t, expr)->type,
					   .state = state,
					   .scale = ced_digits(t, expr)->scale,
					   .greatest = -1,
					   .shown_scale = -1};
}

static int
add_filtered(CedTranslator *t, Ced__Aggregate__Op op, List *args, Expr *condition)
{
	int state = ced_add_aggregate(t, op, args);
	Ced__Aggregate *aggregate;
	int filter;

	if (state < 0 || condition == NULL)
		return state;
	aggregate = llast(t->aggregates);
	filter = ced_translate_predicate(t, (Node *) condition);
	aggregate->filter = ced_number_array(list_make1_int(filter), &aggregate->n_filter);
	return filter >= 0 ? state : -1;
}

/* A sum has the greatest scale among its inputs, and is NaN if one of them is. */
static bool
complete_decimal_sum(CedTranslator *t, Node *input, bool mixed, Expr *filter, CedResult *result)
{
	Node *scale = mixed ? ced_decimal_shown_scale(input) : NULL;

	result->greatest = add_filtered(t, CED__AGGREGATE__OP__MAX, list_make1(input), filter);
	if (scale != NULL)
		result->shown_scale = add_filtered(t, CED__AGGREGATE__OP__MAX, list_make1(scale), filter);
	return result->greatest >= 0 && (!mixed || result->shown_scale >= 0);
}

/* Unordered groups are looked for again by their times, so those must be the table's. */
static bool
complete_trend(CedTranslator *t, Node *time, CedResult *result)
{
	const Ced__Expr *expr =
		ced_translated(t, (int) ((Ced__Aggregate *) llast(t->aggregates))->args[1]);

	if (expr->op == CED__EXPR__OP__CAST && exprType(time) == INT8OID)
		expr = ced_translated(t, (int) expr->args[0]);
	result->type = ced_stored_type(exprType(time));
	t->has_trends = true;
	return expr->op == CED__EXPR__OP__COLUMN && expr->column == CED_TIME_COLUMN;
}

bool
ced_translate_aggregate(CedTranslator *t, const Aggref *aggref, CedResult *result)
{
	const char *name = ced_function_name(aggref->aggfnoid);
	List *args = NIL;
	size_t found = 0;
	int input;
	int state;
	ListCell *cell;

	while (found < lengthof(known) && strcmp(known[found].name, name) != 0)
		found++;
	if (found == lengthof(known) || aggref->aggdistinct != NIL || aggref->aggorder != NIL ||
		aggref->aggkind != AGGKIND_NORMAL)
		return false;
	foreach(cell, aggref->args)
		args = lappend(args, lfirst_node(TargetEntry, cell)->expr);
	state = add_filtered(t, known[found].op, args, aggref->aggfilter);
	*result = (CedResult){.finish = known[found].finish,
						  .state = state,
						  .final = aggref->aggtype != FLOAT8ARRAYOID ? known[found].final : NULL};
	if (state < 0 || args == NIL || result->finish == CED_FINISH_COUNT ||
		result->finish == CED_FINISH_REGRESSION)
		return state >= 0;
	if (result->finish == CED_FINISH_TREND)
		return complete_trend(t, lsecond(args), result);

	input = (int) ((Ced__Aggregate *) list_nth(t->aggregates, state))->args[0];
	*result = ced_result_of(
		t, aggref->aggtype == FLOAT8ARRAYOID ? CED_FINISH_MOMENTS : known[found].finish, input,
		state);
	if (known[found].op != CED__AGGREGATE__OP__SUM)
		return ced_has_value(t, input);

	/* PostgreSQL adds reals in single precision, which loses far more than the last digits. */
	if (aggref->aggtype == FLOAT4OID)
		return false;
	result->type = aggref->aggtype;
	return result->scale < 0 ||
		   (ced_digits(t, input)->precision <= CED_DECIMAL_DIGITS &&
			complete_decimal_sum(t, linitial(args), ced_digits(t, input)->mixed, aggref->aggfilter,
								 result));
}

static Datum
numeric_nan(void)
{
	return DirectFunctionCall1(float8_numeric, Float8GetDatum(get_float8_nan()));
}

inline Datum
ced_result_datum(const CedResult *result, int64 number)
{
	if (result->scale < 0)
		return ced_number_datum(result->type, number);
	return number == CED_DECIMAL_NAN ? numeric_nan() : ced_decimal_datum(number, result->scale);
}

#define STATE(number) ((const CedAggState *) ced_record_state(record, number))

static Datum
decimal_sum(const CedResult *result, const CedRecord *record)
{
	int scale = Max(result->scale, 0);
	int shown = result->shown_scale >= 0
					? (int) Min((uint64) STATE(result->shown_scale)->key, (uint64) scale)
					: scale;

	if (result->greatest >= 0 && STATE(result->greatest)->key == CED_DECIMAL_NAN)
		return numeric_nan();
	return ced_decimal_datum(STATE(result->state)->integer_sum / ced_powers_of_ten[scale - shown],
							 shown);
}

static Datum
float_array(const double *values, int count)
{
	return PointerGetDatum(construct_array((Datum *) unconstify(double *, values), count, FLOAT8OID,
										   sizeof(double), true, TYPALIGN_DOUBLE));
}

static NullableDatum
regression_value(const CedResult *result, const CedRegression *state)
{
	LOCAL_FCINFO(call, 1);
	Datum sums =
		float_array((double[]){(double) state->y.count, state->x.float_sum + 0.0, state->x.squares,
							   state->y.float_sum + 0.0, state->y.squares, state->products + 0.0},
					6);

	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){sums, false};
	sums = result->final != NULL ? result->final(call) : sums;
	return (NullableDatum){sums, call->isnull};
}

/* For a state that has a value */
static pg_attribute_always_inline Datum
final_value(CedFinish finish, const CedResult *result, const CedRecord *record, bool sample)
{
	const CedAggState *state = STATE(result->state);
	double variance;

	switch (finish)
	{
		case CED_FINISH_COUNT:
			return Int64GetDatum(state->count);
		case CED_FINISH_SUM:
			if (result->type == NUMERICOID)
				return decimal_sum(result, record);
			return result->type == INT8OID ? Int64GetDatum((int64) state->integer_sum)
										   : Float8GetDatum(state->float_sum);
		case CED_FINISH_MEAN:
			if (result->type == NUMERICOID)
				return DirectFunctionCall2(numeric_div, decimal_sum(result, record),
										   ced_decimal_datum(state->count, 0));
			if (isinf(state->squares))
				float_overflow_error();

			/* PostgreSQL's sum for a mean starts at 0, so it is never -0. */
			return Float8GetDatum((state->float_sum + 0.0) / (double) state->count);
		case CED_FINISH_MOMENTS:
			return float_array(
				(double[]){(double) state->count, state->float_sum + 0.0, state->squares}, 3);
		case CED_FINISH_TREND:
			return ced_trend_value(record->spec->aggregates[result->state]->op,
								   (const CedTrend *) state, result->type);
		case CED_FINISH_EXTREME:
		case CED_FINISH_FIRST_LAST:
			return ced_result_datum(result,
									ced_key_number(ced_type_kind(result->type), state->key));
		default:
			Assert(result->finish >= CED_FINISH_VAR_POP);
			variance = state->squares / (double) (state->count - sample);
			return Float8GetDatum(result->finish >= CED_FINISH_STDDEV_POP ? sqrt(variance)
																		  : variance);
	}
}

static pg_attribute_always_inline NullableDatum
value_of(CedFinish finish, const CedResult *result, const CedRecord *record)
{
	bool sample = finish == CED_FINISH_VAR_SAMP || finish == CED_FINISH_STDDEV_SAMP;
	int64 too_few = finish == CED_FINISH_FIRST_LAST ? CED_NULL_VALUE : sample;

	if (finish == CED_FINISH_REGRESSION)
		return regression_value(result, ced_record_state(record, result->state));
	if (finish != CED_FINISH_COUNT && STATE(result->state)->count <= too_few)
		return (NullableDatum){0, true};
	return (NullableDatum){final_value(finish, result, record, sample), false};
}

NullableDatum
ced_result_value(const CedResult *result, const CedRecord *record)
{
	return value_of(result->finish, result, record);
}

static pg_attribute_always_inline void
values_of(CedFinish finish, const CedResult result, CedRecord record, int count,
		  Datum *restrict values, CedRows *valid)
{
	for (int i = 0; i < count; i++, record.states += record.states_size)
	{
		NullableDatum value = value_of(finish, &result, &record);

		values[i] = value.value;
		if (unlikely(value.isnull))
			ced_bit_clear(valid->words, i);
	}
}

/* The most common ones get loops of their own. */
void
ced_result_values(const CedResult *result, CedRecord record, int count, Datum *values,
				  CedRows *valid)
{
	if (result->finish == CED_FINISH_SUM)
		values_of(CED_FINISH_SUM, *result, record, count, values, valid);
	else if (result->finish == CED_FINISH_MEAN)
		values_of(CED_FINISH_MEAN, *result, record, count, values, valid);
	else if (result->finish == CED_FINISH_EXTREME)
		values_of(CED_FINISH_EXTREME, *result, record, count, values, valid);
	else
		values_of(result->finish, *result, record, count, values, valid);
}
