/*
 * spread.c
 *		The variance of integers and decimals, with the digits that PostgreSQL gives it.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

static Datum
whole(int64 value)
{
	return NumericGetDatum(int64_to_numeric(value));
}

static Datum
times(Datum a, Datum b)
{
	return DirectFunctionCall2(numeric_mul, a, b);
}

/* To the scale of the variance.  With twice the digits first, no tie can be mistaken. */
static Datum
root_of(Datum variance)
{
	int32 scale = DatumGetInt32(DirectFunctionCall1(numeric_scale, variance));
	Datum padded = DirectFunctionCall2(numeric_round, variance, Int32GetDatum(2 * scale + 40));

	return DirectFunctionCall2(numeric_round, DirectFunctionCall1(numeric_sqrt, padded),
							   Int32GetDatum(scale));
}

PG_FUNCTION_INFO_V1(ced_spread);

Datum
ced_spread(PG_FUNCTION_ARGS)
{
	int64 count = PG_GETARG_INT64(0);
	Datum sum = PG_GETARG_DATUM(1);
	int64 freedom = Max(count, 0) - PG_GETARG_BOOL(3);
	Datum numerator;
	Datum variance;

	if (freedom <= 0)
		PG_RETURN_NULL();
	numerator =
		DirectFunctionCall2(numeric_sub, times(whole(count), PG_GETARG_DATUM(2)), times(sum, sum));
	if (numeric_is_nan(DatumGetNumeric(numerator)) || numeric_is_inf(DatumGetNumeric(numerator)))
		return numerator;
	if (DatumGetBool(DirectFunctionCall2(numeric_le, numerator, whole(0))))
		return whole(0);
	variance = DirectFunctionCall2(numeric_div, numerator, times(whole(count), whole(freedom)));
	return PG_GETARG_BOOL(4) ? root_of(variance) : variance;
}
