/*
 * compact.h
 *		Rewrites segments into fewer and cleaner ones.
 */
#ifndef CED_COMPACT_H
#define CED_COMPACT_H

#include "store/manifest.h"

/*
 * Replaces "sources", a list of CedSegmentInfos seen by "snapshot".
 *
 * In the background, a merge takes the writer lock only at its end, and gives
 * up with a serialization failure if the sources have changed or if anyone is
 * waiting for the table.  Small results stay inline.
 */
extern void ced_compact_segments(CedTable *table, List *sources, Snapshot snapshot,
								 bool background);

/* The segments that background maintenance should merge next, or NIL. */
extern List *ced_compact_choose(const CedTable *table, const CedSegmentList *list, int64 expiring);

#endif
