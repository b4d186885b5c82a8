/*
 * ranking.h
 *		The series of a scan, in the order that the query wants them.
 *
 * PostgreSQL's own comparisons rank them, once and on the edge.  No collation or
 * enum then matters to the engine or the cloud.
 */
#ifndef CED_RANKING_H
#define CED_RANKING_H

#include "engine/series_map.h"
#include "exec/operator.h"
#include "exec/slice.h"

typedef struct CedRanking
{
	CedSeriesMap *map;
	uint32 count;
	uint32 *numbers; /* the map's, by rank */

	/* By number */
	uint32 *ranks;
	int64 *rows; /* stored, whether or not they match */
} CedRanking;

/*
 * Has every series with a row that the spec selects, and others.  Values of the keys must be equal
 * only if their stored forms are.  Lives in the current context.
 */
extern CedRanking *ced_ranking_create(const Ced__ScanSpec *spec, CedPartSet *parts,
									  const CedSortKey *keys, SortSupport comparisons, int nkeys);

/* Narrows a slice to the series with ranks in [first, last], and perhaps more. */
extern void ced_ranking_restrict(const CedRanking *ranking, uint32 first, uint32 last,
								 CedSlice *slice);

#endif
