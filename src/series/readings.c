/*
 * readings.c
 *		Sorts readings, which mostly come in a few long runs.
 *
 * Those that spill are sorted as uuids, whose order is that of their bytes.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/nodeHash.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/typcache.h"

#include "compat.h"
#include "series/readings.h"

#define SIGN_BIT (UINT64CONST(1) << 63)

static size_t
most_in_memory(const CedReadings *readings)
{
	return readings->may_spill ? get_hash_memory_limit() / sizeof(CedReading) : SIZE_MAX;
}

void
ced_readings_init(CedReadings *readings, size_t expected, bool may_spill)
{
	*readings = (CedReadings){.context = CurrentMemoryContext, .may_spill = may_spill};
	readings->allocated = Max(Min(expected, most_in_memory(readings)), 1);
	readings->items =
		MemoryContextAllocHuge(CurrentMemoryContext, readings->allocated * sizeof(CedReading));
}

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
	size_t wanted = Min(2 * readings->allocated, most_in_memory(readings));

	if (wanted <= readings->allocated)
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

static const CedReading *
run_end(const CedReading *start, const CedReading *end)
{
	while (start < end && ++start < end && !ced_reading_precedes(start[0], start[-1]))
		;
	return start;
}

/* Merges each two neighbouring runs.  Returns how many runs that leaves at most. */
static size_t
merge_runs(const CedReading *from, const CedReading *end, CedReading *to)
{
	size_t runs = 0;

	for (; from < end; runs++)
	{
		const CedReading *middle = run_end(from, end);
		const CedReading *stop = run_end(middle, end);
		const CedReading *other = middle;

		CHECK_FOR_INTERRUPTS();
		while (from < middle || other < stop)
			*to++ = from == middle || (other < stop && ced_reading_precedes(*other, *from))
						? *other++
						: *from++;
		from = stop;
	}
	return runs;
}

static void
sort_in_memory(CedReadings *readings)
{
	CedReading *items = readings->items;
	size_t count = readings->count;
	CedReading *spare;
	size_t runs;

	if (run_end(items, items + count) == items + count)
		return;
	spare = MemoryContextAllocHuge(readings->context, readings->allocated * sizeof(CedReading));
	do
	{
		runs = merge_runs(items, items + count, spare);
		readings->items = spare;
		spare = items;
		items = readings->items;
	} while (runs > 1);
	pfree(spare);
}

CedTrend
ced_readings_trend(CedReadings *readings, Ced__Aggregate__Op op)
{
	if (readings->spill != NULL)
		return spilled_trend(readings, op);
	sort_in_memory(readings);
	return readings->count > 0 ? ced_trend_of(op, readings->items, readings->count) : (CedTrend){0};
}

void
ced_readings_end(CedReadings *readings)
{
	if (readings->spill != NULL)
		tuplesort_end(readings->spill);
	readings->spill = NULL;
}
