/*
 * trends.h
 *		Collects readings in any order, and gives their trend and its value.
 */
#ifndef CED_TRENDS_H
#define CED_TRENDS_H

#include "utils/tuplesort.h"

#include "engine/trend.h"

/* The creator sets the members up to "allocated", and zeroes the rest. */
typedef struct CedReadings
{
	MemoryContext context;
	bool may_spill; /* beyond work_mem; then none may be added after a trend has been taken */
	bool borrowed;	/* "items" is not ours to resize */
	CedReading *items;
	size_t allocated;
	size_t count;
	Tuplesortstate *spill;
	bool spill_sorted;
} CedReadings;

extern void ced_readings_make_room(CedReadings *readings);
extern CedTrend ced_readings_trend(CedReadings *readings, Ced__Aggregate__Op op);

/* Needed if they have spilled, unless the transaction aborts. */
extern void ced_readings_end(CedReadings *readings);

static inline void
ced_readings_add(CedReadings *readings, CedReading reading)
{
	if (unlikely(readings->count == readings->allocated))
		ced_readings_make_room(readings);
	readings->items[readings->count++] = reading;
}

/* For a trend that has readings. */
extern Datum ced_trend_value(Ced__Aggregate__Op op, const CedTrend *trend, Oid time_type);

#endif
