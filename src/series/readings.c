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
#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"
#include "utils/typcache.h"

#include "compat.h"
#include "series/readings.h"

#define SIGN_BIT (UINT64CONST(1) << 63)

/* So many readings are sorted by insertion. */
#define FEW 16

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

void
ced_readings_init_in(CedReadings *readings, CedReading *room, size_t size)
{
	*readings = (CedReadings){.context = CurrentMemoryContext,
							  .may_spill = true,
							  .borrowed = true,
							  .items = room,
							  .allocated = size};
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
	return ced_trend_of(op, items, sorted > 0 ? sorted : count, count);
}

void
ced_readings_end(CedReadings *readings)
{
	if (readings->spill != NULL)
		tuplesort_end(readings->spill);
	readings->spill = NULL;
}
