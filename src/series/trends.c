/*
 * trends.c
 *		The aggregates of trends, where PostgreSQL does the aggregating.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "fmgr.h"
#include "utils/timestamp.h"

#include "series/readings.h"
#include "series/trends.h"

#define FIRST_ALLOCATION 16

typedef struct Gathering
{
	CedReadings readings;
	bool of_conditions;
	bool will_end;
} Gathering;

Datum
ced_trend_value(Ced__Aggregate__Op op, const CedTrend *trend, Oid time_type)
{
	uint64 span = (uint64) trend->last.time - (uint64) trend->first.time;
	Interval *interval;

	if (op == CED__AGGREGATE__OP__INCREASE)
		return Float8GetDatum(trend->sum);
	if (span > 0 && time_type != INT8OID &&
		(TIMESTAMP_NOT_FINITE(trend->first.time) || TIMESTAMP_NOT_FINITE(trend->last.time)))
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("cannot subtract infinite timestamps"));
	if (op == CED__AGGREGATE__OP__TIME_WEIGHTED)
		return Float8GetDatum(span > 0 ? trend->sum / (double) span : trend->last.value);

	if (trend->duration > PG_INT64_MAX)
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("duration out of range"));
	if (time_type == INT8OID)
		return Int64GetDatum((int64) trend->duration);
	interval = palloc0(sizeof(Interval));
	interval->time = (int64) trend->duration;
	return IntervalPGetDatum(interval);
}

static void
end_gathering(Datum gathering)
{
	ced_readings_end(&((Gathering *) DatumGetPointer(gathering))->readings);
}

static Gathering *
begin_gathering(FunctionCallInfo fcinfo)
{
	MemoryContext group;
	int use = AggCheckCallContext(fcinfo, &group);
	MemoryContext caller;
	Gathering *gathering;

	if (use == 0)
		elog(ERROR, "transition function called outside an aggregate");
	caller = MemoryContextSwitchTo(group);
	gathering = palloc0(sizeof(Gathering));
	gathering->of_conditions = get_fn_expr_argtype(fcinfo->flinfo, 1) == BOOLOID;
	ced_readings_init(&gathering->readings, FIRST_ALLOCATION, use == AGG_CONTEXT_AGGREGATE);
	MemoryContextSwitchTo(caller);
	return gathering;
}

static Datum
finish(FunctionCallInfo fcinfo, Ced__Aggregate__Op op)
{
	CedTrend trend;

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	trend = ced_readings_trend(&((Gathering *) PG_GETARG_POINTER(0))->readings, op);
	return ced_trend_value(op, &trend, get_fn_expr_argtype(fcinfo->flinfo, 2));
}

PG_FUNCTION_INFO_V1(ced_trend_step);
PG_FUNCTION_INFO_V1(ced_increase);
PG_FUNCTION_INFO_V1(ced_time_weighted_avg);
PG_FUNCTION_INFO_V1(ced_duration);

Datum
ced_trend_step(PG_FUNCTION_ARGS)
{
	Gathering *gathering;

	if (PG_ARGISNULL(1) || PG_ARGISNULL(2))
	{
		fcinfo->isnull = PG_ARGISNULL(0);
		return PG_GETARG_DATUM(0);
	}
	gathering = PG_ARGISNULL(0) ? begin_gathering(fcinfo) : (Gathering *) PG_GETARG_POINTER(0);
	ced_readings_add(&gathering->readings,
					 (CedReading){PG_GETARG_INT64(2), gathering->of_conditions
														  ? PG_GETARG_BOOL(1)
														  : PG_GETARG_FLOAT8(1)});
	if (gathering->readings.spill != NULL && !gathering->will_end)
	{
		AggRegisterCallback(fcinfo, end_gathering, PointerGetDatum(gathering));
		gathering->will_end = true;
	}
	PG_RETURN_POINTER(gathering);
}

Datum
ced_increase(PG_FUNCTION_ARGS)
{
	return finish(fcinfo, CED__AGGREGATE__OP__INCREASE);
}

Datum
ced_time_weighted_avg(PG_FUNCTION_ARGS)
{
	return finish(fcinfo, CED__AGGREGATE__OP__TIME_WEIGHTED);
}

Datum
ced_duration(PG_FUNCTION_ARGS)
{
	return finish(fcinfo, CED__AGGREGATE__OP__DURATION);
}
