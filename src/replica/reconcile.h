/*
 * reconcile.h
 *		Finds the rows that a table and its archive both have, in different segments.
 */
#ifndef CED_RECONCILE_H
#define CED_RECONCILE_H

#include "store/manifest.h"
#include "store/table.h"

/* A row on each side that have the same series and time, but differ otherwise */
typedef struct CedClash
{
	CedSegmentInfo *own;
	uint32 own_row;
	CedSegmentInfo *archived;
	uint32 archived_row;
	int64 time;
} CedClash;

typedef struct CedReconciliation
{
	int64 doubles;
	List *clashes;
} CedReconciliation;

/* Deletes, in their CedSegmentInfos, those rows of "own" that the archive has too. */
extern CedReconciliation ced_reconcile(CedTable *table, List *own, CedSegmentList *archived);

extern void ced_segment_strike(CedSegmentInfo *segment, uint32 row);

#endif
