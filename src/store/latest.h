/*
 * latest.h
 *		Copies of each series' latest cold rows, which some scans read in place of cold segments.
 *
 * A cold segment has an excerpt in ced.latest.  If that is complete, then for each series of
 * the segment, either it has the segment's latest rows of the series, with all ties, or another
 * excerpt has a row of the series that is later than the whole segment.  So most are empty.
 *
 * This is true of ced.latest in any snapshot, whatever has become of the segments.  A reader
 * checks that the copied rows still exist, and so no writer has to know of excerpts.
 * docs/architecture.md has an example.
 */
#ifndef CED_LATEST_H
#define CED_LATEST_H

#include "store/manifest.h"

typedef enum CedExcerptState
{
	CED_EXCERPT_COMPLETE,
	CED_EXCERPT_PENDING, /* others may rely on its rows, but the segment must be read again */
	CED_EXCERPT_NO_ROOM	 /* it has no rows, and stays so */
} CedExcerptState;

/* Its byte strings may be TOASTed, and can be read while the snapshot is registered. */
typedef struct CedExcerpt
{
	CedSegmentInfo copy; /* a segment of 0 or more rows, with the id and the end of the original */
	CedExcerptState state;
	const bytea *deleted; /* the original's bitmap when it was read, or nothing */
	const bytea *origins; /* for each row, its number in the original */

	/* Set by ced_excerpts_read() */
	const CedSegmentInfo *original; /* NULL if it is gone */
	uint64 *lost;					/* the copied rows that no longer exist; NULL if none */
} CedExcerpt;

/*
 * Those that end at "low" or later, newest first.  "list" has the segments that do.
 * Sets "outdated" if they were made for other time or series columns; they are then of no use.
 */
extern List *ced_excerpts_read(const CedTable *table, const CedSegmentList *list, int64 low,
							   bool *outdated);

/* Whether it stands for its original, provided that no later excerpt has lost a row. */
extern bool ced_excerpt_is_current(const CedExcerpt *excerpt);

extern void ced_excerpt_add(const CedTable *table, const CedExcerpt *excerpt);
extern void ced_excerpt_remove(const CedExcerpt *excerpt);

/*
 * For a scan that would not miss a row if it had a later one of the same series.  Replaces the
 * cold segments of a listing from "low" on by their excerpts, where that is exact.  The result
 * serves only a scan that wants, and has listed, all times up to the one that is returned.
 */
extern int64 ced_excerpts_substitute(const CedTable *table, CedSegmentList *list, int64 low);

#endif
