/*
 * paths_grouped.h
 *		Scans that do the whole of a GROUP BY.
 */
#ifndef CED_PATHS_GROUPED_H
#define CED_PATHS_GROUPED_H

#include "plan/pass.h"

/* Whether there will be such scans, for a table or a parent that has no paths yet. */
extern bool ced_grouping_will_fit(PlannerInfo *root, RelOptInfo *rel);

extern void ced_add_grouped_paths(const CedStep *step);
extern ForeignScan *ced_get_grouped_plan(ForeignPath *path, List *tlist, Plan *outer);

#endif
