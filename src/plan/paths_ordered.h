/*
 * paths_ordered.h
 *		The orders that a scan can promise.
 */
#ifndef CED_PATHS_ORDERED_H
#define CED_PATHS_ORDERED_H

#include "plan/group_estimate.h"

/* The longest start of an order that the scan can keep. */
extern List *ced_keepable_keys(const RelOptInfo *rel, List *pathkeys);

/* Lists of path keys, each of which the scan can keep and the query may use. */
extern List *ced_useful_orders(PlannerInfo *root, RelOptInfo *rel);

/* Sets a plan's order to one of those, and drops a limit that does not go with it. */
extern void ced_plan_set_order(PlannerInfo *root, RelOptInfo *rel, List *pathkeys, CedPlan *plan);

/* What the order adds to a scan that makes "rows" tuples of "columns" values. */
extern CedEffort ced_estimate_order(PlannerInfo *root, RelOptInfo *rel, const CedPlan *plan,
									const CedEffort *scan, double rows, int columns);

/*
 * A copy of the path for an aggregation scan, in the order of its windows; NULL if
 * that is of no use.  The path's fdw_private must start with the packed plan.
 */
extern Path *ced_order_groups(PlannerInfo *root, const Path *unordered, const CedPlan *plan,
							  CedWindowKey window);

#endif
