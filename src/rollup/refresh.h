/*
 * refresh.h
 *		Computes the windows of a rollup that have changed.
 */
#ifndef CED_REFRESH_H
#define CED_REFRESH_H

#include "rollup/work.h"

/* Takes its writer lock.  Returns the rollup, or NULL if it is none; and a registered snapshot. */
extern CedRollup *ced_rollup_lock(Oid relid, Snapshot *snapshot);

/* Freezes the windows that users have written rows of. */
extern void ced_rollup_freeze_written(const CedRollupWork *work);

/* The times up to the end of the last window that the rollup has a row for */
extern CedSpans ced_rollup_counted_times(CedRollup *rollup);

/* Counts what has changed, and computes the windows with "times" too.  Returns the rows written. */
extern uint64 ced_rollup_refresh(const CedRollup *rollup, CedSpan times);

/* Raises an error unless it is a rollup of the user's. */
extern CedRollup *ced_owned_rollup(Oid relid);

#endif
