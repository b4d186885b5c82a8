/*
 * conflict.h
 *		Lets the target of ON CONFLICT name a table's key.
 */
#ifndef CED_CONFLICT_H
#define CED_CONFLICT_H

#include "nodes/plannodes.h"

/* Before planning.  Returns the partitions, now locked, on whose keys the result depends. */
extern List *ced_conflict_resolve(Query *query);

/* After it.  Makes a change of one of those invalidate the plan. */
extern void ced_conflict_depend(PlannedStmt *statement, List *partitions);

#endif
