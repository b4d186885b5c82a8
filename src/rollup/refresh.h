/*
 * refresh.h
 *		Computes the windows of a rollup that have changed.
 */
#ifndef CED_REFRESH_H
#define CED_REFRESH_H

#include "write/rollup_changes.h"

/* Widens times to the windows that they lie in. */
extern CedSpans ced_whole_windows(const CedRollup *rollup, const CedSpans *times);

/* The times up to the end of the last window that the rollup has a row for. */
extern CedSpans ced_rollup_counted_times(const CedRollup *rollup);

/* Computes all windows but the frozen ones, and sets their lengths, before a rollup is listed. */
extern void ced_rollup_fill(CedRollup *rollup, Snapshot snapshot);

/* Counts what has changed, and computes the windows with "times" too.  Returns the rows written. */
extern uint64 ced_rollup_refresh(const CedRollup *rollup, CedSpan times);

/* Raises an error unless it is a rollup of the user's. */
extern CedRollup *ced_owned_rollup(Oid relid);

#endif
