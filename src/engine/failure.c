/*
 * failure.c
 *		The errors of the engine's kernels, and the flag that stands in for them.
 */
#include "postgres.h"

#include "engine/failure.h"

static bool is_ahead = false;
static bool has_failed;

bool
ced_fail_if_ahead(void)
{
	has_failed = true;
	return is_ahead;
}

void
ced_fail(CedFailure failure)
{
	static const struct
	{
		int code;
		const char *message;
	} errors[] = {
		[CED_INT2_RANGE] = {ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "smallint out of range"},
		[CED_INT4_RANGE] = {ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "integer out of range"},
		[CED_INT8_RANGE] = {ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "bigint out of range"},
		[CED_TIME_RANGE] = {ERRCODE_DATETIME_VALUE_OUT_OF_RANGE, "timestamp out of range"},
		[CED_FLOAT_OVERFLOW] = {ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE, "value out of range: overflow"},
		[CED_FLOAT_UNDERFLOW] = {ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
								 "value out of range: underflow"},
		[CED_ZERO_DIVISOR] = {ERRCODE_DIVISION_BY_ZERO, "division by zero"},
		[CED_NEGATIVE_ROOT] = {ERRCODE_INVALID_ARGUMENT_FOR_POWER_FUNCTION,
							   "cannot take square root of a negative number"},
		[CED_NAN_BUCKET] = {ERRCODE_INVALID_ARGUMENT_FOR_WIDTH_BUCKET_FUNCTION,
							"operand, lower bound, and upper bound cannot be NaN"},
	};

	if (!ced_fail_if_ahead())
		ereport(ERROR, errcode(errors[failure].code), errmsg("%s", errors[failure].message));
}

bool
ced_run_ahead(void (*work)(void *arg), void *arg)
{
	Assert(!is_ahead);
	is_ahead = true;
	has_failed = false;
	PG_TRY();
	{
		work(arg);
	}
	PG_FINALLY();
	{
		is_ahead = false;
	}
	PG_END_TRY();
	return !has_failed;
}
