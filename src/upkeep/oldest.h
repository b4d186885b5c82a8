/*
 * oldest.h
 *		Finds the oldest rows of some tables that take a given amount of disk.
 */
#ifndef CED_OLDEST_H
#define CED_OLDEST_H

#include "store/manifest.h"
#include "store/table.h"
#include "times/spans.h"

/* What one table has on the edge's disk, and what it is to give up */
typedef struct CedStock
{
	CedTable *table;
	CedSegmentList *segments;
	CedSpans held; /* packed: times that must stay, and so weigh nothing */
	CedSpans doomed;
	double doomed_bytes;
	CedSpans open; /* the times for which rows are still coming */
} CedStock;

/*
 * Chooses "excess" bytes, but leaves "least" that are not held.  Several tables must all have
 * exact times; see ced_times_are_exact().
 */
extern void ced_choose_oldest(List *stocks, double excess, double least);

static inline double
ced_live_bytes(const CedSegmentInfo *segment)
{
	return (double) segment->size * ced_live_rows(segment) / segment->nrows;
}

#endif
