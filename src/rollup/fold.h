/*
 * fold.h
 *		What a rollup does before and after retention or the cap drops rows of its source.
 *
 * The caller has the rollup's writer lock to itself, and uses one snapshot throughout.
 */
#ifndef CED_FOLD_H
#define CED_FOLD_H

#include "write/rollup_changes.h"

/*
 * Those of the times that may go.  It leaves out what the rollup has not counted.  One that
 * cannot fold keeps those windows whole, and also the windows that have a time of "open".
 */
extern CedSpans ced_fold_allow(CedRollup *rollup, Snapshot snapshot, CedSpans *times,
							   const CedSpans *open);

/* Folds all rows at these times, which must then go in this transaction. */
extern void ced_fold_rows(CedRollup *rollup, Snapshot snapshot, CedSpans *times);

/* The clock has been set back: the true rows of these times are yet to come. */
extern void ced_fold_expect_again(CedRollup *rollup, CedSpans *times);

/* The source has other series columns: settles the windows whose parts go by the old ones. */
extern void ced_fold_forget_series(Oid relid);

#endif
