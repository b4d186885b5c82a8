/*
 * ordering.h
 *		Sorts stored rows, and finds the value of a rank without sorting.
 */
#ifndef CED_ORDERING_H
#define CED_ORDERING_H

#include "upper/comparison.h"

/* What sorting takes for each row at most, and what of that only for each run of equal keys */
#define CED_SORT_OVERHEAD 37
#define CED_RUN_OVERHEAD 32

typedef struct CedOrdering
{
	int nkeys;
	CedComparison *keys;
	const CedRowStore *store;
	uint32 *rows; /* the store's, each in its place once its range has been sorted */

	uint32 capacity;
	struct CedSortItem *items; /* twice that many */
	uint32 **ranks;			   /* for each key of Datums, by row; NULL until needed */
} CedOrdering;

/* Lives in the current context.  The comparisons become its own. */
extern CedOrdering *ced_ordering_create(CedComparison *keys, int nkeys, const CedRowStore *store);

/* Starts with the store's first "count" rows, as they lie. */
extern void ced_ordering_begin(CedOrdering *ordering, uint32 count);

/* Sorts a range of "rows", whose keys before "first_key" are equal.  Ties keep their order. */
extern void ced_ordering_sort(CedOrdering *ordering, int first_key, uint32 first, uint32 end);

/* The same for rows that are still as they lie.  Neighbours with equal keys are sorted as one. */
extern void ced_ordering_sort_runs(CedOrdering *ordering, int first_key, uint32 first, uint32 end);

/*
 * The words that would be at "rank" and at the next one, if they were sorted.  The second is the
 * first if there is no next.  "scratch" has room for as many.
 */
extern void ced_select_words(const int64 *words, uint32 count, uint32 rank, int64 *scratch,
							 int64 found[2]);

#endif
