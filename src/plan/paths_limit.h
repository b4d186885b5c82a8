/*
 * paths_limit.h
 *		Queries that need only the first rows, by time or by a value.
 */
#ifndef CED_PATHS_LIMIT_H
#define CED_PATHS_LIMIT_H

#include "plan/estimate.h"

/* Sets the plan's limit, unlifted, if the query needs only some rows. */
extern void ced_find_limit(PlannerInfo *root, RelOptInfo *rel, CedPlan *plan);

/* Whether a sort key follows a type's own order. */
extern bool ced_sorts_by_type(const PathKey *key, Oid type);

/* The column of this table that a sort key is, in its type's own order; or 0. */
extern AttrNumber ced_sorted_column(const RelOptInfo *rel, const PathKey *key);

#endif
