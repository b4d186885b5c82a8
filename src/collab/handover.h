/*
 * handover.h
 *		Moves a scan's work to the cloud and back.
 */
#ifndef CED_HANDOVER_H
#define CED_HANDOVER_H

#include "collab/gauge.h"

typedef struct CedHandover CedHandover;

/* The next thing for the edge to do: one chunk of its own, or else a reply. */
typedef struct CedWork
{
	CedRange chunk;
	CedLease *lease; /* checked; the caller finishes what it covers, and releases it */
} CedWork;

/* Lives in the current context, whose reset abandons whatever is under way. */
extern CedHandover *ced_handover_create(CedHost *host, CedQueue *queue, CedGauge *gauge);

/* Call between chunks, in the same context.  Returns false when the scan is complete. */
extern bool ced_handover_next(CedHandover *handover, CedWork *work);

#endif
