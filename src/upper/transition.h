/*
 * transition.h
 *		Any aggregate, by PostgreSQL's own functions for it.
 */
#ifndef CED_TRANSITION_H
#define CED_TRANSITION_H

#include "executor/nodeAgg.h"

#include "upper/formula.h"

/* Aggregates with the same inputs and the same transition function share one. */
typedef struct CedTransition
{
	AggState *node;
	AggStatePerTrans core;
	ExprContext *memory; /* of the states; rescan it to end them */

	CedFormula *filter;
	int nargs; /* with those that only ORDER BY needs */
	CedFormula **args;
	CedCarrier *carriers;
} CedTransition;

/* Lives in the current context. */
extern CedTransition *ced_transition_create(AggState *node, const Aggref *aggregate,
											CedProgram *program, ExprContext *memory);

extern void ced_transition_begin(CedTransition *transition, AggStatePerGroup state);

/* Drops the rows of the program's batch that fail FILTER, and computes the others' arguments. */
extern bool ced_transition_load(CedTransition *transition, CedRows *rows, CedVector **args);

/* Adds each row to "states[numbers[row]]", or without numbers to the first.  Leaves garbage. */
extern void ced_transition_add(CedTransition *transition, CedVector **args, const CedRows *rows,
							   const uint32 *numbers, AggStatePerGroup states);

/* The result is in the current context.  "direct" has the arguments before WITHIN GROUP. */
extern NullableDatum ced_transition_finish(CedTransition *transition, const Aggref *aggregate,
										   AggStatePerGroup state, const NullableDatum *direct);

#endif
