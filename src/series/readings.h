/*
 * readings.h
 *		Collects readings in any order, and gives their trend.
 */
#ifndef CED_READINGS_H
#define CED_READINGS_H

#include "utils/tuplesort.h"

#include "engine/trend.h"

typedef struct CedReadings
{
	MemoryContext context;
	bool may_spill; /* beyond work_mem; then none may be added after a trend has been taken */
	bool borrowed;	/* "items" is not ours to resize */
	CedReading *items;
	size_t count;
	size_t allocated;
	Tuplesortstate *spill;
	bool spill_sorted;
} CedReadings;

/* Lives in the current context.  The second starts in the caller's room, and may spill. */
extern void ced_readings_init(CedReadings *readings, size_t expected, bool may_spill);
extern void ced_readings_init_in(CedReadings *readings, CedReading *room, size_t size);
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

#endif
