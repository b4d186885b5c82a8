/*
 * ranking.h
 *		The series of a scan, in the order that the query wants them.
 *
 * PostgreSQL's own comparisons rank them, once and on the edge.  No collation or
 * enum then matters to the engine or the cloud.
 */
#ifndef CED_RANKING_H
#define CED_RANKING_H

#include "utils/sortsupport.h"

#include "collab/part_set.h"
#include "collab/slice.h"
#include "engine/census.h"
#include "store/values.h"

/* A column whose values are equal only if their stored forms are. */
typedef struct CedSeriesKey
{
	int output; /* of the spec */
	CedCodec *codec;
	SortSupportData comparison;
} CedSeriesKey;

typedef struct CedRanking
{
	CedCensus *census;
	CedSeriesKey *keys;
	uint32 count;
	uint32 *numbers; /* the census's, by rank */

	/* By number */
	uint32 *ranks;
	int64 *rows; /* stored, whether or not they match */
} CedRanking;

/* Has every series with a row that the spec selects, and others.  Lives in the current context. */
extern CedRanking *ced_ranking_create(const Ced__ScanSpec *spec, CedPartSet *parts,
									  CedSeriesKey *keys, int nkeys);

/* Narrows a slice to the series with ranks in [first, last], and perhaps more. */
extern void ced_ranking_restrict(const CedRanking *ranking, uint32 first, uint32 last,
								 CedSlice *slice);

/* "vectors" has one for each key.  CED_UNCOUNTED for a series that no segment has. */
static inline uint32
ced_ranking_find(CedRanking *ranking, CedVector **vectors, int row)
{
	uint32 number = ced_census_number(ranking->census, vectors, row);

	return number < ranking->count ? ranking->ranks[number] : CED_UNCOUNTED;
}

#endif
