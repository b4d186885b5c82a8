/*
 * paths.h
 *		The wrapper's callbacks for the paths and the plan of a table.
 */
#ifndef CED_PATHS_H
#define CED_PATHS_H

#include "plan/estimate.h"

/* A scan for rows, with parameters from "outer", that one of "divisor" processes would run. */
extern Path *ced_make_path(PlannerInfo *root, RelOptInfo *rel, Relids outer, List *pathkeys,
						   double divisor);

extern void ced_get_paths(PlannerInfo *root, RelOptInfo *rel, Oid relid);
extern ForeignScan *ced_get_plan(PlannerInfo *root, RelOptInfo *rel, Oid relid, ForeignPath *path,
								 List *tlist, List *clauses, Plan *outer);

/* "attributes" are as pull_varattnos() has them. */
extern void ced_refuse_system_columns(Oid relid, const Bitmapset *attributes, bool for_locking);

/* A scan lets ctid through where rows are locked, but the statement itself may not use it. */
extern void ced_refuse_named_system_columns(const Query *query, Index rtindex, Oid relid);

#endif
