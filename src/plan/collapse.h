/*
 * collapse.h
 *		Lets a scan collapse the rows that the query cannot tell apart.
 *
 * Where the engine cannot do the whole of a GROUP BY, as above a join, it can
 * still return one row for all those that agree in everything that the rest of
 * the query looks at.  See weights.h for the aggregates.
 */
#ifndef CED_COLLAPSE_H
#define CED_COLLAPSE_H

#include "plan/pass.h"

extern bool ced_calls_volatile(PlannerInfo *root);

/* Sets the weights of the tables that may collapse. */
extern void ced_collapse_prepare(const CedStep *step);

extern void ced_add_collapsed_paths(const CedStep *step);
extern void ced_collapse_resize_rel(const CedStep *step);
extern void ced_collapse_resize_join(const CedStep *step);

/* Fills in the plan, unlifted, for one of those paths.  Returns the scan's tuple. */
extern List *ced_describe_collapsed(const ForeignPath *path, List *tlist, List *local,
									CedPlan *plan);

#endif
