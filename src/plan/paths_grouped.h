/*
 * paths_grouped.h
 *		Scans that do the whole of a GROUP BY.
 */
#ifndef CED_PATHS_GROUPED_H
#define CED_PATHS_GROUPED_H

#include "plan/estimate.h"

/* A forecast, from before the planner has looked at the table, of whether such a scan is possible.
 */
extern bool ced_grouping_will_fit(PlannerInfo *root, RelOptInfo *rel);

extern void ced_get_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
								RelOptInfo *output, void *extra);
extern ForeignScan *ced_get_grouped_plan(ForeignPath *path, List *tlist, Plan *outer);

#endif
