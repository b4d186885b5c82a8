/*
 * group_estimate.h
 *		How many groups a scan makes, and what that costs.
 */
#ifndef CED_GROUP_ESTIMATE_H
#define CED_GROUP_ESTIMATE_H

#include "plan/estimate.h"

/* A group key that is a window on the time column, and that rises with the window's start. */
typedef struct CedWindowKey
{
	Node *expr; /* as the query has it; NULL if there is no such key */
	Relids relids;
	int number; /* among the plan's keys */
	double count;
} CedWindowKey;

typedef struct CedGroupEstimate
{
	double rows;
	double groups;
	CedWindowKey finest_window;
} CedGroupEstimate;

/* For "rows" of the table, which lie in "time_share" of its range.  The keys are not lifted. */
extern CedGroupEstimate ced_estimate_groups(PlannerInfo *root, RelOptInfo *rel, List *keys,
											double rows, double time_share);

/* "t" has translated the keys and the aggregates, which are "nresults" in all. */
extern Cost ced_estimate_aggregation(RelOptInfo *rel, const CedTranslator *t, int nresults,
									 const CedEffort *effort, const CedGroupEstimate *estimate);

#endif
