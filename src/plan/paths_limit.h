/*
 * paths_limit.h
 *		Queries that need only the newest or oldest rows.
 */
#ifndef CED_PATHS_LIMIT_H
#define CED_PATHS_LIMIT_H

#include "plan/estimate.h"

/* Sets the plan's limit, unlifted, if the query needs only some rows. */
extern void ced_find_limit(PlannerInfo *root, RelOptInfo *rel, CedPlan *plan);

/* The column of this table that a sort key is, in its type's own order; or 0. */
extern AttrNumber ced_sorted_column(const RelOptInfo *rel, const PathKey *key);

#endif
