/*
 * part_set.h
 *		The segments that a scan can see, and what it has read of them.
 *
 * A set outlives the passes of a scan.  A rescan therefore finds its segments by
 * bisection, with their footers, statistics and dictionaries loaded, and the
 * pages that it comes back to still decoded.  All passes must have the same columns.
 */
#ifndef CED_PART_SET_H
#define CED_PART_SET_H

#include "collab/host.h"

typedef struct CedPartSet CedPartSet;

/* Some neighbouring parts of a set. */
typedef struct CedPartRange
{
	CedPart *first;
	CedPart *end;
} CedPartRange;

/* Lives in the current context, and rearranges "parts", whose numbers count from 0. */
extern CedPartSet *ced_part_set_create(CedHost *host, CedPart *parts, int nparts);

/* Until this is called, only one segment is open at a time. */
extern void ced_part_set_expect_rereading(CedPartSet *set);

extern CedPartRange ced_part_set_all(const CedPartSet *set);

/*
 * A range that has every part which the spec's bounds on time allow.  If the spec
 * has a limit, no part's best time is better than that of one before it.  This may
 * move the parts, so no pass may be under way.
 */
extern CedPartRange ced_part_set_find(CedPartSet *set, const Ced__ScanSpec *spec);

extern int64 ced_part_set_count_chunks(const CedPartSet *set, CedPartRange range);

/* Bounds on the time of every row that the spec selects; "low" is above "high" if it has none. */
extern void ced_part_set_times(const CedPartSet *set, const Ced__ScanSpec *spec, int64 *low,
							   int64 *high);

/* Binds a scan to the edge's copy of a part.  Release it before any other use of the set. */
extern void ced_part_set_bind(CedPartSet *set, CedScan *scan, const CedPart *part);
extern void ced_part_set_release(CedPartSet *set, const CedScan *scan);

#endif
