/*
 * states.h
 *		The engine's own aggregates, over batches from any operator.
 */
#ifndef CED_STATES_H
#define CED_STATES_H

#include "plan/aggregates.h"
#include "upper/formula.h"
#include "upper/key_table.h"

typedef struct CedStates
{
	CedScan *scan;
	CedRecord *record;
	CedResult *results;	  /* by aggregate */
	CedCarrier *carriers; /* of those */
	size_t size;		  /* of the states of one group, which start as zeros */
} CedStates;

/* Whether the engine has the aggregate, and can take its rows in any order. */
extern bool ced_states_can_hold(const Aggref *aggregate);

/* Lives in the current context. */
extern CedStates *ced_states_create(CedProgram *program, List *aggregates);

/* Adds rows of the program's batch, each to the group of its number in "groups". */
extern void ced_states_add(CedStates *states, const CedExecBatch *batch, const CedRows *rows,
						   const CedNumbering *numbering, char *groups);

/* Makes a vector of one aggregate's results for "count" groups, in the current context. */
extern void ced_states_finish(CedStates *states, int aggregate, char *groups, int count,
							  CedVector *result);

#endif
