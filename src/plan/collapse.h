/*
 * collapse.h
 *		Prepares a query so that a scan may collapse rows which it cannot tell apart.
 *
 * Where the engine cannot do the whole of a GROUP BY, as above a join, it can
 * still return one row for all those that agree in everything that the rest of
 * the query looks at.  See weights.h for the aggregates.
 */
#ifndef CED_COLLAPSE_H
#define CED_COLLAPSE_H

#include "plan/weights.h"

extern void ced_collapse_init(void);

/* What the query's result needs of a table, or of a partition's root; NULL if it needs each row. */
extern const CedWeights *ced_collapse_find(PlannerInfo *root, RelOptInfo *rel);

#endif
