/*
 * vectorize.h
 *		The planner's last pass, which puts pipelines into a finished plan.
 */
#ifndef CED_VECTORIZE_H
#define CED_VECTORIZE_H

#include "nodes/plannodes.h"

/* The options are the cursor's.  For the last argument, see plan/shared_queries.h. */
extern void ced_vectorize(PlannedStmt *planned, int options, bool subqueries_repeat);

#endif
