/*
 * paths_collapsed.h
 *		Scans that return one row for many.  See collapse.h.
 */
#ifndef CED_PATHS_COLLAPSED_H
#define CED_PATHS_COLLAPSED_H

#include "plan/clauses.h"

extern void ced_collapsed_paths_init(void);

/* Adds a path with the same parameters as that of a series scan, if it is possible and of use. */
extern void ced_add_collapsed_path(PlannerInfo *root, RelOptInfo *rel, Relids outer);

extern ForeignScan *ced_get_collapsed_plan(PlannerInfo *root, ForeignPath *path, List *tlist,
										   CedClauses clauses);

#endif
