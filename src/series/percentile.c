/*
 * percentile.c
 *		percentile_cont() and percentile_disc() of values that each have a weight.
 *
 * They give what PostgreSQL's give if each value is repeated that many times.
 */
#include "postgres.h"

#include <math.h>

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/tuplesort.h"

#include "format/types.h"

/* Of one call in a query */
typedef struct Shape
{
	TupleTableSlot *in; /* a value and its weight */
	TupleTableSlot *out;
	SortGroupClause *order;
} Shape;

typedef struct Sample
{
	const Shape *shape;
	Tuplesortstate *sort;
	int64 total;
} Sample;

/* A place in the sorted values, from 0 */
typedef struct Wanted
{
	int64 place;
	Datum *value;
} Wanted;

static const Shape *
shape_of(FunctionCallInfo fcinfo)
{
	const Aggref *aggref = AggGetAggref(fcinfo);
	Shape *shape = fcinfo->flinfo->fn_extra;
	MemoryContext caller;
	TupleDesc columns;

	if (shape != NULL)
		return shape;
	caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	columns = ExecTypeFromTL(aggref->args);
	shape = fcinfo->flinfo->fn_extra = palloc(sizeof(Shape));
	shape->in = MakeSingleTupleTableSlot(columns, &TTSOpsVirtual);
	shape->out = MakeSingleTupleTableSlot(columns, &TTSOpsMinimalTuple);
	shape->order = linitial(aggref->aggorder);
	MemoryContextSwitchTo(caller);
	return shape;
}

static void
end_sample(Datum sample)
{
	ExecClearTuple(((Sample *) DatumGetPointer(sample))->shape->out);
	tuplesort_end(((Sample *) DatumGetPointer(sample))->sort);
}

static Sample *
begin_sample(FunctionCallInfo fcinfo)
{
	AttrNumber column = 1;
	MemoryContext context;
	MemoryContext caller;
	TupleDesc columns;
	Sample *sample;

	if (AggCheckCallContext(fcinfo, &context) != AGG_CONTEXT_AGGREGATE)
		elog(ERROR, "transition function called outside an aggregate");
	caller = MemoryContextSwitchTo(context);
	sample = palloc0(sizeof(Sample));
	sample->shape = shape_of(fcinfo);
	columns = sample->shape->in->tts_tupleDescriptor;
	sample->sort =
		tuplesort_begin_heap(columns, 1, &column, &sample->shape->order->sortop,
							 &TupleDescAttr(columns, 0)->attcollation,
							 &sample->shape->order->nulls_first, work_mem, NULL, TUPLESORT_NONE);
	AggRegisterCallback(fcinfo, end_sample, PointerGetDatum(sample));
	MemoryContextSwitchTo(caller);
	return sample;
}

PG_FUNCTION_INFO_V1(ced_percentile_step);
PG_FUNCTION_INFO_V1(ced_percentile_cont);
PG_FUNCTION_INFO_V1(ced_percentile_disc);

Datum
ced_percentile_step(PG_FUNCTION_ARGS)
{
	Sample *sample = PG_ARGISNULL(0) ? begin_sample(fcinfo) : (Sample *) PG_GETARG_POINTER(0);
	TupleTableSlot *slot = ExecClearTuple(sample->shape->in);

	if (PG_ARGISNULL(1) || PG_ARGISNULL(2))
		PG_RETURN_POINTER(sample);
	if (PG_GETARG_INT64(2) < 1 || PG_GETARG_INT64(2) > PG_INT64_MAX / 2 - sample->total)
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE), errmsg("weight out of range"));
	for (int i = 0; i < 2; i++)
	{
		slot->tts_values[i] = PG_GETARG_DATUM(i + 1);
		slot->tts_isnull[i] = false;
	}
	tuplesort_puttupleslot(sample->sort, ExecStoreVirtualTuple(slot));
	sample->total += PG_GETARG_INT64(2);
	PG_RETURN_POINTER(sample);
}

