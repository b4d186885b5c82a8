/*
 * trends.c
 *		ced.increase(), ced.time_weighted_avg() and ced.duration() of readings in any order.
 *
 * Readings mostly come in a few long runs.  Those that spill are sorted as uuids,
 * whose order is that of their bytes.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/nodeHash.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "series/trends.h"

#define FIRST_ALLOCATION 16

typedef struct Gathering
{
	CedReadings readings;
	bool of_conditions;
	bool will_end;
} Gathering;

#define SIGN_BIT (UINT64CONST(1) << 63)

/* So many readings are sorted by insertion. */
#define FEW 16

static void
spill(CedReadings *readings)
{
	MemoryContext caller = MemoryContextSwitchTo(readings->context);

	if (readings->spill == NULL)
		readings->spill =
			tuplesort_begin_datum(UUIDOID, lookup_type_cache(UUIDOID, TYPECACHE_LT_OPR)->lt_opr,
								  InvalidOid, false, work_mem, NULL, TUPLESORT_RANDOMACCESS);
	for (size_t i = 0; i < readings->count; i++)
	{
		uint64 words[] = {pg_hton64(readings->items[i].time ^ SIGN_BIT),
						  pg_hton64(ced_float_key(readings->items[i].value) ^ SIGN_BIT)};

		tuplesort_putdatum(readings->spill, PointerGetDatum(words), false);
	}
	readings->count = 0;
	MemoryContextSwitchTo(caller);
}

void
ced_readings_make_room(CedReadings *readings)
{
	size_t wanted =
		Min(2 * readings->allocated,
			readings->may_spill ? get_hash_memory_limit() / sizeof(CedReading) : SIZE_MAX);

	if (readings->borrowed || wanted <= readings->allocated)
		spill(readings);
	else
	{
		readings->items = repalloc_huge(readings->items, wanted * sizeof(CedReading));
		readings->allocated = wanted;
	}
}

static CedTrend
spilled_trend(CedReadings *readings, Ced__Aggregate__Op op)
{
	CedTrend trend = {0};
	Datum next;
	bool isnull;

	spill(readings);
	(readings->spill_sorted ? tuplesort_rescan : tuplesort_performsort)(readings->spill);
	readings->spill_sorted = true;
	while (ced_tuplesort_getdatum(readings->spill, &next, &isnull))
	{
		uint64 *words = (uint64 *) DatumGetPointer(next);
		CedReading reading = {(int64) (pg_ntoh64(words[0]) ^ SIGN_BIT),
							  ced_key_float((int64) (pg_ntoh64(words[1]) ^ SIGN_BIT))};

		CHECK_FOR_INTERRUPTS();
		if (trend.count++ == 0)
			trend.first = trend.last = reading;
		else
			ced_trend_extend(op, &trend, reading);
		pfree(words);
	}
	return trend;
}

static void
sort_by_insertion(CedReading *items, size_t count)
{
	for (size_t i = 1; i < count; i++)
	{
		CedReading reading = items[i];
		size_t place = i;

		for (; place > 0 && ced_reading_precedes(reading, items[place - 1]); place--)
			items[place] = items[place - 1];
		items[place] = reading;
	}
}

static int
compare_readings(const void *a, const void *b)
{
	return ced_reading_precedes(*(const CedReading *) b, *(const CedReading *) a) -
		   ced_reading_precedes(*(const CedReading *) a, *(const CedReading *) b);
}

