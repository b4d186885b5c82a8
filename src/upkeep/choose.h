/*
 * choose.h
 *		Which segments to merge or to split.
 *
 * Scans skip segments by their range of time, so a segment should not reach across a
 * wide gap: from a backfill to the present, or to the reading of a wrong clock.
 */
#ifndef CED_CHOOSE_H
#define CED_CHOOSE_H

#include "store/manifest.h"

/* A gap is wide if it takes this share of the whole range. */
#define CED_WIDE_GAP 0.4

/* No gap matters within so many rows, which are one chunk. */
#define CED_FEW_ROWS (CED_MAX_CHUNK_PAGES * CED_PAGE_ROWS)

typedef struct CedRewrite
{
	List *sources; /* CedSegmentInfos, by their earliest time; NIL if there is nothing to do */
	bool splits;
	int64 cut; /* then the rows from this time on are kept apart from the earlier ones */
} CedRewrite;

/*
 * The segments that may be rewritten.  Those that an archive has are left alone until it has
 * taken an upload since the server started: the edge may be from a backup, and ced.recover()
 * must then tell them from new ones.
 */
extern const CedSegmentList *ced_choose_rewritable(const CedTable *table,
												   const CedSegmentList *list);

/* For background maintenance.  Segments that end before "expiring" are not worth a purge. */
extern CedRewrite ced_choose_next(const CedTable *table, const CedSegmentList *list,
								  int64 expiring);

/* The oldest small segments that have not left for the archive, to travel as one. */
extern CedRewrite ced_choose_unsent(const CedTable *table, const CedSegmentList *list);

/* Among the small segments that earlier commands of this transaction have added. */
extern CedRewrite ced_choose_own(const CedTable *table, const CedSegmentList *list);

/* Reads the times of up to "effort" files that have not been looked at yet. */
extern CedRewrite ced_choose_split(const CedTable *table, const CedSegmentList *list, int effort);

/* For ced.compact(): lists of sources that leave nothing to merge. */
extern List *ced_choose_all(const CedSegmentList *list);

#endif
