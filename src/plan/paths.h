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

/* "attributes" are as pull_varattnos() has them. */
extern void ced_refuse_system_columns(Oid relid, const Bitmapset *attributes, bool for_modify);

#endif
