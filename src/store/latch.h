/*
 * latch.h
 *		Locks that a statement holds from looking at rows until it has published its changes.
 *
 * From then on the changes themselves are the lock, as in a heap: others see them as
 * claims, and wait for their transaction.  A writer publishes and lets go before it
 * waits for anything, so latches cause no deadlock.
 */
#ifndef CED_LATCH_H
#define CED_LATCH_H

#include "nodes/pg_list.h"
#include "utils/resowner.h"

/* Stands for all series. */
#define CED_WHOLE_TABLE 0

/* A process that has so many, in all its tables, takes whole tables instead: locks are scarce. */
#define CED_MAX_SERIES_LATCHES 48

typedef struct CedLatches
{
	Oid relid;
	ResourceOwner owner;
	bool whole;
	int nseries;
	uint32 series[CED_MAX_SERIES_LATCHES];
} CedLatches;

/* "series" is a hash.  Returns false only if it would have to wait and may not. */
extern bool ced_latch_take(CedLatches *latches, uint32 series, bool wait);
extern void ced_latch_release(CedLatches *latches);

static inline bool
ced_latch_is_held(const CedLatches *latches)
{
	return latches->whole || latches->nseries > 0;
}

#endif
