/*
 * clauses.h
 *		Which conditions on a table the engine takes.
 */
#ifndef CED_CLAUSES_H
#define CED_CLAUSES_H

#include "plan/pass.h"

typedef struct CedClauses
{
	List *pushed; /* RestrictInfos */
	List *local;
} CedClauses;

/* "can_fail" tells whether the condition may raise an error for some rows. */
extern bool ced_can_push(PlannerInfo *root, RelOptInfo *rel, RestrictInfo *clause, bool *can_fail);
extern CedClauses ced_split_clauses(PlannerInfo *root, RelOptInfo *rel, List *clauses);

/* Strings for EXPLAIN: what keeps these clauses, and the query's grouping, out of the engine. */
extern List *ced_find_obstacles(PlannerInfo *root, RelOptInfo *rel, List *local);

#endif
