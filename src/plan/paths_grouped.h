/*
 * paths_grouped.h
 *		Scans that do the whole of a GROUP BY.
 */
#ifndef CED_PATHS_GROUPED_H
#define CED_PATHS_GROUPED_H

#include "plan/estimate.h"

extern void ced_get_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
								RelOptInfo *output, void *extra);
extern ForeignScan *ced_get_grouped_plan(ForeignPath *path, List *tlist, Plan *outer);

#endif
