/*
 * lanes.h
 *		The connections over which one scan spreads its leases.
 *
 * The cloud serves a connection with one process, so a long scan opens more of them
 * if the cloud offers that.  The scan never waits for one, and does without if it fails.
 */
#ifndef CED_LANES_H
#define CED_LANES_H

#include "link/link.h"

#define CED_MAX_LANES 8

typedef struct CedLanes
{
	CedLink *links[CED_MAX_LANES];
	int ready;	 /* of those, the first ones */
	int offered; /* by the cloud's latest reply */
	int limit;
	MemoryContextCallback on_reset;
} CedLanes;

/* All but the first, which is "link", are closed when the current context ends. */
extern CedLanes *ced_lanes_create(CedLink *link, int limit);

/* Goes on opening as many as the cloud has offered. */
extern void ced_lanes_widen(CedLanes *lanes);

/* The lane that has the fewest chunks of these leases. */
extern CedLink *ced_lanes_choose(const CedLanes *lanes, const List *leases);

#endif
