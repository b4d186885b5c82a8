/*
 * aggregates.h
 *		SQL's aggregates in terms of the engine's, there and back.
 */
#ifndef CED_AGGREGATES_H
#define CED_AGGREGATES_H

#include "engine/groups.h"
#include "plan/translate.h"

typedef enum CedFinish
{
	CED_FINISH_NULL,
	CED_FINISH_KEY,
	CED_FINISH_WINDOW, /* a key that is the start of a window, and must be a valid time */
	CED_FINISH_OBJECT, /* a jsonb object, of the keys that are members of one column */
	CED_FINISH_COUNT,
	CED_FINISH_SUM,
	CED_FINISH_MEAN,
	CED_FINISH_EXTREME,
	CED_FINISH_FIRST_LAST,
	CED_FINISH_TREND,	   /* whose "type" is that of its times */
	CED_FINISH_MOMENTS,	   /* the array that float8_combine() takes */
	CED_FINISH_REGRESSION, /* the one that float8_regr_combine() takes, or "final" of that */
	CED_FINISH_VAR_POP,
	CED_FINISH_VAR_SAMP,
	CED_FINISH_STDDEV_POP,
	CED_FINISH_STDDEV_SAMP
} CedFinish;

/* How to get a SQL value from one of a group's states. */
typedef struct CedResult
{
	CedFinish finish;
	Oid type;		 /* as the engine holds it */
	int state;		 /* for a key, the number of that */
	CedCodec *codec; /* for a key that is a string */
	PGFunction final;

	/* For a decimal */
	int scale;		 /* else -1 */
	int greatest;	 /* of a sum: the state that tells whether an input was NaN */
	int shown_scale; /* and the one with the greatest scale of an input, or -1 */
} CedResult;

/* For a key, or a state, that holds a value of this expression. */
extern CedResult ced_result_of(const CedTranslator *t, CedFinish finish, int expr, int state);
extern Datum ced_result_datum(const CedResult *result, int64 number);

/* Adds to t->aggregates.  Returns false if the engine cannot compute it. */
extern bool ced_translate_aggregate(CedTranslator *t, const Aggref *aggref, CedResult *result);

/* Adds an aggregate of the engine's over up to two nodes, and returns its number or -1. */
extern int ced_add_aggregate(CedTranslator *t, Ced__Aggregate__Op op, List *args);

extern NullableDatum ced_result_value(const CedResult *result, const CedRecord *record);

/* The same for "count" records' states that lie one after another.  Clears the bits of NULLs. */
extern void ced_result_values(const CedResult *result, CedRecord record, int count, Datum *values,
							  CedRows *valid);

#endif
