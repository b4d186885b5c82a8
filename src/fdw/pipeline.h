/*
 * pipeline.h
 *		The plan node below which rows travel as batches.  See upper/README.md.
 */
#ifndef CED_PIPELINE_H
#define CED_PIPELINE_H

#include "nodes/extensible.h"

#include "upper/node.h"

extern const CustomScanMethods ced_pipeline_methods;

/* The stand-in for a plan node, or NULL if PostgreSQL must run it. */
extern const CedNodeKind *ced_stand_in(const Plan *plan);

/* For a node that has one */
extern bool ced_has_subplan(const Plan *plan);

typedef Plan *CedPlanLink;

/* Pointers to the links from a plan node to its inputs.  A Hash counts as part of its join. */
extern List *ced_plan_inputs(Plan *plan);

/* Whether the inner side of a Nested Loop may have a stand-in, which must then run many times */
static inline bool
ced_can_be_looped(const Plan *plan)
{
	return IsA(plan, ForeignScan);
}

#endif
