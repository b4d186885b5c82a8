/*
 * paths_limit.h
 *		Queries that need only the newest or oldest rows.
 */
#ifndef CED_PATHS_LIMIT_H
#define CED_PATHS_LIMIT_H

#include "plan/estimate.h"

/* Sets the plan's limit, unlifted, if the query needs only some rows. */
extern void ced_find_limit(PlannerInfo *root, RelOptInfo *rel, CedPlan *plan);

#endif
