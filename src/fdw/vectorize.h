/*
 * vectorize.h
 *		The planner's last pass, which puts pipelines into a finished plan.
 */
#ifndef CED_VECTORIZE_H
#define CED_VECTORIZE_H

#include "nodes/plannodes.h"

/* The options are the cursor's. */
extern void ced_vectorize(PlannedStmt *statement, int options);

#endif
