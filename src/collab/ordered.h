/*
 * ordered.h
 *		A series scan that returns its rows in order, on whichever tiers it runs.
 */
#ifndef CED_ORDERED_H
#define CED_ORDERED_H

#include "collab/collab.h"
#include "collab/ranking.h"

/* By some series columns, by time, or by the first and then the second. */
typedef struct CedOrder
{
	int nseries_keys;
	CedSeriesKey *series_keys;
	int time_output; /* of the spec, or -1 */
	bool newest_first;
	uint32 first_rows; /* a guess at how many will be fetched */
} CedOrder;

typedef struct CedOrdered CedOrdered;

/* Lives in the current context, and serves any number of passes with these outputs. */
extern CedOrdered *ced_ordered_create(CedHost *host, const CedOrder *order,
									  const Ced__ScanSpec *spec);

/*
 * Begins a pass, whose memory is the current context's.  If the spec has a limit,
 * it must be on the order's time alone, and the pass may end once it is reached.
 */
extern void ced_ordered_begin(CedOrdered *ordered, const Ced__ScanSpec *spec, CedPartSet *parts);

/* NULL at the end. */
extern const CedBlock *ced_ordered_next_block(CedOrdered *ordered);

/* Needed unless the transaction aborts. */
extern void ced_ordered_end(CedOrdered *ordered);

/* The most rows of this size that a slice aims at. */
extern uint32 ced_ordered_slice_rows(size_t row_size);

#endif
