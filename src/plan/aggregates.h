/*
 * aggregates.h
 *		SQL's aggregates in terms of the engine's, there and back.
 */
#ifndef CED_AGGREGATES_H
#define CED_AGGREGATES_H

#include "engine/aggregate.h"
#include "plan/translate.h"

typedef enum CedFinish
{
	CED_FINISH_KEY,
	CED_FINISH_WINDOW, /* a key that is the start of a window, and must be a valid time */
	CED_FINISH_COUNT,
	CED_FINISH_SUM,
	CED_FINISH_MEAN,
	CED_FINISH_EXTREME,
	CED_FINISH_FIRST_LAST,
	CED_FINISH_TRANSITION, /* an array, which core combines with other partitions' */
	CED_FINISH_VAR_POP,
	CED_FINISH_VAR_SAMP,
	CED_FINISH_STDDEV_POP,
	CED_FINISH_STDDEV_SAMP
} CedFinish;

/* How to get a SQL value from one of a group's states. */
typedef struct CedResult
{
	CedFinish finish;
	Oid type;
	int state;
} CedResult;

/* Adds to t->aggregates.  Returns false if the engine cannot compute it. */
extern bool ced_translate_aggregate(CedTranslator *t, const Aggref *aggref, CedResult *result);

/* Adds an aggregate of the engine's over up to two nodes, and returns its number or -1. */
extern int ced_add_aggregate(CedTranslator *t, Ced__Aggregate__Op op, List *args);

extern NullableDatum ced_result_value(const CedResult *result, const CedAggState *states);

#endif
