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

/*
 * Reads a segment from the stored bytes that the cloud has passed through.
 * Lives in the current context.  Bytes that the cloud did not send are read on
 * the edge.  The segment's checksums vouch for them all, wherever they are from.
 */
extern CedSource *ced_pages_source(CedHost *host, const CedPart *part,
								   const Ced__StretchResult *result);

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
