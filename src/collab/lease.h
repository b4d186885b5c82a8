/*
 * lease.h
 *		Some chunks of a scan, lent to the cloud.
 */
#ifndef CED_LEASE_H
#define CED_LEASE_H

#include "collab/host.h"

typedef struct CedLease
{
	MemoryContext context;
	CedCall *call;
	bool send_pages;
	int chunks;
	int nranges;
	CedRange ranges[CED_MAX_STRETCHES];

	/* Set by ced_lease_check() */
	const Ced__LeaseResult *result;
	CedSegment *rows;
} CedLease;

/* Takes up to "chunks" from the queue, and sends them off.  NULL if the cloud can do none. */
extern CedLease *ced_lease_send(CedHost *host, CedLink *lane, CedQueue *queue, int chunks,
								bool send_pages, bool bulky);

/*
 * For a lease whose call is done.  Returns why its reply cannot be used, or NULL
 * after making sure that using it cannot fail half way.
 */
extern const char *ced_lease_check(CedLease *lease, CedHost *host, const Ced__ScanSpec *spec);

/* The part of one of the lease's ranges that its reply covers. */
static inline CedRange
ced_lease_covered(const CedLease *lease, int i)
{
	CedRange range = lease->ranges[i];

	range.end = (int) (lease->result->stretches[i]->position->row_offset / range.part->chunk_rows);
	return range;
}

static inline void
ced_lease_release(CedLease *lease)
{
	MemoryContextDelete(lease->context);
}

#endif
