/*
 * stitch.h
 *		An aggregation scan with trends, whose groups come in a piece for each chunk.
 */
#ifndef CED_STITCH_H
#define CED_STITCH_H

#include "collab/part_set.h"

typedef struct CedStitch CedStitch;

/* Runs the scan, on whichever tiers.  Lives in the current context. */
extern CedStitch *ced_stitch_create(CedHost *host, const Ced__ScanSpec *spec, CedPartSet *parts);

/* Some more records of whole groups, valid until the next call, or false at the end. */
extern bool ced_stitch_next(CedStitch *stitch, CedCursor *records);

/* Needed unless the transaction aborts. */
extern void ced_stitch_end(CedStitch *stitch);

#endif
