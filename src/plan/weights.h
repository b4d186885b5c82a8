/*
 * weights.h
 *		Rewrites aggregates so that one input row may stand for many.
 *
 * A row that stands for many carries their number, its weight, and partial
 * aggregates over them.  Each of these is a placeholder, which is NULL in an
 * ordinary row.  So the rewritten query is right for any mixture of the two
 * kinds, and the planner may choose between them by cost.
 */
#ifndef CED_WEIGHTS_H
#define CED_WEIGHTS_H

#include "nodes/pathnodes.h"

/* A scan supplies either all the partials that have the same "others", or none of them. */
typedef struct CedPartial
{
	PlaceHolderVar *placeholder;
	Aggref *aggregate;
	Relids others; /* the relations, besides the table, whose columns it reads */
} CedPartial;

typedef struct CedWeights
{
	PlannerInfo *root;
	RelOptInfo *rel;	  /* the table, or the root of its partitions */
	Relids nulling_joins; /* the outer joins that may replace the table's row by NULLs */

	List *partials;
	List *uses; /* expressions that must have one value among the rows that a row stands for */
} CedWeights;

/* An expression with the same value, or NULL.  Adds to the partials and the uses. */
extern Node *ced_weigh_aggregate(CedWeights *weights, const Aggref *aggref);

#endif