/* Times are mostly spread evenly, so equal stretches of time get about one reading each. */
static void
sort_by_stretches(CedReading *items, size_t count)
{
	int64 low = PG_INT64_MAX;
	int64 high = PG_INT64_MIN;
	CedReading *copy;
	size_t *places;
	size_t stretches;
	int shift;

	CHECK_FOR_INTERRUPTS();
	for (size_t i = 0; i < count; i++)
	{
		low = Min(low, items[i].time);
		high = Max(high, items[i].time);
	}
	if (low == high)
	{
		qsort(items, count, sizeof(CedReading), compare_readings);
		return;
	}
	shift =
		Max(pg_leftmost_one_pos64((uint64) high - (uint64) low) - pg_leftmost_one_pos64(count), 0);
	stretches = (((uint64) high - (uint64) low) >> shift) + 1;
	places = palloc_extended((stretches + 1) * sizeof(size_t), MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	copy = memcpy(palloc_extended(count * sizeof(CedReading), MCXT_ALLOC_HUGE), items,
				  count * sizeof(CedReading));

	for (size_t i = 0; i < count; i++)
		places[(((uint64) copy[i].time - (uint64) low) >> shift) + 1]++;
	for (size_t i = 1; i < stretches; i++)
		places[i] += places[i - 1];
	for (size_t i = 0; i < count; i++)
		items[places[((uint64) copy[i].time - (uint64) low) >> shift]++] = copy[i];
	pfree(copy);

	for (size_t i = 0, start = 0; i < stretches; start = places[i++])
		if (places[i] - start > FEW)
			sort_by_stretches(items + start, places[i] - start);
	pfree(places);
	sort_by_insertion(items, count);
}

static size_t
run_length(const CedReading *items, size_t count)
{
	size_t length = Min(count, 1);

	while (length < count && !ced_reading_precedes(items[length], items[length - 1]))
		length++;
	return length;
}

/* The trend of two runs of readings, each in order.  The second, from "split", may be empty. */
static pg_attribute_always_inline CedTrend
follow_runs(Ced__Aggregate__Op op, const CedReading *items, size_t split, size_t count)
{
	size_t i = 0;
	size_t late = split;
	CedReading first =
		late < count && ced_reading_precedes(items[late], items[0]) ? items[late++] : items[i++];
	CedTrend trend = {.count = (int64) count, .first = first};
	CedWalk walk = {.last = first};

	for (; late < count; late++)
	{
		CedReading next = items[late];

		for (; i < split && ced_reading_precedes(items[i], next); i++)
			ced_walk_step(op, &walk, items[i]);
		ced_walk_step(op, &walk, next);
	}
	for (; i < split; i++)
		ced_walk_step(op, &walk, items[i]);
	ced_trend_add_walk(op, &trend, &walk);
	return trend;
}

static CedTrend
trend_of(Ced__Aggregate__Op op, const CedReading *items, size_t split, size_t count)
{
	Assert(split > 0 && split <= count);
	/* One loop for each operation */
	if (op == CED__AGGREGATE__OP__INCREASE)
		return follow_runs(CED__AGGREGATE__OP__INCREASE, items, split, count);
	if (op == CED__AGGREGATE__OP__DURATION)
		return follow_runs(CED__AGGREGATE__OP__DURATION, items, split, count);
	return follow_runs(CED__AGGREGATE__OP__TIME_WEIGHTED, items, split, count);
}

/* If most readings are in the first run, only the late ones after it are sorted. */
CedTrend
ced_readings_trend(CedReadings *readings, Ced__Aggregate__Op op)
{
	CedReading *items = readings->items;
	size_t count = readings->count;
	size_t sorted;
	size_t rest;

	if (readings->spill != NULL)
		return spilled_trend(readings, op);
	if (count == 0)
		return (CedTrend){0};
	sorted = run_length(items, count);
	if (sorted < count / 2)
		sorted = 0;
	rest = count - sorted;
	if (run_length(items + sorted, rest) < rest)
		(rest > FEW ? sort_by_stretches : sort_by_insertion)(items + sorted, rest);
	return trend_of(op, items, sorted > 0 ? sorted : count, count);
}

void
ced_readings_end(CedReadings *readings)
{
	if (readings->spill != NULL)
		tuplesort_end(readings->spill);
	readings->spill = NULL;
}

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
	Gathering *gathering;

	if (use == 0)
		elog(ERROR, "transition function called outside an aggregate");
	gathering = MemoryContextAllocZero(group, sizeof(Gathering));
	gathering->of_conditions = get_fn_expr_argtype(fcinfo->flinfo, 1) == BOOLOID;
	gathering->readings =
		(CedReadings){.context = group,
					  .may_spill = use == AGG_CONTEXT_AGGREGATE,
					  .items = MemoryContextAlloc(group, FIRST_ALLOCATION * sizeof(CedReading)),
					  .allocated = FIRST_ALLOCATION};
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
