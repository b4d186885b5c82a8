/*
 * obstacles.h
 *		Names what keeps a part of a query out of the engine.
 */
#ifndef CED_OBSTACLES_H
#define CED_OBSTACLES_H

#include "nodes/pathnodes.h"

/* Strings, for the clauses that stay with PostgreSQL and for the query's grouping. */
extern List *ced_find_obstacles(PlannerInfo *root, RelOptInfo *rel, List *local);

#endif
