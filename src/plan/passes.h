/*
 * passes.h
 *		The way into the planner, for the hooks and for the wrapper's handler.
 */
#ifndef CED_PASSES_H
#define CED_PASSES_H

#include "optimizer/planner.h"

#include "plan/pass.h"

extern void ced_passes_init(void);
extern void ced_passes_set_callbacks(FdwRoutine *routine);

/* Runs the passes that are turned on, and have something to do at this stage. */
extern void ced_run_passes(CedStage stage, const CedStep *step);

/* Has "planner" plan the statement.  No pass needs this for its plan to give the right rows. */
extern PlannedStmt *ced_plan_statement(planner_hook_type planner, Query *query, const char *text,
									   int options, ParamListInfo params);

#endif
