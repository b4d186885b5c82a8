/*
 * limit.h
 *		Leaves out rows that cannot be among the first, by time or by a value.
 *
 * The scan still returns a superset in no particular order, for its caller to
 * sort and cut.  Overlapping segments and moves between tiers therefore need no
 * merging, and forgetting what has been seen only costs time.
 */
#ifndef CED_LIMIT_H
#define CED_LIMIT_H

#include "engine/scope.h"

typedef struct CedLimit CedLimit;

extern CedLimit *ced_limit_create(CedScan *scan);

/* Whether there is a limit, which needs no row of these times, nor of any worse ones. */
extern bool ced_limit_is_reached(const CedLimit *limit, int64 min_time, int64 max_time);

/* Whether better rows than any in the scan's scope have been returned already. */
extern bool ced_limit_excludes(CedLimit *limit);

/* Narrows the scan's matching rows, and counts the rest as returned. */
extern void ced_limit_apply(CedLimit *limit);

#endif
