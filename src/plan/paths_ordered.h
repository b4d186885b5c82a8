/*
 * paths_ordered.h
 *		The orders that a scan can promise.
 */
#ifndef CED_PATHS_ORDERED_H
#define CED_PATHS_ORDERED_H

#include "plan/estimate.h"

/* The longest start of an order that the scan can keep. */
extern List *ced_keepable_keys(const RelOptInfo *rel, List *pathkeys);

/* Lists of path keys, each of which the scan can keep and the query may use. */
extern List *ced_useful_orders(PlannerInfo *root, RelOptInfo *rel);

/* Sets a plan's order to one of those, and its limit, unlifted, if the query has one that fits. */
extern void ced_choose_order(PlannerInfo *root, RelOptInfo *rel, List *pathkeys, List *local,
							 CedPlan *plan);

/* Adds the cost of the order to a scan whose tuples have "columns" values. */
extern void ced_estimate_order(PlannerInfo *root, RelOptInfo *rel, const CedPlan *plan, int columns,
							   CedScanEstimate *scan);

/*
 * A copy of the path for an aggregation scan, in the order of its windows; NULL if
 * that is of no use.  The path's fdw_private must start with the packed plan.
 */
extern Path *ced_order_groups(PlannerInfo *root, const Path *unordered, const CedPlan *plan,
							  CedWindowKey window);

#endif
