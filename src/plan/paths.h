/*
 * paths.h
 *		The paths and the plan of a table's scan.
 */
#ifndef CED_PATHS_H
#define CED_PATHS_H

#include "plan/estimate.h"

/* The scans that every table has, whatever passes are turned off */
extern void ced_add_plain_paths(PlannerInfo *root, RelOptInfo *rel);

extern void ced_add_ordered_paths(const CedStep *step);
extern void ced_add_lookup_paths(const CedStep *step);
extern void ced_add_loop_paths(const CedStep *step);

extern ForeignScan *ced_get_scan_plan(PlannerInfo *root, ForeignPath *path, List *tlist,
									  List *clauses, Plan *outer);

/* "attributes" are as pull_varattnos() has them. */
extern void ced_refuse_system_columns(Oid relid, const Bitmapset *attributes, bool for_locking);

/* A scan lets ctid through where rows are locked, but the statement itself may not use it. */
extern void ced_refuse_named_system_columns(const Query *query, Index rtindex, Oid relid);

#endif
