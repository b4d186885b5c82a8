/*
 * paths.h
 *		The wrapper's callbacks for the paths and the plan of a table.
 */
#ifndef CED_PATHS_H
#define CED_PATHS_H

#include "plan/estimate.h"

extern void ced_get_paths(PlannerInfo *root, RelOptInfo *rel, Oid relid);
extern ForeignScan *ced_get_plan(PlannerInfo *root, RelOptInfo *rel, Oid relid, ForeignPath *path,
								 List *tlist, List *clauses, Plan *outer);

#endif