static void
fetch(Sample *sample, Wanted *wanted, int count)
{
	TupleTableSlot *slot = sample->shape->out;
	Form_pg_attribute column = TupleDescAttr(slot->tts_tupleDescriptor, 0);
	int64 passed = 0;

	Assert(sample->total > 0);
	qsort(wanted, count, sizeof(Wanted), ced_compare_keys);
	tuplesort_performsort(sample->sort);
	for (int i = 0; i < count; i++)
	{
		while (passed <= Min(wanted[i].place, sample->total - 1))
		{
			if (!tuplesort_gettupleslot(sample->sort, true, false, slot, NULL))
				elog(ERROR, "the sorted values weigh less than their total");
			slot_getallattrs(slot);
			passed += DatumGetInt64(slot->tts_values[1]);
		}
		*wanted[i].value = datumCopy(slot->tts_values[0], column->attbyval, column->attlen);
	}
}

static double
checked_fraction(Datum datum)
{
	double fraction = DatumGetFloat8(datum);

	if (!(fraction >= 0 && fraction <= 1))
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("percentile value %g is not between 0 and 1", fraction));
	return fraction;
}

/* The percentile for each fraction that is not NULL. */
static Datum *
compute(Sample *sample, const Datum *fractions, const bool *nulls, int count, bool continuous)
{
	Datum *results = palloc0(count * sizeof(Datum));
	Datum *above = palloc(count * sizeof(Datum));
	double *places = palloc0(count * sizeof(double));
	Wanted *wanted = palloc((size_t) count * 2 * sizeof(Wanted));
	int nwanted = 0;

	for (int i = 0; i < count; i++)
	{
		if (nulls[i])
			continue;
		places[i] = continuous
						? checked_fraction(fractions[i]) * (double) (sample->total - 1)
						: Max(ceil(checked_fraction(fractions[i]) * (double) sample->total) - 1, 0);
		wanted[nwanted++] = (Wanted){(int64) floor(places[i]), &results[i]};
		wanted[nwanted++] = (Wanted){(int64) ceil(places[i]), &above[i]};
	}
	fetch(sample, wanted, nwanted);
	for (int i = 0; i < count; i++)
		if (places[i] != floor(places[i]))
			results[i] =
				Float8GetDatum(DatumGetFloat8(results[i]) +
							   (places[i] - floor(places[i])) *
								   (DatumGetFloat8(above[i]) - DatumGetFloat8(results[i])));
	return results;
}

static Datum
finish(FunctionCallInfo fcinfo, bool continuous)
{
	Sample *sample = PG_ARGISNULL(0) ? NULL : (Sample *) PG_GETARG_POINTER(0);
	bool is_scalar = exprType(linitial(AggGetAggref(fcinfo)->aggdirectargs)) == FLOAT8OID;
	Form_pg_attribute column;
	ArrayType *array;
	Datum *fractions;
	bool *nulls;
	int count;

	if (is_scalar && !PG_ARGISNULL(1))
		checked_fraction(PG_GETARG_DATUM(1));
	if (PG_ARGISNULL(1) || sample == NULL || sample->total == 0)
		PG_RETURN_NULL();
	if (is_scalar)
		return compute(sample, &PG_GETARG_DATUM(1), &PG_ARGISNULL(1), 1, continuous)[0];

	array = PG_GETARG_ARRAYTYPE_P(1);
	column = TupleDescAttr(sample->shape->out->tts_tupleDescriptor, 0);
	deconstruct_array(array, FLOAT8OID, sizeof(double), true, TYPALIGN_DOUBLE, &fractions, &nulls,
					  &count);
	PG_RETURN_ARRAYTYPE_P(construct_md_array(compute(sample, fractions, nulls, count, continuous),
											 nulls, ARR_NDIM(array), ARR_DIMS(array),
											 ARR_LBOUND(array), column->atttypid, column->attlen,
											 column->attbyval, column->attalign));
}

Datum
ced_percentile_cont(PG_FUNCTION_ARGS)
{
	return finish(fcinfo, true);
}

Datum
ced_percentile_disc(PG_FUNCTION_ARGS)
{
	return finish(fcinfo, false);
}
